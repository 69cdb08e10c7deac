{{- /* A rule without resourceNames would allow every account, so an empty list makes no role. */ -}}
{{- if .Values.impersonation.accounts -}}
{{- $name := print "preflux-impersonation." (include "preflux.clusterName" .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "preflux.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
    resourceNames: {{ toJson .Values.impersonation.accounts }}
{{- range $namespace := .Values.impersonation.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if $namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "preflux.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - {{ include "preflux.subject" $ | indent 4 | trim }}
{{- end }}
{{- end }}
