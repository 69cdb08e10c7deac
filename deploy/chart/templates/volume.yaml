{{- if and .Values.persistence.enabled (not .Values.postgres.enabled) (not .Values.accessOnly) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "preflux.metadata" . | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.persistence.size }}
{{- end }}
