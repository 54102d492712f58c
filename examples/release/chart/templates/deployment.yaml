# Each Release has its own.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: { app: {{ .Chart.Name }} }
  template:
    metadata:
      labels: { app: {{ .Chart.Name }} }
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: web
          image: {{ printf "%s:%s" .Values.image .Chart.Version | quote }}
          envFrom:
            - configMapRef: { name: {{ .Chart.Name }} }
