# For multi-tenant clusters: lets preflux dry-run as the service accounts that Flux impersonates.
# Without it, their rights are worked out from their roles. Name the accounts in role.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - role.yaml
