# A pool of four machines. To roll it, change the name of the class.
apiVersion: machine.sapcloud.io/v1alpha1
kind: MachineDeployment
metadata:
  name: workers
  annotations:
    theseus.dev/auto-rollback: 'true'
spec:
  replicas: 4
  strategy:
    rollingUpdate:
      maxSurge: 2
      maxUnavailable: 0
  selector:
    matchLabels:
      pool: workers
  template:
    metadata:
      labels:
        pool: workers
    spec:
      class:
        name: image-1
      # The lab's machines boot in two seconds. The default is 20m.
      creationTimeout: 15s
      nodeTemplate:
        metadata:
          labels:
            pool: workers
