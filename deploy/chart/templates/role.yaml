{{- $custom := dict -}}
{{- if .Values.rbac.customResources -}}
{{- range (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "").items -}}
{{- /* A CRD that borrows the admission policies' name must not open them to writes. */ -}}
{{- if ne .spec.group "admissionregistration.k8s.io" -}}
{{- $_ := set $custom .spec.group (append (get $custom .spec.group | default list) .spec.names.plural) -}}
{{- end -}}
{{- end -}}
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "preflux.clusterName" . }}
  labels:
    {{- include "preflux.labels" . | nindent 4 }}
rules:
  {{- (.Files.Get "role/role.yaml" | fromYaml).rules | toYaml | nindent 2 }}
  {{- range $group, $resources := $custom }}
  - apiGroups: [{{ $group | quote }}]
    resources: {{ sortAlpha $resources | toJson }}
    verbs: [get, list, create, patch, delete]
  {{- end }}
  {{- with .Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "preflux.clusterName" . }}
  labels:
    {{- include "preflux.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "preflux.clusterName" . }}
subjects:
  - {{ include "preflux.subject" . | indent 4 | trim }}
