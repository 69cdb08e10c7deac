{{- if and .Values.postgres.enabled (not .Values.accessOnly) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "preflux.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "preflux.selector" . | nindent 6 }}
{{- end }}
