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
kind: ServiceAccount
name: {{ include "preflux.account" . | quote }}
namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{- define "preflux.selector" -}}
app.kubernetes.io/name: preflux
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "preflux.labels" -}}
{{ include "preflux.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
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
