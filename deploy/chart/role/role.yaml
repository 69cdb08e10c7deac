# preflux reads what it plans, Secrets included, and dry-runs it with create and patch.
# The write guard refuses the real writes, so never grant this role without it.
#
# Keep wildcards out: one would also grant nodes/proxy, and writes to admission policies, which no
# policy can refuse. The chart adds the cluster's custom resources, and so does `preflux rbac`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: preflux
rules:
  # Flux.
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [buckets, externalartifacts, gitrepositories, helmcharts, helmrepositories, ocirepositories]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [source.extensions.fluxcd.io]
    resources: [artifactgenerators]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [notification.toolkit.fluxcd.io]
    resources: [alerts, providers, receivers]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [image.toolkit.fluxcd.io]
    resources: [imagepolicies, imagerepositories, imageupdateautomations]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [fluxcd.controlplane.io]
    resources: [fluxinstances, resourcesetinputproviders, resourcesets]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [fluxcd.controlplane.io]
    resources: [fluxreports]
    verbs: [get, list, watch]

  # Kubernetes.
  - apiGroups: [""]
    resources:
      - configmaps
      - endpoints
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - podtemplates
      - replicationcontrollers
      - resourcequotas
      - secrets
      - serviceaccounts
      - services
    verbs: [get, list, create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, create, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, create, patch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, create, patch]
  - apiGroups: [apps]
    resources: [controllerrevisions, daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, create, patch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, create, patch]
  - apiGroups: [flowcontrol.apiserver.k8s.io]
    resources: [flowschemas, prioritylevelconfigurations]
    verbs: [get, list, create, patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses, ingresses, networkpolicies, servicecidrs]
    verbs: [get, list, create, patch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, create, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, create, patch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates]
    verbs: [get, list, create, patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, create, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csistoragecapacities, storageclasses, volumeattributesclasses]
    verbs: [get, list, create, patch]

  # Gateway API, which a cluster may get after preflux.
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      - backendtlspolicies
      - gatewayclasses
      - gateways
      - grpcroutes
      - httproutes
      - listenersets
      - referencegrants
      - tcproutes
      - tlsroutes
      - udproutes
    verbs: [get, list, create, patch]

  # OpenShift's aggregated APIs, whose server runs admission policies. Another extension server may
  # not, so that the write guard would not hold there.
  - apiGroups: [route.openshift.io]
    resources: [routes]
    verbs: [get, list, create, patch]
  - apiGroups: [route.openshift.io]
    resources: [routes/custom-host] # lets a Route name its host and its certificate
    verbs: [create, update]
  - apiGroups: [apps.openshift.io]
    resources: [deploymentconfigs]
    verbs: [get, list, create, patch]
  - apiGroups: [build.openshift.io]
    resources: [buildconfigs]
    verbs: [get, list, create, patch]
  - apiGroups: [image.openshift.io]
    resources: [imagestreams]
    verbs: [get, list, create, patch]
  - apiGroups: [template.openshift.io]
    resources: [templates]
    verbs: [get, list, create, patch]

  # Even a dry run of a role or a binding that grants more than preflux has needs escalate or bind.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, roles]
    verbs: [get, list, create, patch, escalate, bind]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, rolebindings]
    verbs: [get, list, create, patch]

  # Read only. No policy can refuse a write to an admission policy, so preflux may not dry-run one.
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
    verbs: [get, list]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list]

  # Questions about its own identity and rights.
  - apiGroups: [authentication.k8s.io]
    resources: [selfsubjectreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [selfsubjectaccessreviews]
    verbs: [create]
