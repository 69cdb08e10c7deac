{{- if and .Values.networkPolicy.enabled (not .Values.accessOnly) -}}
{{- $ports := list -}}
{{- range .Values.networkPolicy.egressPorts -}}
{{- $ports = append $ports (int .) -}}
{{- end -}}
{{- range compact (list .Values.config.github.url .Values.proxy.url) -}}
{{- $url := urlParse . -}}
{{- $port := regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (ternary "80" "443" (eq $url.scheme "http")) -}}
{{- $ports = append $ports (atoi $port) -}}
{{- end -}}
{{- /* A policy sees the API server's own port, such as 8443, and not its Service's. */ -}}
{{- range (lookup "discovery.k8s.io/v1" "EndpointSlice" "default" "kubernetes").ports -}}
{{- $ports = append $ports (int .port) -}}
{{- end -}}
{{- if .Values.postgres.enabled -}}
{{- $ports = append $ports (int .Values.postgres.port) -}}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "preflux.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "preflux.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # Webhooks, which are signed, and report pages, from anywhere.
    - ports:
        - port: 8080
    # Metrics, from within the cluster.
    - from:
        - namespaceSelector: {}
      ports:
        - port: 9090
  egress:
    # DNS, which OpenShift serves on 5353.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}
    {{- with uniq $ports }}
    - ports:
        {{- range . }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
    {{- if .Values.networkPolicy.allowHTTP }}
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
        - ipBlock: {cidr: "::/0", except: ["fe80::/10", "fd00:ec2::/32"]}
      ports:
        - port: 80
    {{- end }}
    {{- if eq .Values.workloadIdentity "aws" }}
    # The agent of EKS Pod Identity.
    - to:
        - ipBlock: {cidr: 169.254.170.23/32}
        - ipBlock: {cidr: "fd00:ec2::23/128"}
      ports:
        - port: 80
    {{- else if eq .Values.workloadIdentity "gcp" }}
    # GKE's metadata server, with Dataplane V2 and without.
    - to:
        - ipBlock: {cidr: 169.254.169.254/32}
      ports:
        - port: 80
    - to:
        - ipBlock: {cidr: 169.254.169.252/32}
      ports:
        - port: 988
    {{- end }}
    {{- if .Values.networkPolicy.allowPods }}
    - to:
        - namespaceSelector: {}
    {{- end }}
{{- end }}
