{{- if not .Values.accessOnly -}}
{{- /* Helm reads the level `off` as false, unless it has quotes. */ -}}
{{- $config := deepCopy .Values.config -}}
{{- range $repository := $config.repositories -}}
{{- range $rule, $level := $repository.rules -}}
{{- $_ := set $repository.rules $rule ($level | default "off") -}}
{{- end -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "preflux.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml $config | nindent 4 }}
  {{- with .Values.ca.bundle }}
  ca-bundle.pem: {{ quote . }}
  {{- end }}
{{- with include "preflux.secretData" . }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "preflux.metadata" $ | nindent 2 }}
data:
  {{- . | trim | nindent 2 }}
{{- end }}
{{- end }}
