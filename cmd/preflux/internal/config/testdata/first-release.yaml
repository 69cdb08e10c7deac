# Every key of the first release. This file never changes.
github: {url: "https://git.example.com/", appID: 1234, privateKeyFile: key.pem, webhookSecretFile: secret}
checkName: flux-plan
database: state/queue.db
dataDir: /srv/preflux
listen: ":8000"
metricsListen: 127.0.0.1:9000
overriders: [octocat]
concurrency: 2
replanDelay: 1m
sweepInterval: 10m
workers: 3
allowedHosts: [charts.internal]
offline: true
sops: {keyFile: age.key, addresses: ["https://vault.internal:8200"]}
limits: {treeFiles: 10, treeBytes: 1.5Gi, buildObjects: 20, buildTime: 30s, buildMemory: 512Mi, nesting: 4, planTime: 5m}
clusters:
  production:
  sandbox:
    kubeconfig: sandbox.yaml
    context: admin
    required: false
    concurrency: 8
    provides: [metrics.k8s.io]
    sources:
      OCIRepository/flux-system/fleet: {path: ./kubernetes/}
      GitRepository/flux-system/stable: {}
repositories:
  acme/fleet: {clusters: [production, sandbox], detail: counts, showLiveValues: true, rules: {data-loss: error, no-effect: off}}
