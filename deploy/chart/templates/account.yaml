{{- if not .Values.user -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "preflux.account" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "preflux.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if .Values.accessOnly }}
---
# Kubernetes fills in token and ca.crt. Deleting this Secret revokes the token.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "preflux.name" . }}-token
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "preflux.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ include "preflux.account" . | quote }}
type: kubernetes.io/service-account-token
{{- end }}
{{- end }}
