{{- if .Values.jobs.releases.enabled }}
{{ include "theseus.grant" (dict "root" . "name" "releases") }}
rules:
  - apiGroups: [shipper.booking.com]
    resources: [applications, releases, installationtargets, capacitytargets, traffictargets]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [shipper.booking.com]
    resources:
      - applications/status
      - releases/status
      - installationtargets/status
      - capacitytargets/status
      - traffictargets/status
      - rolloutblocks/status
    verbs: [patch]
{{- end }}
