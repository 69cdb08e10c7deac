# preflux's identity in a cluster, its rights, and the guard that holds it to dry runs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../guard
  - account.yaml
  - ../chart/role
  - binding.yaml
