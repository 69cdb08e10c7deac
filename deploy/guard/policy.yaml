# A dry run needs the right to write. This policy denies preflux every write that is not a dry run.
# It does not cover an account that preflux impersonates, nor a kubeconfig that a Flux object names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: preflux-dry-run-only
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled # Flux would delete it before the role's binding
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
      expression: request.userInfo.username == "system:serviceaccount:preflux:preflux"
  validations:
    - expression: has(request.dryRun) && request.dryRun
      message: preflux may only send dry runs
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: preflux-dry-run-only
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled # Flux would delete it before the role's binding
spec:
  policyName: preflux-dry-run-only
  validationActions: [Deny]
