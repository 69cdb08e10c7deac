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
	// Unchecked lists the owners that were reached and, because of Err, not judged.
	Unchecked []string

	// Owners are the Kustomizations and HelmReleases that the change reaches.
	Owners  []Owner
	Changes []Change
	// Held are the changes that wait for a failed or blocked owner.
	Held []Change
	// Unchanged counts the other objects of the owners.
	Unchanged int
	Secrets   []Secret
	Facts     []Fact
	// Stages is the order in which owners come up. Only [Request.Fresh] fills it.
	Stages [][]string
}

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
	// Fields are those that an update or a recreation changes. A Secret has none.
	Fields []Field
	// Manifest is a created object's JSON, less its identity. A Secret has none.
	Manifest json.RawMessage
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
}

// A Secret is all that a plan says about a Kubernetes Secret.
type Secret struct {
	Namespace, Name string
	// ExitCode is 0 if nothing changes, 1 if something does, and 2 if that
	// cannot be told or the Secret would not be applied as meant.
	ExitCode int
	// Reason comes from a fixed list.
	Reason string
}
