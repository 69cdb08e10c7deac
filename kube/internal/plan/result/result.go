// Package result holds what one cluster's plan says. It is all that leaves the
// planner, and its leaves are enums, numbers, booleans and [redact.Text] alone.
package result

import "github.com/preflux/preflux/kube/internal/secrecy/redact"

// A Cluster is one cluster's part of a plan. Its lists are in no order.
type Cluster struct {
	// Err is the error that kept the plan from being finished, if that was not an owner's.
	Err Error
	// Unchecked holds the owners that were reached and not judged.
	Unchecked []Unchecked

	Owners  []Owner
	Changes []Change
	// Unchanged counts the other objects of the owners.
	Unchanged int
	Secrets   []Secret
	Notes     []Note
	// OnceResumed holds the notes of the same plan with nothing suspended, if a suspension bears on it.
	OnceResumed []Note
	Images      ImageCount
	// Unversioned names the controllers whose version had to be assumed.
	Unversioned []redact.Text
	// Stages is the order in which the owners of a bootstrap come up.
	Stages [][]redact.Text
	// Inputs are the paths of the repository that the plan rests on.
	Inputs []redact.Text
}

// An ImageCount says of how many new images a registry told whether they exist.
type ImageCount struct{ New, Answered int }

// An Error says why preflux could not check. The zero Error is none.
type Error struct {
	Message redact.Text
	// Temporary is set if trying again may get past it.
	Temporary bool
}

// An Unchecked is an owner that an error kept from being judged.
type Unchecked struct {
	Owner redact.Text
	Err   Error
}

// An Owner is an owner that the change reaches.
type Owner struct {
	ID      redact.Text
	Outcome Outcome
	// Release says what Helm does, and Hooks which hooks it runs.
	Release redact.Text
	Hooks   []redact.Text
	Charts  Charts
	// OptOut lists the rules that it opts out of.
	OptOut OptOut
}

// Charts are the chart that a release has, and the one that it gets. Either is zero where there is none.
type Charts struct{ Before, After Chart }

// A Chart is a Helm chart at a version.
type Chart struct{ Name, Version redact.Text }

// An Outcome is how an owner's next reconciliation ends.
type Outcome int

// The outcomes. Only the owner that has a fault is Failed; those that wait on it are Blocked.
const (
	Applied Outcome = iota
	Failed
	Blocked
	Suspended
	Removed
	Unverified
)

// A Change is what happens to one object.
type Change struct {
	Owner  redact.Text
	Object Object
	Action Action
	// Drift is set where only the cluster differs, and Held where the change waits for a fault to be mended.
	Drift, Held bool
	Verified    Verification
	// Restarts is set for a workload whose running Pods are replaced.
	Restarts bool
	Fields   []Field
	// Before and After are the whole object's JSON, where it exists and may have something notable.
	Before, After redact.Text
	// OptOut lists the rules that the object or its owner opts out of.
	OptOut OptOut
	// Manifest is a created object's JSON.
	Manifest redact.Text
	// Edits say how a created object differs from its forerunner on the base.
	Edits []Field
	// Remote names the kubeconfig through which it is applied, if there is one.
	Remote redact.Text
	// Summary sums up a CRD's versions and fields.
	Summary []redact.Text
	Place   Place
}

// An Action is the kind of a [Change].
type Action int

// The actions. Recreate deletes the object and makes it again; Adopt changes only its owner.
const (
	NoAction Action = iota
	Create
	Update
	Recreate
	Delete
	Adopt
)

// A Verification says who has judged an object.
type Verification int

// The verifications.
const (
	ByNobody Verification = iota
	BySchema
	ByServer
)

// A Field is one changed value. Before and After are JSON, and zero where the field is absent.
type Field struct {
	// Name is zero unless the path goes through a list item that has a name.
	Pointer, Name redact.Text
	Before, After redact.Text
	// Volatile marks a value that a chart makes anew on every render.
	Volatile bool
}
