apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: preflux
  namespace: preflux
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: preflux
  policyTypes: [Ingress, Egress]
  ingress:
    # Webhooks, which are signed, from anywhere.
    - ports:
        - port: 8080
    # Metrics, from within the cluster.
    - from:
        - namespaceSelector: {}
      ports:
        - port: 9090
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # GitHub, API servers, chart repositories, registries and Git over SSH. Add the port of any that uses another.
    - ports:
        - port: 22
        - port: 443
        - port: 6443
