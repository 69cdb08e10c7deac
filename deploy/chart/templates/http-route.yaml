{{- if and .Values.httpRoute.enabled (not .Values.accessOnly) -}}
{{- if not .Values.httpRoute.parentRefs -}}
{{- fail "httpRoute.parentRefs is empty: name the Gateway that serves the route" -}}
{{- end -}}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "preflux.metadata" . | nindent 2 }}
  {{- with .Values.httpRoute.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  parentRefs:
    {{- toYaml .Values.httpRoute.parentRefs | nindent 4 }}
  hostnames:
    - {{ required "httpRoute.host is empty: set it to the name at which preflux is reached" .Values.httpRoute.host | quote }}
  rules:
    # The probes and the metrics stay inside the cluster.
    - matches:
        - path: {type: PathPrefix, value: /reports}
        - path: {type: Exact, value: /webhook}
      backendRefs:
        - {name: {{ include "preflux.name" . }}, port: {{ include "preflux.port" . }} }
{{- end }}
