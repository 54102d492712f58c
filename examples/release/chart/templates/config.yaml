apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Chart.Name }}
data:
  GREETING: {{ quote .Values.greeting }}
