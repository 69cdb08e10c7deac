# preflux, for the cluster that it runs in. Before `kubectl apply -k deploy`:
#   1. Build the Dockerfile, push the image, and name it: kustomize edit set image preflux=REGISTRY/preflux:TAG
#   2. Fill in config.yaml.
#   3. See `kubectl apply -k deploy/guard` succeed. kubectl goes on after an error, and would bind the role without it.
# The pod starts once namespace preflux has a Secret named preflux, with the files that config.yaml names.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
sortOptions:
  order: fifo # so that kubectl applies the admission policy before it grants the role
resources:
  - access
  - deployment.yaml
  - volume.yaml
  - service.yaml
  - network-policy.yaml
configMapGenerator:
  # The name gets a hash, so that a changed file restarts the pod.
  - name: preflux
    namespace: preflux
    files: [config.yaml]
