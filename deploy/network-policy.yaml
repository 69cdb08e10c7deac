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
    # DNS, which OpenShift serves on 5353.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}
    # Git over SSH, GitHub, chart repositories, registries, API servers and Vault. Add the port of any that uses another.
    - ports:
        - port: 22
        - port: 443
        - port: 5000
        - port: 6443
        - port: 8200
    # HTTP, except at the link-local addresses where clouds serve credentials.
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
        - ipBlock: {cidr: "::/0", except: ["fe80::/10", "fd00:ec2::/32"]}
      ports:
        - port: 80
    # The cluster's own Pods, such as a registry or Vault.
    - to:
        - namespaceSelector: {}
