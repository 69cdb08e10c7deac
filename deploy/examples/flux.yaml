# The same install through Flux, with an Ingress. Change the URL, the image, the host and the configuration.
# The Secret preflux is not in it: add that as you add your other secrets.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: preflux
  namespace: flux-system
spec:
  interval: 1h
  url: https://github.com/acme/preflux # your copy of this repository
  ref:
    branch: main
---
# Flux would bind the role before it makes the write guard, so the guard has a Kustomization of its own.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: preflux-guard
  namespace: flux-system
spec:
  interval: 1h
  sourceRef: {kind: GitRepository, name: preflux}
  path: ./deploy/guard
  prune: false
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: preflux
  namespace: flux-system
spec:
  interval: 1h
  sourceRef: {kind: GitRepository, name: preflux}
  dependsOn: [{name: preflux-guard}]
  path: ./deploy
  prune: true
  wait: true
  components:
    - components/ingress
  images:
    - {name: preflux, newName: registry.example.com/preflux, newTag: v1}
  patches:
    - target: {name: preflux-dry-run-only}
      patch: |
        {$patch: delete, kind: Any, metadata: {name: any}}
    - target: {kind: Ingress, name: preflux}
      patch: |
        - {op: replace, path: /spec/rules/0/host, value: preflux.acme.example}
        - {op: replace, path: /spec/tls/0/hosts/0, value: preflux.acme.example}
    - target: {kind: ConfigMap, name: preflux}
      patch: |
        - op: replace
          path: /data/config.yaml
          value: |
            github:
              appID: 5678
              privateKeyFile: /etc/preflux/key.pem
              webhookSecretFile: /etc/preflux/secret
            clusters:
              production: {}
            repositories:
              acme/fleet:
                clusters: [production]
