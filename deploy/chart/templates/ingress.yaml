{{- if and .Values.ingress.enabled (not .Values.accessOnly) -}}
{{- $host := required "ingress.host is empty: set it to the name at which preflux is reached" .Values.ingress.host -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "preflux.metadata" . | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - hosts: [{{ quote $host }}]
      secretName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        # The probes and the metrics stay inside the cluster.
        paths:
          {{- range $path, $type := dict "/webhook" "Exact" "/reports" "Prefix" }}
          - path: {{ $path }}
            pathType: {{ $type }}
            backend:
              service:
                name: {{ include "preflux.name" $ }}
                port: {name: http}
          {{- end }}
{{- end }}
