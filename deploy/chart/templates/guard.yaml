{{- $name := print "preflux-dry-run-only." (include "preflux.clusterName" .) -}}
# A dry run needs the right to write. This policy denies preflux every write that is not a dry run.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "preflux.labels" . | nindent 4 }}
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
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "preflux.account" . }}"
  validations:
    - expression: has(request.dryRun) && request.dryRun
      message: preflux may only send dry runs
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "preflux.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
