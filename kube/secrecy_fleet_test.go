package kube_test

import (
	"strings"

	"github.com/preflux/preflux/kube/kubetest"
)

// secrecyFleet is the base into which a subject is put, at apps/subject.yaml.
// Its root manages itself, and hands the secret down beside a plain variable.
func secrecyFleet() files {
	return oneApp("").with(files{
		rootFile:                         kustomization("flux-system", "cluster", "postBuild: {substitute: {FOLDER: apps}, substituteFrom: [{kind: Secret, name: vars}]}"),
		"cluster/apps.yaml":              kustomization("apps", "${FOLDER}", "postBuild: {substitute: {TOKEN: '${TOKEN}'}}"),
		"cluster/widgets.yaml":           widgets("size: {type: string, enum: [small, large]}, note: {type: string}"),
		"child/a.yaml":                   configMap("web/child", "mode: a, site: '${SITE}'"),
		"child/kustomization.yaml":       "resources: [a.yaml]\n",
		"extra/kustomization.yaml":       "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\ncommonAnnotations: {extra: 'yes'}\n",
		"charts/shop/Chart.yaml":         "{apiVersion: v2, name: shop, version: 1.0.0}\n",
		"charts/plain/Chart.yaml":        "{apiVersion: v2, name: plain, version: 1.0.0}\n",
		"charts/plain/values.yaml":       "{mode: a, service: true, image: {name: shop, tag: one}}\n",
		"charts/shop/more.yaml":          "more: true\n",
		"charts/shop/templates/all.yaml": shopTemplates,
	})
}

const shopTemplates = `apiVersion: {{ .Values.api | default "v1" }}
kind: {{ .Values.kind | default "ConfigMap" }}
metadata:
  name: {{ .Release.Name }}-{{ .Values.suffix | default "x" | trunc 9 }}
data:
  loud: {{ .Values.word | default "" | upper | quote }}
  all: {{ toJson .Values | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hook-{{ .Values.suffix | default "x" }}
  annotations: {helm.sh/hook: pre-install}
`

// failingOwners adds an owner that cannot be built, one that cannot be rendered, and one that is refused.
var failingOwners = files{
	"cluster/others.yaml": stream(kustomization("unbuilt", "nowhere", ""), kustomization("refused", "refused", ""),
		kustomization("unrendered", "unrendered", "")),
	"unrendered/kustomization.yaml": "resources: ['http://127.0.0.1:1/base.yaml']\n", // The address guard refuses it.
	"refused/service.yaml":          invalidService,
}

// limitedRole covers what preflux needs to start, and few of the subjects' kinds.
var limitedRole = stream(
	object("v1", "ServiceAccount", "flux-system/limited", ""),
	object("rbac.authorization.k8s.io/v1", "ClusterRole", "limited", `rules:
- {apiGroups: [""], resources: [configmaps, secrets, namespaces, serviceaccounts], verbs: [get, list, create, patch]}
- {apiGroups: [kustomize.toolkit.fluxcd.io, helm.toolkit.fluxcd.io, source.toolkit.fluxcd.io, fluxcd.controlplane.io], resources: ["*"], verbs: [get, list, create, patch]}
- {apiGroups: [apps], resources: [deployments], verbs: [list]}`),
	object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "limited", `roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: limited}
subjects: [{kind: ServiceAccount, name: limited, namespace: flux-system}]`))

// runsInWeb is a workload for a constraint to refuse.
var runsInWeb = podRunner("shop", 1, "containers: [{name: app, image: shop}]")

// A secrecySubject is a manifest that the secret is put into. An update replaces the word MODE.
type secrecySubject struct {
	name, manifest string
	// companions use the manifest, or are used by it.
	companions string
	// online is set if each address in it stays the chart server's, or is none.
	online bool
}

func secrecySubjects(chartServer string) []secrecySubject {
	return []secrecySubject{
		{name: "ConfigMap", manifest: `apiVersion: v1
"kind": ConfigMap
metadata:
  name: settings
  namespace: web
  labels: {"tier": front}
  annotations: {"note": kept, preflux.dev/ignore: drift, kustomize.toolkit.fluxcd.io/ssa: merge}
"data": {"mode": MODE}`},
		{name: "Secret", manifest: `{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: web}, type: Opaque, stringData: {"user": MODE}}`},
		{name: "Namespace", manifest: `{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {mode: MODE, pod-security.kubernetes.io/enforce: baseline}}}`,
			companions: configMap("shop/inside", "mode: a")},
		{name: "Deployment", manifest: `apiVersion: apps/v1
kind: Deployment
metadata: {name: shop, namespace: web}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      serviceAccountName: shop
      priorityClassName: urgent
      containers:
      - name: app
        "image": registry.invalid/shop:1.0.0
        imagePullPolicy: Always
        resources: {limits: {"memory": 1Gi}}
        env: [{name: LEVEL, value: MODE}, {name: USER, valueFrom: {secretKeyRef: {name: login, key: user}}}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]`},
		{name: "refused Pod", companions: stream(
			object("v1", "Namespace", "strict", "  labels: {pod-security.kubernetes.io/enforce: baseline}"), object("v1", "ServiceAccount", "strict/shop", "")),
			manifest: `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: strict}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      serviceAccountName: shop
      containers: [{name: app, image: MODE, securityContext: {capabilities: {add: [SYS_ADMIN]}}}]
      volumes: [{name: host, hostPath: {path: /data}}]`},
		{name: "quota", companions: runsInWeb, manifest: `{apiVersion: v1, kind: ResourceQuota, metadata: {name: budget, namespace: web, labels: {mode: MODE}},
  spec: {hard: {"pods": '0'}}}`},
		{name: "admission policy", manifest: `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: strict}
spec:
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, deployments]}]}
  validations: [{expression: "false", message: MODE}]`,
			companions: stream(runsInWeb, object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "strict", "spec: {policyName: strict, validationActions: [Deny]}"))},
		{name: "references of a Pod", companions: stream(configMap("web/settings", "mode: a"), secret("web/login", "user: shop")), manifest: `apiVersion: v1
kind: Pod
metadata: {name: shop, namespace: web}
spec:
  serviceAccountName: shop
  imagePullSecrets: [{name: registry}]
  containers:
  - name: app
    image: MODE
    envFrom: [{secretRef: {name: logn}}]
    env: [{name: USER, valueFrom: {secretKeyRef: {name: login, key: usr}}}, {name: LEVEL, valueFrom: {configMapKeyRef: {name: settings, key: mdoe}}}]`},
		{name: "references to a ConfigMap", companions: consumer(readsKey("configMap", "settings", "level")+", envFrom: [{configMapRef: {name: setings}}]", ""),
			manifest: `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: web}, data: {"levle": MODE}}`},
		{name: "references of an Ingress", companions: shopService("ports: [{name: http, port: 80}]"), manifest: `apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, namespace: web}
spec: {defaultBackend: {service: {name: shop, port: {name: web}}}}`},
		{name: "references of a Service", manifest: `{apiVersion: v1, kind: Service, metadata: {name: shop, namespace: web}, spec: {type: ClusterIP, clusterIP: None, selector: {"app": MODE}, ports: [{name: http, port: 80}]}}`,
			companions: stream(strings.ReplaceAll(consumer("", ""), "stable", "MODE"), object("networking.k8s.io/v1", "Ingress", "web/shop", "spec: {defaultBackend: {service: {name: shop, port: {name: web}}}}"))},
		{name: "what a Pod asks of a node", companions: node("a", "disk: ssd", ""), manifest: `{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, namespace: web},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {"disk": MODE},
    containers: [{name: a, image: a, readinessProbe: {tcpSocket: {port: MODE}}}], volumes: [{name: a, persistentVolumeClaim: {claimName: MODE}}]}}}}`},
		{name: "target port", companions: runsInWeb, manifest: `{apiVersion: v1, kind: Service, metadata: {name: shop, namespace: web},
  spec: {clusterIP: None, selector: {app: a}, ports: [{port: 80, targetPort: web}]}}`},
		{name: "disruption budget", companions: runsInWeb, manifest: `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: shop, namespace: web},
  spec: {minAvailable: 100%, selector: {matchLabels: {"app": a}}}}`},
		{name: "egress policy", companions: runsInWeb, manifest: `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: shop, namespace: web},
  spec: {podSelector: {matchLabels: {"app": a}}, egress: [{to: [{podSelector: {matchLabels: {app: MODE}}}]}]}}`},
		{name: "reloading", companions: consumer("envFrom: [{configMapRef: {name: settings}}]", ""),
			manifest: `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: web}, data: {"level": MODE}}`},
		{name: "unused values", companions: configMap("web/more", "values.yaml: 'mdoe: a'"), manifest: `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: shop, namespace: web}
spec:
  interval: 1h
  chart: {spec: {chart: charts/plain, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}
  valuesFrom: [{kind: ConfigMap, name: more}, {kind: ConfigMap, name: a, valuesKey: mode, targetPath: image.nmae}]
  values: {"servcie": MODE, "image": {"tga": one}}`},
		{name: "PersistentVolumeClaim", manifest: `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: web}
spec: {storageClassName: MODE, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`},
		{name: "RoleBinding", manifest: `apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: shop, namespace: web}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: Group, name: MODE}]`},
		{name: "webhook", manifest: `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hook, labels: {mode: MODE}}
webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: gone, namespace: web}}}]`},
		{name: "custom resource", manifest: `{apiVersion: example.com/v1, kind: Widget, metadata: {name: cert, namespace: web}, spec: {size: small, "note": MODE}}`},
		{name: "CRD", manifest: `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, properties: {"size": {type: string, pattern: small, default: small, description: MODE}}}}`,
			companions: object("example.com/v1", "Gadget", "web/g", "size: small")},
		{name: "Kustomization", manifest: `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: child, namespace: flux-system}
spec:
  interval: 1h
  prune: true
  "path": child
  sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  dependsOn: [{name: apps, namespace: flux-system}]
  components: [../extra]
  targetNamespace: web
  namePrefix: pre
  nameSuffix: post
  deletionPolicy: Delete
  commonMetadata: {labels: {"team": MODE}}
  images: [{name: shop, newName: store, newTag: v2}]
  patches: [{target: {kind: ConfigMap, name: child}, patch: '[{"op": "add", "path": "/data/patched", "value": "x"}]'}]
  healthChecks: [{kind: ConfigMap, name: child, namespace: web}]
  postBuild: {substitute: {"SITE": north}, substituteFrom: [{kind: ConfigMap, name: sites, optional: true}]}`},
		{name: "Kustomization's identity", manifest: `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: child, namespace: flux-system}
spec:
  serviceAccountName: limited
  decryption: {provider: sops, secretRef: {name: vars}}
  interval: 1h
  prune: true
  path: child
  sourceRef: {kind: GitRepository, name: flux-system}`},
		{name: "Kustomization's health", manifest: `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: child, namespace: flux-system}
spec:
  interval: 1h
  prune: true
  path: child
  sourceRef: {kind: GitRepository, name: flux-system}
  dependsOn: [{name: apps, readyExpr: "true"}]
  healthChecks: [{apiVersion: v1, kind: ConfigMap, name: MODE, namespace: web}]
  healthCheckExprs: [{apiVersion: example.com/v1, kind: Widget, current: status.ready}]`},
		{name: "GitRepository", manifest: `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: pinned, namespace: flux-system}
spec:
  interval: 1h
  url: ` + kubetest.RepoURL + `
  ref: {tag: MODE}
  ignore: /docs
  secretRef: {name: vars}
  include: [{repository: {name: flux-system}, fromPath: extra, toPath: included}]`,
			companions: object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/child",
				"spec: {interval: 1h, prune: true, path: child, sourceRef: {kind: GitRepository, name: pinned}}")},
		{name: "HelmRelease", manifest: `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: shop, namespace: web}
spec:
  interval: 1h
  releaseName: store
  targetNamespace: web
  storageNamespace: web
  dependsOn: [{name: database}]
  chart: {spec: {chart: charts/shop, valuesFiles: [charts/shop/more.yaml], sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}
  install: {crds: Create}
  values: {api: v1, kind: ConfigMap, suffix: one, "word": MODE}
  valuesFrom: [{kind: ConfigMap, name: a, valuesKey: mode, targetPath: nested.mode}]
  postRenderers: [{kustomize: {images: [{name: shop, newTag: v2}]}}]`},
		{name: "private source", companions: object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web/shop", "spec: {interval: 1h, chartRef: {kind: OCIRepository, name: shop}}"),
			manifest: `{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: shop, namespace: web},
  spec: {interval: 1h, url: "oci://registry.invalid/shop", secretRef: {name: MODE}}}`},
		{name: "pull secrets", online: true, companions: runsImage("shop-${TOKEN:0:12}", strings.TrimPrefix(chartServer, "http://")+"/shop:missing", "serviceAccountName: puller"),
			manifest: `{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller, namespace: web}, imagePullSecrets: [{name: MODE}]}`},
		{name: "ResourceSet", companions: stream(setKinds, inputProvider("tiers", "type: Static, defaultValues: {tier: gold}")), manifest: `apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata: {name: tenants, namespace: flux-system}
spec:
  inputStrategy: {name: Permute}
  inputs: [{"team": red, mode: MODE, source: vars}]
  inputsFrom: [{name: tiers}]
  dependsOn: [{apiVersion: v1, kind: ConfigMap, namespace: web, name: a}]
  commonMetadata: {labels: {"site": north}}
  resources:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: << inputs.tenants.team | trunc 9 >>, namespace: web, annotations: {fluxcd.controlplane.io/checksumFrom: ConfigMap/web/a}}
    data: {"loud": << inputs.tenants.mode | upper | b64enc >>, all: << toJson inputs.tenants | quote >>}
  resourcesTemplate: |
    apiVersion: v1
    kind: Secret
    metadata: {name: copy, namespace: web, annotations: {fluxcd.controlplane.io/copyFrom: flux-system/<< inputs.tenants.source | trunc 9 >>}}`},
		{name: "ResourceSetInputProvider", manifest: `apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSetInputProvider
metadata: {name: tiers, namespace: flux-system, labels: {for: tenants}}
spec: {type: Static, defaultValues: {"team": red, tier: MODE}}`,
			companions: stream(setKinds, resourceSet("inputsFrom: [{selector: {matchLabels: {for: tenants}}}],",
				configMap("web/<< inputs.team | trunc 9 >>", "loud: '<< inputs.tier | upper >>', from: '<< inputs.provider.name | upper >>'")))},
		{name: "FluxInstance", companions: operatorKind("FluxInstance"), manifest: `apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata: {name: flux, namespace: flux-system}
spec:
  distribution: {version: 2.x}
  commonMetadata: {labels: {team: MODE}}
  sync: {name: second, kind: GitRepository, url: ` + kubetest.RepoURL + `, ref: refs/heads/main, path: child, pullSecret: vars}
  kustomize: {patches: [{target: {kind: Kustomization}, patch: '[{"op": "add", "path": "/spec/namePrefix", "value": "x"}]'}]}`},
		{name: "remote chart", online: true, companions: helmRepository(chartServer, ""), manifest: `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: shop, namespace: web}
spec: {interval: 1h, chart: {spec: {chart: shop, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}, values: {word: MODE}}`},
		{name: "HelmRepository", online: true, companions: helmRelease("shop", "shop", "1.0.0", "values: {word: MODE}"), manifest: `apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: web}
spec: {interval: 1h, type: default, url: "` + chartServer + `/"}`},
	}
}
