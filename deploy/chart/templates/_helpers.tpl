{{/* The name of the release's objects in its namespace. */}}
{{- define "preflux.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-preflux") (contains "preflux" .Release.Name) -}}
{{- $name | replace "." "-" -}}
{{- end -}}

{{/* The name of its cluster-wide objects. Neither part has a dot, so two releases cannot spell the same one. */}}
{{- define "preflux.clusterName" -}}
{{ include "preflux.name" . }}.{{ .Release.Namespace }}
{{- end -}}

{{- define "preflux.account" -}}
{{ .Values.serviceAccount.name | default (include "preflux.name" .) }}
{{- end -}}

{{- define "preflux.subject" -}}
{{- if .Values.user -}}
kind: User
apiGroup: rbac.authorization.k8s.io
name: {{ quote .Values.user }}
{{- else -}}
kind: ServiceAccount
name: {{ include "preflux.account" . | quote }}
namespace: {{ .Release.Namespace | quote }}
{{- end -}}
{{- end -}}

{{- define "preflux.selector" -}}
app.kubernetes.io/name: preflux
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "preflux.labels" -}}
{{ merge (include "preflux.selector" . | fromYaml) (dict "app.kubernetes.io/managed-by" .Release.Service) (.Values.commonLabels | default dict) | toYaml }}
{{- end -}}

{{/* The metadata of an object that is named after the release. */}}
{{- define "preflux.metadata" -}}
name: {{ include "preflux.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "preflux.labels" . | nindent 2 }}
{{- end -}}

{{- define "preflux.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end -}}

{{/* The name of the Secret that holds PostgreSQL's URL. */}}
{{- define "preflux.postgresSecret" -}}
{{- if .Values.postgres.secret -}}
{{ .Values.postgres.secret }}
{{- else if hasKey .Values.credentials .Values.postgres.key -}}
{{ include "preflux.name" . }}
{{- else -}}
{{ required "postgres.secret is empty: name the Secret that holds PostgreSQL's postgres:// URL" .Values.existingSecret }}
{{- end -}}
{{- end -}}

{{/* The data of the release's own Secret, if it needs one. A proxy's URL can hold a password. */}}
{{- define "preflux.secretData" -}}
{{- range $name, $contents := .Values.credentials }}
{{ $name | quote }}: {{ $contents | b64enc | quote }}
{{- end }}
{{- if contains "@" .Values.proxy.url }}
proxy-url: {{ .Values.proxy.url | b64enc | quote }}
{{- end }}
{{- end -}}

{{/* A digest of all that the Pod reads at its start, so that a change to any of it restarts the Pod. */}}
{{- define "preflux.checksum" -}}
{{- $inputs := list .Values.config .Values.credentials .Values.ca.bundle .Values.proxy.url -}}
{{- range compact (list .Values.existingSecret .Values.postgres.secret) -}}
{{- $inputs = append $inputs (lookup "v1" "Secret" $.Release.Namespace .).data -}}
{{- end -}}
{{- with .Values.ca.configMap -}}
{{- $inputs = append $inputs (lookup "v1" "ConfigMap" $.Release.Namespace .).data -}}
{{- end -}}
{{ toJson $inputs | sha256sum }}
{{- end -}}

{{/* Not empty if lookup answers, which it does not under `helm template`. */}}
{{- define "preflux.seesCluster" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}yes{{ end -}}
{{- end -}}

{{/* Not empty if the Pod gets a volume claim: it has one already, or a class can serve one. */}}
{{- define "preflux.claims" -}}
{{- if and .Values.persistence.enabled (not .Values.postgres.enabled) -}}
{{- $existing := lookup "v1" "PersistentVolumeClaim" .Release.Namespace (include "preflux.name" .) -}}
{{- if or $existing .Values.persistence.storageClass (not (include "preflux.seesCluster" .)) }}yes{{ end -}}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items -}}
{{- $marks := pick (.metadata.annotations | default dict) "storageclass.kubernetes.io/is-default-class" "storageclass.beta.kubernetes.io/is-default-class" -}}
{{- if has "true" (values $marks) }}yes{{ end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "preflux.port" -}}
{{ (.Values.service).port | default 8080 }}
{{- end -}}

{{/* The name of the Service with the metrics, which stay off one that is reached from outside. */}}
{{- define "preflux.metricsService" -}}
{{ include "preflux.name" . }}{{ if ne ((.Values.service).type | default "ClusterIP") "ClusterIP" }}-metrics{{ end }}
{{- end -}}
