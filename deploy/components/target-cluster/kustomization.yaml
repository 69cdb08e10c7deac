# For a further cluster that preflux checks from outside: the same account, role and guard, and no pod.
# Apply it there by itself: kubectl apply -k deploy/guard && kubectl apply -k deploy/components/target-cluster
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
sortOptions:
  order: fifo # so that kubectl applies the admission policy before it grants the role
resources:
  - ../../access
  - token.yaml
