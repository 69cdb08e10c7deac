package makers

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/flux"
)

var (
	secrets  = []schema.GroupKind{flux.SecretKind}
	either   = []schema.GroupKind{flux.SecretKind, flux.ConfigMapKind}
	claims   = []schema.GroupKind{flux.ClaimKind}
	services = []schema.GroupKind{flux.ServiceKind}
	anything = []schema.GroupKind{flux.SecretKind, flux.ConfigMapKind, flux.ClaimKind, flux.ServiceKind}

	itself      = []string{"%"}
	afterItself = []string{"%", "%-*"}
)

// usual is what is assumed of a custom resource that the table lacks.
var usual = maker{makes: either, namedAt: []string{"spec.target.name", "spec.secretName"}, namedLike: itself}

// table holds the known makers. A kind may have several rows.
var table = []maker{
	// Secret stores.
	{kind: "ExternalSecret.external-secrets.io", makes: either, namedAt: []string{"spec.target.name"}, namedLike: itself},
	{kind: "ClusterExternalSecret.external-secrets.io", makes: either, everywhere: true,
		namedAt: []string{"spec.externalSecretSpec.target.name", "spec.externalSecretName"}, namedLike: itself},
	{kind: "SealedSecret.bitnami.com", makes: secrets, namedLike: itself},
	{kind: "SopsSecret.isindir.github.com", makes: secrets, namedAt: []string{"spec.secretTemplates.name"}},
	{kind: "OnePasswordItem.onepassword.com", makes: secrets, namedLike: itself},
	{kind: "VaultStaticSecret.secrets.hashicorp.com", makes: secrets, namedAt: []string{"spec.destination.name"}},
	{kind: "VaultDynamicSecret.secrets.hashicorp.com", makes: secrets, namedAt: []string{"spec.destination.name"}},
	{kind: "VaultPKISecret.secrets.hashicorp.com", makes: secrets, namedAt: []string{"spec.destination.name"}},
	{kind: "SecretProviderClass.secrets-store.csi.x-k8s.io", makes: secrets, namedAt: []string{"spec.secretObjects.secretName"}},
	{kind: "InfisicalSecret.secrets.infisical.com", makes: secrets, everywhere: true,
		namedAt: []string{"spec.managedKubeSecretReferences.secretName", "spec.managedSecretReference.secretName"}},
	{kind: "DopplerSecret.secrets.doppler.com", makes: secrets, everywhere: true, namedAt: []string{"spec.managedSecret.name"}},
	{kind: "BitwardenSecret.k8s.bitwarden.com", makes: secrets, namedAt: []string{"spec.secretName"}},

	// Certificates.
	{kind: "Certificate.cert-manager.io", makes: secrets, namedAt: []string{"spec.secretName"}},
	{kind: "Bundle.trust.cert-manager.io", makes: either, everywhere: true, namedLike: itself},
	{kind: "Ingress.networking.k8s.io", makes: secrets, namedAt: []string{"spec.tls.secretName"}},
	{kind: "Gateway.gateway.networking.k8s.io", makes: secrets, namedAt: []string{"spec.listeners.tls.certificateRefs.name"}},
	{kind: "Service", makes: secrets, namedAt: []string{"metadata.annotations.service.beta.openshift.io/serving-cert-secret-name"}},

	// Policies that generate objects.
	{kind: "ClusterPolicy.kyverno.io", makes: anything, everywhere: true, namedAt: []string{"spec.rules.generate.name"}},
	{kind: "Policy.kyverno.io", makes: anything, namedAt: []string{"spec.rules.generate.name"}},

	// Storage and databases.
	{kind: "ObjectBucketClaim.objectbucket.io", makes: either, namedLike: itself},
	{kind: "Cluster.postgresql.cnpg.io", makes: anything, namedLike: []string{"%-app", "%-superuser", "%-ca", "%-server", "%-replication", "%-rw", "%-ro", "%-r", "%-[0-9]*"}},
	{kind: "postgresql.acid.zalan.do", makes: anything, namedLike: []string{"%", "%-*", "*.%.credentials.*"}},
	{kind: "PostgresCluster.postgres-operator.crunchydata.com", makes: anything, namedLike: afterItself},
	{kind: "KafkaUser.kafka.strimzi.io", makes: secrets, namedLike: itself},
	{kind: "Kafka.kafka.strimzi.io", makes: anything, namedLike: afterItself},
	{kind: "RabbitmqCluster.rabbitmq.com", makes: anything, namedLike: afterItself},
	{kind: "Elasticsearch.elasticsearch.k8s.elastic.co", makes: anything, namedLike: []string{"%-es-*"}},
	{kind: "DataVolume.cdi.kubevirt.io", makes: claims, namedLike: itself},

	// Monitoring.
	{kind: "Prometheus.monitoring.coreos.com", makes: services, namedLike: []string{"prometheus-operated"}},
	{kind: "Alertmanager.monitoring.coreos.com", makes: services, namedLike: []string{"alertmanager-operated"}},
	{kind: "Grafana.grafana.integreatly.org", makes: anything, namedLike: afterItself},
	{kind: "OpenTelemetryCollector.opentelemetry.io", makes: anything, namedLike: []string{"%-collector*"}},
}

// inert lists, by group or as Kind.group, the common custom resources from which nothing is made that others name.
var inert = []string{
	"ServiceMonitor.monitoring.coreos.com", "PodMonitor.monitoring.coreos.com", "PrometheusRule.monitoring.coreos.com", "Probe.monitoring.coreos.com",
	"GrafanaDashboard.grafana.integreatly.org", "HTTPRoute.gateway.networking.k8s.io", "GRPCRoute.gateway.networking.k8s.io",
	"TLSRoute.gateway.networking.k8s.io", "TCPRoute.gateway.networking.k8s.io", "UDPRoute.gateway.networking.k8s.io",
	"apiextensions.k8s.io", "apiregistration.k8s.io", "autoscaling.k8s.io", "cilium.io", "externaldns.k8s.io", "gateway.envoyproxy.io", "keda.sh",
	"networking.istio.io", "security.istio.io", "traefik.io",
}

// These hold the beginnings of the annotations and labels that have a Secret or a ConfigMap copied, or filled in.
var (
	copiedBy = []string{"reflector.v1.k8s.emberstack.com/reflection-auto-enabled", "replicator.v1.mittwald.de/replicate-to", "kubed.appscode.com/sync"}
	filledBy = []string{
		"reflector.v1.k8s.emberstack.com/reflects", "replicator.v1.mittwald.de/replicate-from", "secret-generator.v1.mittwald.de/",
		"service.beta.openshift.io/inject-cabundle", "config.openshift.io/inject-trusted-cabundle",
	}
)

// inEveryNamespace lists ConfigMaps.
var inEveryNamespace = []string{"kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert"}
