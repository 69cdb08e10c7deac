apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: preflux
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: preflux}
subjects:
  - {kind: ServiceAccount, namespace: preflux, name: preflux}
