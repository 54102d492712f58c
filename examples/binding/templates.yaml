# For kubectl. With no replicas here, a hub that runs workloads starts no pods of its own.
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  GREETING: hello
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 0
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      containers:
        - name: web
          image: nginx
          envFrom:
            - configMapRef: { name: web }
