package kube

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/confirm"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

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

// Confirm reads a cluster once, and reports how far Flux has got with a merge.
func (p *Planner) Confirm(ctx context.Context, merge Merge) (Confirmation, error) {
	ctx = logr.NewContext(ctx, logr.Discard()) // client-go logs through the context, and its lines may name an object.
	connection, err := p.engine.Connect(merge.Cluster.target())
	if err != nil {
		return Confirmation{}, err
	}
	catalog, err := connection.Client.Catalog(ctx)
	if err != nil {
		return Confirmation{}, fmt.Errorf("the cluster cannot be reached: %w", err)
	}
	expected, objects, hidden := merge.expected()
	result, err := confirm.Check(ctx, &live.Cluster{Client: connection.Client, Catalog: catalog}, expected)
	if err != nil {
		return Confirmation{}, fmt.Errorf("the cluster cannot be read: %w", cluster.Nameless(err))
	}

	var found Confirmation
	for i, owner := range result.Owners {
		status := OwnerStatus{expected.Owners[i].ID.String(), string(owner.Reason)}
		switch owner.State {
		case confirm.Failed:
			found.Failed = append(found.Failed, status)
		case confirm.Pending:
			found.Pending = append(found.Pending, status)
		}
	}
	if len(found.Failed)+len(found.Pending) > 0 {
		return found, nil
	}
	found.Uncompared = hidden
	for i, match := range result.Changes {
		switch match {
		case confirm.Differs:
			found.Differing = append(found.Differing, objects[i])
		case confirm.Unseen:
			found.Uncompared++
		}
	}
	return found, nil
}

// expected returns what can be looked for, and the object of each change in it.
// Hidden counts the changes of which the plan masks the object or the owner.
// Drift is left out: whatever caused it may do so again.
func (m Merge) expected() (expected confirm.Merge, objects []Object, hidden int) {
	expected = confirm.Merge{URL: m.URL, Branch: m.Branch, At: m.At, Includes: m.Includes}
	for _, owner := range m.Plan.Owners {
		if id, known := parseOwner(owner.ID); known && owner.Outcome != Suspended {
			expected.Owners = append(expected.Owners, confirm.Owner{ID: id, Removed: owner.Outcome == Removed})
		}
	}
	for _, change := range m.Plan.Changes {
		if change.Drift {
			continue
		}
		object := change.Object
		owner, known := parseOwner(change.Owner)
		if !known || strings.Contains(object.APIVersion+object.String(), mask.Hidden) {
			hidden++
			continue
		}
		kind := schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).GroupKind()
		want := confirm.Change{
			Owner: owner, ID: flux.NewID(kind, object.Namespace, object.Name),
			Deleted: change.Action == Delete, Manifest: change.Manifest,
			Written: (change.Action == Update || change.Action == Recreate) && change.Verified != "none",
		}
		for _, field := range change.Fields {
			want.Fields = append(want.Fields, confirm.Field{Pointer: field.Path, Before: field.Before, After: field.After})
		}
		expected.Changes, objects = append(expected.Changes, want), append(objects, object)
	}
	return expected, objects, hidden
}

// parseOwner reads an [Owner.ID], unless a part of it is masked.
func parseOwner(id string) (flux.ID, bool) {
	for _, kind := range flux.OwnerKinds {
		if rest, ok := strings.CutPrefix(id, kind.Kind+"/"); ok {
			namespace, name, _ := strings.Cut(rest, "/")
			return flux.NewID(kind.GroupKind, namespace, name), !strings.Contains(id, mask.Hidden)
		}
	}
	return flux.ID{}, false
}
