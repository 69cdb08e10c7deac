# docs/configuration.md lists every key.
github:
  appID: 1234 # `preflux setup` creates the App and prints its id
  privateKeyFile: /etc/preflux/key.pem
  webhookSecretFile: /etc/preflux/secret # without it, preflux polls GitHub
dataDir: /var/lib/preflux
clusters:
  production: {} # the cluster that preflux runs in
repositories:
  acme/fleet:
    clusters: [production]
