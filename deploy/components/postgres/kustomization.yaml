# Two replicas that share their queue through your PostgreSQL, and need no volume claim.
# Put its postgres:// URL in the Secret preflux, under the key database.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - disruption-budget.yaml
patches:
  - path: deployment.yaml
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: preflux, namespace: preflux}
  - target: {kind: NetworkPolicy, name: preflux}
    patch: |
      - op: add
        path: /spec/egress/-
        value: {ports: [{port: 5432}]}
