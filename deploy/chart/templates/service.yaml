{{- if not .Values.accessOnly -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "preflux.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "preflux.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: metrics, port: 9090, targetPort: metrics}
{{- end }}
