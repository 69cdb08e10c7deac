apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: preflux
  namespace: preflux
spec:
  tls:
    - hosts: [preflux.example.com]
      secretName: preflux-tls
  rules:
    - host: preflux.example.com
      http:
        paths:
          # The probes and the metrics stay inside the cluster.
          - path: /reports
            pathType: Prefix
            backend:
              service:
                name: preflux
                port: {name: http}
          - path: /webhook
            pathType: Exact
            backend:
              service:
                name: preflux
                port: {name: http}
