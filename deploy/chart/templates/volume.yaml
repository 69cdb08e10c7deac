{{- if and (not .Values.accessOnly) (include "preflux.claims" .) -}}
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
