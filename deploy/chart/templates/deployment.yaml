{{- if not .Values.accessOnly -}}
{{- $name := include "preflux.name" . -}}
{{- $postgres := .Values.postgres.enabled -}}
{{- $claims := include "preflux.claims" . -}}

{{- /* OpenShift chooses the ids, and refuses a Pod that asks for the image's. */ -}}
{{- $podSecurity := deepCopy (.Values.podSecurityContext | default dict) -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" -}}
{{- range $key := list "runAsUser" "runAsGroup" "fsGroup" -}}
{{- if eq (int (get $podSecurity $key)) 65532 }}{{ $_ := unset $podSecurity $key }}{{ end -}}
{{- end -}}
{{- end -}}
{{- $security := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}

{{- /* The node's disk holds /tmp and the log, and without a claim the mirrors too. Kubernetes makes a limit the request. */ -}}
{{- $resources := deepCopy (.Values.resources | default dict) -}}
{{- if not (hasKey ($resources.limits | default dict) "ephemeral-storage") -}}
{{- $resources = merge $resources (dict "requests" (dict "ephemeral-storage" (ternary "10Gi" "5Gi" (not $claims)))) -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "preflux.metadata" . | nindent 2 }}
spec:
  {{- if $postgres }}
  replicas: {{ .Values.postgres.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- else }}
  # One process at a time may hold the SQLite queue.
  replicas: 1
  strategy:
    type: Recreate
  {{- end }}
  selector:
    matchLabels:
      {{- include "preflux.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $identity := ternary (dict "azure.workload.identity/use" "true") dict (eq .Values.workloadIdentity "azure") }}
        {{- merge (include "preflux.labels" . | fromYaml) $identity .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $annotations := dict "checksum/config" (include "preflux.checksum" .) }}
        {{- if not .Values.serviceMonitor.enabled }}
        {{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9090") }}
        {{- end }}
        {{- mergeOverwrite $annotations .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "preflux.account" . | quote }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        {{- toYaml $podSecurity | nindent 8 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if $postgres }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "preflux.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: preflux
          image: {{ include "preflux.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/preflux/config.yaml, --log-level, {{ .Values.logLevel }}]
          {{- with include "preflux.env" . | trim }}
          env:
            {{- . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml $resources | nindent 12 }}
          securityContext:
            {{- mergeOverwrite $security (.Values.securityContext | default dict) | toYaml | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/preflux, readOnly: true}
            - {name: data, mountPath: /var/lib/preflux}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- if .Values.credentials }}
              - secret: {name: {{ $name }}}
              {{- end }}
              {{- with .Values.existingSecret }}
              - secret: {name: {{ quote . }}}
              {{- end }}
              - configMap: {name: {{ $name }}}
              {{- with .Values.ca.configMap }}
              - configMap:
                  name: {{ quote . }}
                  items: [{key: {{ quote $.Values.ca.key }}, path: ca-bundle.pem}]
              {{- end }}
        - name: data
          {{- if $claims }}
          persistentVolumeClaim: {claimName: {{ $name }}}
          {{- else }}
          emptyDir: {sizeLimit: {{ .Values.persistence.size }}}
          {{- end }}
        - name: tmp
          emptyDir: {sizeLimit: 4Gi}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}

{{- define "preflux.env" -}}
{{- if .Values.postgres.enabled }}
- name: PREFLUX_DATABASE
  valueFrom:
    secretKeyRef: {name: {{ include "preflux.postgresSecret" . | quote }}, key: {{ quote .Values.postgres.key }}}
{{- end }}
{{- if or .Values.ca.bundle .Values.ca.configMap }}
- {name: SSL_CERT_FILE, value: /etc/preflux/ca-bundle.pem}
{{- end }}
{{- with .Values.proxy.url }}
- name: HTTPS_PROXY
  {{- if contains "@" . }}
  valueFrom:
    secretKeyRef: {name: {{ include "preflux.name" $ }}, key: proxy-url}
  {{- else }}
  value: {{ quote . }}
  {{- end }}
- {name: HTTP_PROXY, value: $(HTTPS_PROXY)}
- name: NO_PROXY
  value: {{ concat (list "$(KUBERNETES_SERVICE_HOST)" ".svc" ".cluster.local") $.Values.proxy.noProxy | join "," | quote }}
{{- end }}
{{- with .Values.env }}
{{ toYaml . }}
{{- end }}
{{- end -}}
