apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: preflux
  namespace: preflux
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: preflux
