apiVersion: v1
kind: Namespace
metadata:
  name: preflux
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# ../guard/policy.yaml names this account. If you rename or move it, change the policy too.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: preflux
  namespace: preflux
