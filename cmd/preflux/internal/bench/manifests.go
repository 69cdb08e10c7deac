package main

import (
	"fmt"
	"strings"

	"github.com/preflux/preflux/kube/kubetest/agetest"
)

// manifest fills a template in, but for $SERVER, which is the address of a lab's charts and images.
func manifest(template, name, version string) string {
	return strings.NewReplacer("$NAME", name, "$VERSION", version).Replace(template)
}

// parts take turns to fill a Kustomization, and make up the chart.
var parts = []struct{ name, template string }{
	{"deployment", deployment}, {"service", service}, {"configmap", configMap}, {"serviceaccount", serviceAccount},
}

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: $NAME
spec:
  replicas: 2
  selector:
    matchLabels:
      app: $NAME
  template:
    metadata:
      labels:
        app: $NAME
    spec:
      serviceAccountName: $NAME
      containers:
        - name: app
          image: $SERVER/app:$VERSION
          ports:
            - name: http
              containerPort: 8080
          envFrom:
            - configMapRef:
                name: $NAME
          readinessProbe:
            httpGet:
              path: /ready
              port: http
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
`

const service = `apiVersion: v1
kind: Service
metadata:
  name: $NAME
spec:
  selector:
    app: $NAME
  ports:
    - name: http
      port: 80
      targetPort: http
`

const configMap = `apiVersion: v1
kind: ConfigMap
metadata:
  name: $NAME
data:
  LOG_LEVEL: info
  SERVICE_NAME: $NAME
  TIMEOUT: 30s
`

const serviceAccount = `apiVersion: v1
kind: ServiceAccount
metadata:
  name: $NAME
`

const namespace = `apiVersion: v1
kind: Namespace
metadata:
  name: $NAME
`

const component = `apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      kind: Deployment
    patch: |
      - op: add
        path: /spec/template/metadata/annotations
        value:
          example.com/platform: $VERSION
`

const (
	domain   = "fleet.example.net"
	password = "q7vd2kx9ht4mzw6r"
)

// withSecrets is added to the spec of each Kustomization of a realistic fleet.
const withSecrets = `  decryption:
    provider: sops
    secretRef:
      name: sops-age
  postBuild:
    substituteFrom:
      - kind: Secret
        name: cluster-secrets
`

const login = `apiVersion: v1
kind: Secret
metadata:
  name: login
stringData:
  password: ` + password + "\n"

// clusterSecrets returns the Secrets that [withSecrets] names.
func clusterSecrets() string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: sops-age, namespace: %s}, stringData: {age.agekey: %s}}
---
{apiVersion: v1, kind: Secret, metadata: {name: cluster-secrets, namespace: %[1]s}, stringData: {DOMAIN: %[3]s}}
`, fluxNamespace, agetest.Key(), domain)
}

func kustomization(name, path, source string) string {
	return fmt.Sprintf(`apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: %s
  namespace: %s
spec:
  interval: 1h
  path: ./%s
  prune: true
  sourceRef:
    kind: GitRepository
    name: %s
`, name, fluxNamespace, path, source)
}

func gitRepository(name, url string) string {
	return fmt.Sprintf(`apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: %s
  namespace: %s
spec:
  interval: 1h
  url: %s
  ref:
    branch: main
`, name, fluxNamespace, url)
}
