package confirm

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source"
)

// A State is how far one owner has got with the change.
type State int

// The states.
const (
	Pending State = iota
	Failed
	Ready
)

// A Status is an owner's State, and why it is not ready.
type Status struct {
	State  State
	Reason Reason
}

// A Reason is that of a condition: one word that a controller has chosen. It may be empty.
type Reason string

var reasonPattern = regexp.MustCompile(`^[A-Z][A-Za-z]{0,63}$`)

// waitingReasons are those of an owner that is not ready, and has not failed either.
var waitingReasons = []string{meta.DependencyNotReadyReason, meta.ProgressingReason, meta.ProgressingWithRetryReason, meta.HealthCheckCanceledReason}

// fetchTime is how long after the merge an owner may lack its artifact, since a new source must be fetched first.
const fetchTime = 5 * time.Minute

// reconcileTime is how long one reconciliation is taken to last, with its health checks.
const reconcileTime = 5 * time.Minute

// ownerStatus holds what the kinds of owner report. Only a Kustomization's revisions name a commit.
type ownerStatus struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	Conditions         []metav1.Condition `json:"conditions"`
	Applied            string             `json:"lastAppliedRevision"`
	AppliedOrigin      string             `json:"lastAppliedOriginRevision"`
	Attempted          string             `json:"lastAttemptedRevision"`
}

// A liveOwner is an owner as the cluster has it.
type liveOwner struct {
	*flux.Owner
	ownerStatus
	// ready is the Ready condition of its present spec, or the zero Condition.
	ready metav1.Condition
	// source is nil if it has none.
	source *unstructured.Unstructured
}

func (c *checker) status(ctx context.Context, id flux.ID) (status Status, err error) {
	if status, known := c.statuses[id]; known {
		return status, nil
	}
	c.statuses[id] = Status{} // The root applies itself, and so finds this.
	status, err = c.findStatus(ctx, id)
	c.statuses[id] = status
	return status, err
}

func (c *checker) findStatus(ctx context.Context, id flux.ID) (Status, error) {
	// The parent is read first, so that its child is seen as it left it.
	own, changed := c.changes[id]
	parentReady := true
	if _, planned := c.owners[own.Owner]; planned && own.Owner != id {
		parent, err := c.status(ctx, own.Owner)
		if err != nil {
			return Status{}, err
		}
		parentReady = parent.State == Ready
	}
	object, err := c.cluster.Get(ctx, id)
	switch {
	case err != nil:
		return Status{}, err
	case c.owners[id].Removed && (object == nil || object.GetDeletionTimestamp() == nil) && parentReady:
		return Status{State: Ready}, nil // If it was left in place, its parent's change differs.
	case object == nil || c.owners[id].Removed:
		return Status{}, nil
	case changed && !parentReady && !c.holds(own, object):
		return Status{}, nil
	}

	owner, err := c.read(ctx, object)
	if err != nil {
		return Status{}, err
	}
	state, err := c.state(ctx, owner, changed && c.holds(own, object))
	status := Status{State: state}
	if owner.Suspended {
		status.Reason = Reason(meta.SuspendedReason)
	} else if owner.ready.Status != metav1.ConditionTrue && reasonPattern.MatchString(owner.ready.Reason) {
		status.Reason = Reason(owner.ready.Reason)
	}
	return status, err
}

func (c *checker) read(ctx context.Context, object *unstructured.Unstructured) (owner liveOwner, err error) {
	owner.Owner = flux.OwnerOf(object)
	if status, ok := object.Object["status"].(map[string]any); ok {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(status, &owner.ownerStatus) // What cannot be read leaves the owner pending.
	}
	if ready := apimeta.FindStatusCondition(owner.Conditions, meta.ReadyCondition); ready != nil &&
		max(ready.ObservedGeneration, owner.ObservedGeneration) >= object.GetGeneration() {
		owner.ready = *ready
	}
	if owner.Source.Name != "" {
		owner.source, err = c.getIfAllowed(ctx, owner.Source)
	}
	return owner, err
}

func (c *checker) getIfAllowed(ctx context.Context, id flux.ID) (*unstructured.Unstructured, error) {
	object, err := c.cluster.Get(ctx, id)
	if fault.Is(err, fault.Unverified) {
		return nil, nil
	}
	return object, err
}

// state judges an owner. NewSpec says that the change edits the owner itself, and that the cluster has that edit.
func (c *checker) state(ctx context.Context, o liveOwner, newSpec bool) (State, error) {
	tellsCommit := o.ID.GroupKind == flux.KustomizationKind && o.source != nil && source.FollowsBranch(o.source, c.URL, c.Branch)
	if tellsCommit && o.Attempted != "" && o.Attempted != o.Applied && c.includes(o.Applied) && c.includes(o.Attempted) {
		return Ready, nil // It was ready with the change, and has gone on to another.
	}
	switch o.ready.Status {
	case metav1.ConditionTrue:
		if tellsCommit && !c.includes(o.Applied) {
			return Pending, nil
		}
		return c.stateIfReady(ctx, o, tellsCommit || newSpec || c.includes(o.AppliedOrigin))
	case metav1.ConditionFalse:
		return c.stateIfNotReady(ctx, o, tellsCommit, newSpec)
	}
	return Pending, nil
}

// stateIfReady tells an owner that is ready with the change from one that is still ready without it.
// Seen says that it has the change, though it may have yet to notice the ConfigMaps and Secrets that came with that.
func (c *checker) stateIfReady(ctx context.Context, o liveOwner, seen bool) (State, error) {
	inputs, err := c.inputsWritten(ctx, o)
	if err != nil {
		return Pending, err
	}
	var reconciled bool
	switch {
	case len(c.possibleInputs(o)) > 0:
		// Which of the changed objects a build reads is not known here, so only the owner's objects can tell.
	case inputs.IsZero():
		reconciled = seen || o.reconciledAfter(c.artifactStored(o))
	case seen:
		// The reconciliation that the change set off may have read the old inputs, and have ended after the new ones came.
		reconciled = o.reconciledAfter(inputs.Add(reconcileTime))
	default:
		reconciled = o.reconciledAfter(inputs)
	}
	if reconciled {
		return Ready, nil
	}
	matches, err := c.compareAll(ctx, c.owned[o.ID])
	if err != nil || slices.Contains(matches, Differs) {
		return Pending, err
	}
	return Ready, nil
}

// stateIfNotReady tells a failure with the change from one before it, and from waiting.
func (c *checker) stateIfNotReady(ctx context.Context, o liveOwner, tellsCommit, newSpec bool) (State, error) {
	switch reason := o.ready.Reason; {
	case slices.Contains(waitingReasons, reason):
		return Pending, nil
	case tellsCommit && c.includes(o.Attempted):
		return Failed, nil
	case (reason == meta.ArtifactFailedReason || reason == "SourceNotReady") && time.Since(c.At) < fetchTime:
		return Pending, nil
	case tellsCommit:
		// It fails before it records an attempt if its path is missing.
		revision, _, _ := unstructured.NestedString(o.source.Object, "status", "artifact", "revision")
		return failedIf(c.includes(revision) && o.reconciledAfter(c.artifactStored(o))), nil
	}
	inputs, err := c.inputsWritten(ctx, o)
	return failedIf(newSpec || o.reconciledAfter(inputs) || o.reconciledAfter(c.artifactStored(o))), err
}

func failedIf(failed bool) State {
	if failed {
		return Failed
	}
	return Pending
}

// reconciledAfter reports whether the owner's readiness was last decided at a time, which is not zero, or later.
func (o liveOwner) reconciledAfter(event time.Time) bool {
	return !event.IsZero() && !o.ready.LastTransitionTime.Time.Before(event)
}

// inputsWritten returns when the last of the ConfigMaps and Secrets that the owner reads
// was written, of those that the plan changes. One that is still to be written counts as written now.
func (c *checker) inputsWritten(ctx context.Context, o liveOwner) (last time.Time, _ error) {
	for _, id := range slices.Concat(o.Inputs, c.possibleInputs(o)) {
		change, changed := c.changes[id]
		if !changed || change.Deleted {
			continue
		}
		object, err := c.getIfAllowed(ctx, id)
		if err != nil {
			return time.Time{}, err
		}
		if !c.holds(change, object) {
			return time.Now(), nil
		}
		if written := lastWritten(object); written.After(last) {
			last = written
		}
	}
	return last, nil
}

// possibleInputs returns the changed objects of other owners that are of the owner's InputKinds.
func (c *checker) possibleInputs(o liveOwner) (ids []flux.ID) {
	for _, change := range c.Changes {
		if change.Owner != o.ID && slices.Contains(o.InputKinds, change.ID.GroupKind) {
			ids = append(ids, change.ID)
		}
	}
	return ids
}

// artifactStored returns when the owner's source got its artifact, or the zero time if that was before the merge.
func (c *checker) artifactStored(o liveOwner) time.Time {
	if o.source == nil {
		return time.Time{}
	}
	text, _, _ := unstructured.NestedString(o.source.Object, "status", "artifact", "lastUpdateTime")
	if stored, err := time.Parse(time.RFC3339, text); err == nil && c.sinceMerge(stored) {
		return stored
	}
	return time.Time{}
}

var commitPattern = regexp.MustCompile(`(?:^|[:/])([0-9a-f]{40})$`)

// includes is [Merge.Includes] for a revision, such as main@sha1:HASH.
func (c *checker) includes(revision string) bool {
	match := commitPattern.FindStringSubmatch(revision)
	return match != nil && c.Includes(match[1])
}
