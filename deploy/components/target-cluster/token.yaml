# Kubernetes fills in token and ca.crt. Make a kubeconfig of them, add it to the Secret preflux where
# preflux runs, and name its file in config.yaml. Deleting this Secret revokes the token.
apiVersion: v1
kind: Secret
metadata:
  name: preflux-token
  namespace: preflux
  annotations:
    kubernetes.io/service-account.name: preflux
type: kubernetes.io/service-account-token
