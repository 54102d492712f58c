{{- define "theseus.name" -}}
{{- ternary .Release.Name (printf "%s-theseus" .Release.Name) (contains "theseus" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "theseus.selector" -}}
app.kubernetes.io/name: theseus
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "theseus.labels" -}}
{{ include "theseus.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/*
A role and its binding to the worker, up to the key "rules". It is a ClusterRole unless "namespace" is
given. The name includes the release's namespace, since these live outside it.
*/}}
{{- define "theseus.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- $name := printf "theseus:%s:%s:%s" .root.Release.Namespace .root.Release.Name .name -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "theseus.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "theseus.name" .root }}
    namespace: {{ quote .root.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "theseus.labels" .root | nindent 4 }}
{{- end -}}
