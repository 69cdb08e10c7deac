{{- define "preflux.isAccount" -}}
request.userInfo.username == {{ .Values.user | default (printf "system:serviceaccount:%s:%s" .Release.Namespace (include "preflux.account" .)) | quote }}
{{- end -}}

{{/* Not empty if the cluster has the guard .name, bound, and for this release's account. */}}
{{- define "preflux.guarded" -}}
{{- $policy := lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" .name -}}
{{- $binding := lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicyBinding" "" .name -}}
{{- range ($policy.spec).matchConditions -}}
{{- if and $binding (eq .expression (include "preflux.isAccount" $.root)) }}yes{{ end -}}
{{- end -}}
{{- end -}}

{{/* A write guard called .name. With .hook, it is a hook whose delete policy is .delete. */}}
{{- define "preflux.guard" -}}
{{- $metadata := dict "name" .name "labels" (include "preflux.labels" .root | fromYaml) -}}
{{- if .hook -}}
{{- $_ := set $metadata "annotations" (dict "helm.sh/hook" .hook "helm.sh/hook-delete-policy" .delete) -}}
{{- end -}}
---
# A dry run needs the right to write. This policy denies preflux every write that is not a dry run.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        operations: ["*"]
        resources: ["*/*"]
  matchConditions:
    - name: preflux
      expression: {{ include "preflux.isAccount" .root }}
  validations:
    - expression: has(request.dryRun) && request.dryRun
      message: preflux may only send dry runs
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
{{- end -}}
