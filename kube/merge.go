package kube

import "time"

// A Merge asks what has become of a merged change on one cluster.
type Merge struct {
	Cluster Cluster
	// Plan is the change's last plan there. Only its Owners and Changes are read.
	Plan ClusterPlan
	// URL and Branch say where the change was merged, and At when.
	URL, Branch string
	At          time.Time
	// Includes reports whether a commit is the merged one, or descends from it.
	Includes func(commit string) bool
}

// A Confirmation is how far Flux has got with a [Merge]. It holds nothing
// but the plan's own names, and the reasons of conditions.
type Confirmation struct {
	// Failed are the owners that are not ready with the change, and Pending those that have yet to deal with it.
	Failed, Pending []OwnerStatus
	// Differing names what is not as planned, and Uncompared counts the changes that
	// preflux cannot see. They are set only once no owner is failed or pending.
	Differing  []Object
	Uncompared int
}

// An OwnerStatus names an owner, and the reason of its Ready condition if it is not ready.
type OwnerStatus struct{ ID, Reason string }
