# The admission policy sees the impersonated account, not preflux, so it does not guard these rights:
# whoever holds preflux's token can really write as any account of these names, in any namespace.
# List only tenants' accounts. To narrow it further, bind the role in each tenant's namespace instead.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: preflux-impersonation
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
    # The values of spec.serviceAccountName and --default-service-account. An empty list allows all.
    resourceNames: [flux-tenant]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: preflux-impersonation
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: preflux-impersonation}
subjects:
  - {kind: ServiceAccount, namespace: preflux, name: preflux}
