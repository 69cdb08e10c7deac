# The role is written once, here, for the chart and for ../../access alike.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - role.yaml
