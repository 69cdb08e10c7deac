# Exposes the webhook and the report pages. Patch the host, and provide its certificate in the Secret preflux-tls.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ingress.yaml
