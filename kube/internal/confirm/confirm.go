// Package confirm finds out whether Flux has applied a merged change as it was planned.
//
// It only reads, and holds the cluster against a plan that is already masked.
// Its answers are positions in that plan and the reasons of conditions, so it passes on no secret.
package confirm

import (
	"context"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/flux"
)

// A Cluster gets live objects. It returns nil for one that does not exist, and
// an error of class fault.Unverified for one that preflux may not read.
type Cluster interface {
	Get(context.Context, flux.ID) (*unstructured.Unstructured, error)
}

// A Merge is a merged change, with what its plan expects of one cluster.
type Merge struct {
	URL, Branch string
	At          time.Time
	// Includes reports whether a commit is the merged one, or descends from it.
	Includes func(commit string) bool

	Owners  []Owner
	Changes []Change
}

// An Owner is one that the plan expects Flux to reconcile, or to remove.
type Owner struct {
	ID      flux.ID
	Removed bool
}

// A Change is what the plan expects of one object.
type Change struct {
	Owner, ID flux.ID
	Deleted   bool
	// Manifest is set for an object that is created, and Fields for one that changes. A Secret has neither.
	Manifest json.RawMessage
	Fields   []Field
	// Written is set if the object must have been written to, whether or not the plan shows how.
	Written bool
}

// A Field is one changed value, at a JSON pointer. Before and After are empty or null where it is absent.
type Field struct {
	Pointer       string
	Before, After json.RawMessage
}

// A Result says how far Flux has got.
type Result struct {
	// Owners follows the order of [Merge.Owners].
	Owners []Status
	// Changes follows the order of [Merge.Changes]. It is nil unless every owner is [Ready].
	Changes []Match
}

// A checker answers one question about one Merge.
type checker struct {
	Merge
	cluster Cluster
	owners  map[flux.ID]Owner
	// changes are by object, and owned by owner.
	changes  map[flux.ID]Change
	owned    map[flux.ID][]Change
	statuses map[flux.ID]Status
}

// Check reads the cluster, which should give the same answer each time that it is asked for an object.
func Check(ctx context.Context, cluster Cluster, merge Merge) (result Result, err error) {
	c := &checker{
		Merge: merge, cluster: cluster,
		owners: map[flux.ID]Owner{}, changes: map[flux.ID]Change{}, owned: map[flux.ID][]Change{}, statuses: map[flux.ID]Status{},
	}
	for _, owner := range merge.Owners {
		c.owners[owner.ID] = owner
	}
	for _, change := range merge.Changes {
		c.changes[change.ID], c.owned[change.Owner] = change, append(c.owned[change.Owner], change)
	}

	ready := true
	for _, owner := range merge.Owners {
		status, err := c.status(ctx, owner.ID)
		if err != nil {
			return Result{}, err
		}
		result.Owners, ready = append(result.Owners, status), ready && status.State == Ready
	}
	if ready {
		result.Changes, err = c.compareAll(ctx, merge.Changes)
	}
	return result, err
}
