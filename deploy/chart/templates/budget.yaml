apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "theseus.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "theseus.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # A replica that cannot start must not hold up the drain of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "theseus.selector" . | nindent 6 }}
