apiVersion: work.karmada.io/v1alpha2
kind: ResourceBinding
metadata:
  name: web-deployment
spec:
  resource: { apiVersion: apps/v1, kind: Deployment, name: web }
  propagateDeps: true
  clusters:
    - { name: paris, replicas: 10 }
    - { name: ohio, replicas: 0 }
