# Releases a chart to one cluster in each of two regions, Europe first. A step that does not hold is rolled back.
apiVersion: shipper.booking.com/v1alpha1
kind: Application
metadata:
  name: web
  annotations:
    theseus.dev/waves: eu; us
    theseus.dev/soak: 10m
    theseus.dev/step-timeout: 15m
spec:
  template:
    chart:
      name: web
      version: 1.0.0
      repoUrl: https://charts.example.com
    clusterRequirements:
      regions: [{ name: eu }, { name: us }]
    strategy:
      steps:
        - name: staging
          capacity: { incumbent: 100, contender: 1 }
          traffic: { incumbent: 100, contender: 0 }
        - name: canary
          capacity: { incumbent: 75, contender: 25 }
          traffic: { incumbent: 75, contender: 25 }
        - name: full on
          capacity: { incumbent: 0, contender: 100 }
          traffic: { incumbent: 0, contender: 100 }
    values:
      greeting: hello
