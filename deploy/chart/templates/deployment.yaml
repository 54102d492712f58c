{{- $temporal := .Values.temporal }}
{{- $tls := $temporal.tls }}
{{- $hasCertificates := or $tls.caSecretName $tls.clientSecretName }}
{{- $machines := .Values.jobs.machines }}
{{- $releases := .Values.jobs.releases }}
{{- $hasTarget := and $machines.enabled $machines.targetKubeconfig.secretName }}
{{- if not (or $temporal.address $temporal.existingSecret) }}
{{- fail "Set temporal.address, or temporal.existingSecret to a Secret with the key TEMPORAL_ADDRESS." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "theseus.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "theseus.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: {{- include "theseus.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml (merge (include "theseus.labels" . | fromYaml) .Values.podLabels) | nindent 8 }}
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- if .Values.metrics.enabled }}
      {{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString .Values.metrics.port)) }}
      {{- end }}
      annotations: {{- toYaml $annotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "theseus.name" . }}
      # A Service named temporal-… would otherwise add TEMPORAL_… variables.
      enableServiceLinks: false
      # The worker gives up on a clean stop after 25 seconds.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          # Not required: with one other node left, an evicted replica would stay Pending and stall the rollout.
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "theseus.selector" . | nindent 20 }}
        {{- end }}
      containers:
        - name: worker
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - worker
            - --wait-for-servers
            - {{ printf "--task-queue=%s" .Values.taskQueue | quote }}
            - {{ printf "--cluster-name=%s" (.Values.clusterName | default .Values.taskQueue) | quote }}
            - {{ printf "--retention=%s" .Values.retention | quote }}
            - --log-level={{ .Values.logLevel }}
            - --health-address={{ .Values.bindAddress }}:{{ .Values.healthPort }}
            {{- if .Values.metrics.enabled }}
            - --metrics-address={{ .Values.bindAddress }}:{{ .Values.metrics.port }}
            {{- end }}
            {{- if $machines.enabled }}
            {{- range $machines.allowProviderUrls }}
            - {{ printf "--allow-provider-url=%s" . | quote }}
            {{- end }}
            {{- range $machines.bootstrapTokens.groups }}
            - {{ printf "--bootstrap-token-group=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- if $hasTarget }}
            - {{ printf "--target-kubeconfig=/etc/theseus/target/%s" $machines.targetKubeconfig.key | quote }}
            {{- end }}
            {{- if $releases.enabled }}
            {{- range $releases.allowChartNamespaces }}
            - {{ printf "--allow-chart-namespace=%s" . | quote }}
            {{- end }}
            {{- with $releases.prometheusUrl }}
            - {{ printf "--prometheus-url=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with $temporal.existingSecret }}
          envFrom:
            - secretRef: { name: {{ quote . }} }
          {{- end }}
          env:
            {{- with $temporal.address }}
            - { name: TEMPORAL_ADDRESS, value: {{ quote . }} }
            {{- end }}
            {{- with $temporal.namespace }}
            - { name: TEMPORAL_NAMESPACE, value: {{ quote . }} }
            {{- end }}
            {{- with $temporal.apiKey.secretName }}
            - name: TEMPORAL_API_KEY
              valueFrom:
                secretKeyRef: { name: {{ quote . }}, key: {{ quote $temporal.apiKey.key }} }
            {{- end }}
            {{- if $tls.enabled }}
            - { name: TEMPORAL_TLS, value: 'true' }
            {{- end }}
            {{- with $tls.serverName }}
            - { name: TEMPORAL_TLS_SERVER_NAME, value: {{ quote . }} }
            {{- end }}
            {{- if $tls.caSecretName }}
            - { name: TEMPORAL_TLS_SERVER_CA_CERT_PATH, value: /etc/temporal/ca.crt }
            {{- end }}
            {{- if $tls.clientSecretName }}
            - { name: TEMPORAL_TLS_CLIENT_CERT_PATH, value: /etc/temporal/tls.crt }
            - { name: TEMPORAL_TLS_CLIENT_KEY_PATH, value: /etc/temporal/tls.key }
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: health, containerPort: {{ .Values.healthPort }} }
            {{- if .Values.metrics.enabled }}
            - { name: metrics, containerPort: {{ .Values.metrics.port }} }
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          {{- if or $hasCertificates $hasTarget $releases.enabled }}
          volumeMounts:
            {{- if $releases.enabled }}
            - { name: charts, mountPath: /tmp }
            {{- end }}
            {{- if $hasTarget }}
            - { name: target-kubeconfig, mountPath: /etc/theseus/target, readOnly: true }
            {{- end }}
            {{- if $hasCertificates }}
            - { name: temporal-tls, mountPath: /etc/temporal, readOnly: true }
            {{- end }}
      volumes:
        {{- if $releases.enabled }}
        - name: charts
          emptyDir: { sizeLimit: 256Mi }
        {{- end }}
        {{- if $hasTarget }}
        # The whole Secret, since a kubeconfig may name files beside it.
        - name: target-kubeconfig
          secret:
            secretName: {{ quote $machines.targetKubeconfig.secretName }}
            defaultMode: 288 # 0440
        {{- end }}
        {{- if $hasCertificates }}
        - name: temporal-tls
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- with $tls.caSecretName }}
              - secret:
                  name: {{ quote . }}
                  items: [{ key: ca.crt, path: ca.crt }]
              {{- end }}
              {{- with $tls.clientSecretName }}
              - secret:
                  name: {{ quote . }}
                  items: [{ key: tls.crt, path: tls.crt }, { key: tls.key, path: tls.key }]
              {{- end }}
        {{- end }}
          {{- end }}
