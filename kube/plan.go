package kube

import (
	"encoding/json"
	"path"
	"time"
)

// A Plan is what Flux will do once a change is merged. It holds no secret and
// nothing made from one. Its lists are sorted, so equal inputs give equal plans.
type Plan struct {
	// Branch is the branch that is merged into.
	Branch string
	// Base and Head are commit ids. Head is empty for a working tree.
	Base, Head string
	// Audit is set when a whole revision was judged, not a change.
	Audit bool
	// Clusters follows the order of [Request.Clusters].
	Clusters []ClusterPlan
	// Inputs are the files, and the folders (ending in a slash), that the plan
	// rests on. A commit that touches none of them leaves it as it is.
	Inputs []string
	// Took is the time that planning took.
	Took time.Duration
}

// A ClusterPlan is one cluster's part of a [Plan].
type ClusterPlan struct {
	Name string
	// Optional repeats [Cluster.Optional].
	Optional bool
	// Err names the fault, and its fix, that kept the plan from being
	// finished. The other fields then hold what was checked.
	Err string
	// Temporary is set if planning again may give another result with no change
	// to Git: Err, or a refusal among the facts, came from an outage.
	Temporary bool
	// Unchecked lists the owners that were reached and, because of Err, not judged.
	Unchecked []string
	// UncheckedErrs has the error that stopped each of them.
	UncheckedErrs map[string]string

	// Owners are the Kustomizations, HelmReleases, ResourceSets and FluxInstances that the change reaches.
	Owners  []Owner
	Changes []Change
	// Held are the changes that wait for a failed or blocked owner.
	Held []Change
	// Unchanged counts the other objects of the owners.
	Unchanged int
	Secrets   []Secret
	Facts     []Fact
	// Versions are the charts, images and source refs that arrive, move or go.
	Versions []Version
	// Runs tell how the charts and images that other clusters get do on this one, as far as that is known.
	Runs []Run
	// Images counts the container images that the change brings in, if registries were to be asked for them.
	Images ImageCount
	// Unversioned names the controllers of its owners whose version was not found. They were taken for those of [AssumedFlux].
	Unversioned []string
	// Stages is the order in which owners come up. Only [Request.Fresh] fills it.
	Stages [][]string
	// Unapplied counts the changes that are merged and that Flux has yet to apply. The plan takes them as done.
	Unapplied int
	// Marks stand for the states of Flux's objects that the plan rests on.
	Marks []Mark
}

// An ImageCount says of how many new images a registry told whether they exist.
type ImageCount struct{ New, Answered int }

// An Owner is a Kustomization or a HelmRelease.
type Owner struct {
	// ID has the form Kind/namespace/name.
	ID      string
	Outcome Outcome
	// Release says what Helm does, as in "upgrade to podinfo 6.1.0". It is
	// empty for a Kustomization, and for a release that Helm leaves alone.
	Release string
	// Hooks are the Helm hooks that would run, in order, as in "pre-upgrade Job/web/migrate".
	Hooks []string
}

// Outcome is how an owner's next reconciliation ends.
type Outcome string

// The outcomes. Only the owner that has a fault is Failed; those that wait on it are Blocked.
const (
	Applied    Outcome = "applied"
	Failed     Outcome = "failed"
	Blocked    Outcome = "blocked"
	Suspended  Outcome = "suspended"
	Removed    Outcome = "removed"
	Unverified Outcome = "unverified"
)

// An Object names a Kubernetes object. The parts that come from a secret read ***.
type Object struct {
	APIVersion, Kind, Namespace, Name string
}

// String returns Kind/namespace/name, without the namespace if there is none.
func (o Object) String() string {
	if o.Namespace == "" {
		return path.Join(o.Kind, o.Name)
	}
	return o.Kind + "/" + o.Namespace + "/" + o.Name
}

// A Change is what happens to one object.
type Change struct {
	Owner  string
	Object Object
	Action Action
	// Drift is set where the base and the merge agree, and only the cluster differs.
	Drift bool
	// Verified is "server", "schema" or "none".
	Verified string
	// Restarts is set for a workload whose running Pods are replaced.
	Restarts bool
	// Fields are those that an update or a recreation changes. A Secret has none.
	Fields []Field
	// Manifest is a created object's JSON, less its identity. A Secret has none.
	Manifest json.RawMessage
	// Edits say how a created object's manifest differs from the base's, or from that of the generated object that it replaces.
	Edits []Field
	// Remote names the kubeconfig's Secret, as namespace/name, for an object of another cluster than Flux's own.
	Remote string
	// Summary sums up a CustomResourceDefinition's versions and fields, a line each.
	Summary []string
	// File and Line locate the manifest in the repository, where it has one.
	File string
	Line int
}

// Action is the kind of a [Change].
type Action string

// The actions. Recreate deletes the object and makes it again; Adopt changes only its owner.
const (
	Create   Action = "create"
	Update   Action = "update"
	Recreate Action = "recreate"
	Delete   Action = "delete"
	Adopt    Action = "adopt"
)

// A Field is one changed value. Before and After are JSON, and nil where the field is absent.
type Field struct {
	// Path is a JSON pointer.
	Path          string
	Before, After json.RawMessage
	// Volatile marks a value that a chart makes anew on every render. It reads ***.
	Volatile bool
	// Name is Path as people write it, as in "spec.containers[app].image". It
	// is empty unless the path goes through a list item that has a name.
	Name string
}

// A Version tells how one object moves from one version of something to another.
type Version struct {
	Kind VersionKind
	// Name is a chart's name, an image's repository or a source's address.
	Name string
	// Before is empty for what arrives, and After for what goes. An image's
	// version is its tag, its digest, or both, as in "1.0@sha256:…".
	Before, After string
	// Major is set if the major version changes.
	Major bool
	// Object is the HelmRelease, the workload or the source.
	Object Object
	// Drift repeats [Change.Drift], and Held is set if the change is one of [ClusterPlan.Held].
	Drift, Held bool
}

// VersionKind says what a [Version] is the version of.
type VersionKind string

// The kinds of versions.
const (
	ChartVersion  VersionKind = "chart"
	SourceVersion VersionKind = "source"
	ImageVersion  VersionKind = "image"
)

// A Secret is all that a plan says about a Kubernetes Secret.
type Secret struct {
	Namespace, Name string
	// ExitCode is 0 if nothing changes, 1 if something does, and 2 if that
	// cannot be told or the Secret would not be applied as meant.
	ExitCode int
	// Reason comes from a fixed list.
	Reason string
}
