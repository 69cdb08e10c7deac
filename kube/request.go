package kube

import (
	"time"

	"github.com/preflux/preflux/kube/internal/flux"
)

// Settings are the operator's choices that hold for every plan. The zero value is ready for use.
type Settings struct {
	Limits Limits
	// Workers is the number of render processes. Zero means one per CPU, up to four.
	Workers int
	// Watch keeps an index of each cluster's Flux objects between plans. It suits a service.
	Watch bool
	// FromWatchCache lists Flux's objects from the API server's watch cache, where a watch gets them too.
	// That may trail a write by milliseconds, so it suits a process that has only just started.
	// The objects that a plan renders or compares are read from storage all the same.
	FromWatchCache bool
	// RequireGuard refuses to plan on a cluster where preflux is a service account that the write guard does not hold.
	RequireGuard bool
	// AllowedHosts may be fetched from although their address is loopback or private.
	AllowedHosts []string
	// Offline turns fetching off. What needs a remote chart, base or source is then unverified.
	Offline bool
	// KeyFile holds age identities or a PGP private key, for Kustomizations
	// whose own key preflux cannot get.
	KeyFile string
	// KeyAddresses are the Vault addresses and cloud KMS keys that a SOPS file may name.
	KeyAddresses []string
	// Registries gives hosts a login, for the live sources that Flux fetches with one that preflux cannot have.
	Registries map[string]Registry
	// DockerLogins adds those that Docker has for the user who runs preflux. It suits a command line.
	DockerLogins bool
}

// A Registry is a login: the workload identity of a provider (aws, azure or gcp), or a user and a file with its password.
type Registry struct{ Provider, Username, PasswordFile string }

// A CloudCluster is one of EKS, AKS or GKE, by its provider and the cloud's full name for it. Address, if set, picks one of its endpoints.
type CloudCluster struct{ Provider, Name, Address string }

// Limits bound the work of one plan. A zero field means its default.
type Limits struct {
	// TreeFiles and TreeBytes bound a source's tree: 200,000 files and 1 GiB.
	TreeFiles int
	TreeBytes int64
	// BuildObjects, BuildTime and BuildMemory bound one render: 20,000 objects, 2 minutes and 2 GiB.
	BuildObjects int
	BuildTime    time.Duration
	BuildMemory  int64
	// Nesting bounds owners within owners, and bases within bases: 32.
	Nesting int
	// PlanTime bounds a whole plan: 10 minutes.
	PlanTime time.Duration
}

// A Cluster says how to reach a cluster, and what preflux cannot learn from it.
type Cluster struct {
	// Name labels the cluster in the plan. If empty, the kubeconfig's context does.
	Name string
	// Kubeconfig and Context are found as kubectl finds them when empty. In a
	// pod, that ends at the pod's own cluster.
	Kubeconfig, Context string
	// Cloud, if set, takes their place. It is reached with this process's workload identity.
	Cloud CloudCluster
	// Optional makes a fault in reaching this cluster a warning.
	Optional bool
	// Concurrency bounds the requests in flight, over all plans. Zero means 16.
	Concurrency int
	// Sources maps Kind/namespace/name to a folder of the repository. Those
	// sources are planned as if they served that folder from the base branch.
	Sources map[string]string
	// Provides lists what comes with the cluster: API groups, or Kind.group.
	Provides []string
}

// A Request asks for one plan.
type Request struct {
	// Dir is a Git repository, bare or not. Sources that are pinned to another
	// of its branches or tags are read from it too.
	Dir string
	// Base is the revision that is merged into. Empty means the remote's default branch.
	Base string
	// Head is the revision that is merged. Empty means the working tree.
	Head string
	// Branch is the branch that sources must follow. Empty means the one that Base names.
	Branch string
	// URL is the repository's address. Empty means that of the remote origin.
	URL string
	// Root plans as if Flux were bootstrapped on this path at the head.
	Root     string
	Clusters []Cluster

	// Audit judges every owner at Head, and ignores Base but for its branch.
	Audit bool
	// Fresh, with Audit and Root, plays a bootstrap through and lists its stages.
	Fresh bool
	// ShowLiveValues shows strings that only the cluster holds.
	ShowLiveValues bool
	// CheckImages asks registries for the container images that the change brings in.
	CheckImages bool
	// WithholdNewSecretUses plans the change's new uses of a secret with stand-ins, and reports each.
	WithholdNewSecretUses bool
	// Progress, if set, is told the stage under way: "merge", "discover" or
	// "check". It is called from one goroutine at a time.
	Progress func(stage string, done, total int)
}

// AssumedFlux names the release of Flux that is planned for where a controller's version is not found.
func AssumedFlux() string { return flux.Assumed() }
