{{- if .Values.jobs.releases.enabled }}
{{ include "theseus.grant" (dict "root" . "name" "releases") }}
rules:
  - apiGroups: [shipper.booking.com]
    resources: [applications, releases, installationtargets, capacitytargets, traffictargets]
    verbs: [get, list, watch, create, patch, update, delete]
  # Whoever could write a Cluster could have its credentials sent to another server.
  - apiGroups: [shipper.booking.com]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [shipper.booking.com]
    resources:
      - applications/status
      - releases/status
      - installationtargets/status
      - capacitytargets/status
      - traffictargets/status
      - clusters/status
      - rolloutblocks/status
    verbs: [patch]
  - apiGroups: ['']
    resources: [events]
    verbs: [create]
  # Every worker watches its own cluster's nodes for the gate.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [list, watch]
{{ include "theseus.grant" (dict "root" . "name" "members" "namespace" "shipper-system") }}
rules:
  - apiGroups: ['']
    resources: [secrets]
    verbs: [list, watch]
{{- end }}
