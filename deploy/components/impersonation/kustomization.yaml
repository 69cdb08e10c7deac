# For multi-tenant clusters: lets preflux dry-run as the service accounts that Flux impersonates.
# Without it, what such an account applies is unverified.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - role.yaml
