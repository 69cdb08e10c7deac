{{- if not .Values.accessOnly -}}
{{- $service := .Values.service | default dict -}}
{{- $name := include "preflux.name" . -}}
{{- $metricsName := include "preflux.metricsService" . -}}
apiVersion: v1
kind: Service
metadata:
  {{- merge (include "preflux.metadata" . | fromYaml) (pick $service "labels" "annotations") | toYaml | nindent 2 }}
spec:
  type: {{ $service.type | default "ClusterIP" }}
  selector:
    {{- include "preflux.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ include "preflux.port" . }}, targetPort: http}
{{- if ne $metricsName $name }}
---
apiVersion: v1
kind: Service
metadata:
  {{- set (include "preflux.metadata" . | fromYaml) "name" $metricsName | toYaml | nindent 2 }}
spec:
  selector:
    {{- include "preflux.selector" . | nindent 4 }}
  ports:
{{- end }}
    - {name: metrics, port: 9090, targetPort: metrics}
{{- end }}
