# `preflux setup` writes the values that a first install needs: image, config and credentials.

image:
  repository: preflux
  tag: "" # the chart's appVersion, if empty
  digest: "" # takes the place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: [] # [{name: registry}]

# preflux's configuration file, whose keys docs/configuration.md lists.
config:
  github:
    # appID: 1234
    privateKeyFile: key.pem
    # webhookSecretFile: secret # without it, preflux polls GitHub
  clusters: {} # {production: {}} is the cluster that preflux runs in
  repositories: {} # {acme/fleet: {clusters: [production]}}

# The files that config names, each with its contents: the App's key, the webhook secret, kubeconfigs.
credentials: {}
# A Secret of yours whose keys become such files. The next upgrade after it changes restarts the Pod.
existingSecret: ""

# Install only the account, its role, the write guard and a token, for a preflux that runs elsewhere.
accessOnly: false
# With accessOnly, the user that this cluster takes preflux's cloud identity for. It gets the role and
# the write guard, and no account or token is made.
user: ""

# The cloud whose identity the Pod has: aws, azure or gcp. It lets the Pod reach that identity's service.
workloadIdentity: ""

serviceAccount:
  name: "" # named after the release, if empty
  annotations: {}

rbac:
  # Cover the custom resources that the cluster has at each install and upgrade.
  customResources: true
  extraRules: []

# Dry-run as the service accounts that Flux impersonates, where preflux would otherwise work out their
# rights from their roles. The write guard cannot cover them: whoever holds preflux's token can really
# write as these accounts.
impersonation:
  accounts: [] # the values of spec.serviceAccountName and --default-service-account
  namespaces: [] # all, if empty

service:
  type: ClusterIP # with another type, the metrics get a Service of their own, inside the cluster
  port: 8080
  labels: {}
  annotations: {}

# Either one exposes the webhook and the report pages, and nothing else.
ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: "" # the host's certificate; leave it empty if TLS ends before the Ingress
  annotations: {}
httpRoute:
  enabled: false
  host: ""
  parentRefs: [] # [{name: public, namespace: gateways}]
  annotations: {}

# The volume for the SQLite queue and the repository mirrors. Without it, a new Pod starts empty.
# A cluster that has no default StorageClass gets none, unless storageClass names one.
persistence:
  enabled: true
  size: 5Gi
  storageClass: "" # the default class, if empty

# Keep the queue in your PostgreSQL. That allows replicas, and needs no volume.
postgres:
  enabled: false
  secret: "" # a Secret that holds the postgres:// URL; existingSecret or credentials, if empty
  key: database
  port: 5432 # for the NetworkPolicy
  replicas: 2

# For Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 1m
  labels: {} # those that your Prometheus selects
  alerts: true # adds a PrometheusRule

# A private CA. Give the bundle in PEM, or a ConfigMap that holds it, with every CA that Git needs.
ca:
  bundle: ""
  configMap: ""
  key: ca.crt

proxy:
  url: "" # http://proxy.example.com:3128
  noProxy: [] # besides the cluster's own API server and Services

networkPolicy:
  enabled: true
  # The ports of DNS, the API server, config.github.url, the proxy and PostgreSQL are open too.
  egressPorts: [22, 443, 5000, 6443, 8200]
  allowHTTP: true # port 80, except at the link-local addresses where clouds serve credentials
  allowPods: true # any port of the cluster's own Pods, such as a registry or Vault

resources:
  # The chart also requests ephemeral-storage: 5Gi, or 10Gi without a volume.
  requests: {cpu: 100m, memory: 1Gi}
  # The service aims at two fifths of the memory limit, and leaves the rest to its two workers and Git.
  limits: {cpu: "2", memory: 5Gi}

# On OpenShift, which chooses the ids, the chart leaves out those that are 65532.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
# The container's, on top of a read-only root, no capabilities and no privilege escalation.
securityContext: {}

logLevel: info
env: []
extraVolumes: []
extraVolumeMounts: []
commonLabels: {} # on every object
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
