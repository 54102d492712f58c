# What a worker needs whatever its jobs.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "theseus.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "theseus.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{ include "theseus.grant" (dict "root" . "name" "worker") }}
rules:
  # Its UID identifies the cluster.
  - apiGroups: ['']
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [shipper.booking.com]
    resources: [rolloutblocks]
    verbs: [get, list, watch]
{{ include "theseus.grant" (dict "root" . "name" "records" "namespace" "theseus-system") }}
rules:
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
