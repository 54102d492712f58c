# All Releases share it.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Chart.Name }}
spec:
  selector: { app: {{ .Chart.Name }} }
  ports: [{ port: 80 }]
