// Package effect holds what an owner does to each of its objects, and its verdict as a whole.
package effect

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/cluster/takeover"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A Key names an object on a cluster.
type Key struct {
	// Host is empty for the cluster that Flux runs in.
	Host string
	flux.ID
}

// A Status says how far an object was judged.
type Status int

// The statuses.
const (
	// Accepted means that the effect's action is what happens.
	Accepted Status = iota
	// Refused means that the owner fails on the object.
	Refused
	// Unjudged means that preflux cannot tell what happens.
	Unjudged
	// Skipped means that the owner declares the object without applying it.
	Skipped
)

// An Effect is what one owner does to one object, which may be nothing. It holds secrets.
type Effect struct {
	Key
	Owner    flux.ID
	Resource cluster.Resource
	// Manifest is nil for a deletion, and Base is the manifest on the base, if it was needed.
	Manifest, Base *build.Manifest
	// Former is the manifest on the base of the owner that the object moves from.
	Former *build.Manifest
	// DeletedBy is the owner that deletes an object which this one makes again.
	DeletedBy flux.ID
	// At is when it takes place. It is held back if that step, which may be another owner's, is not reached.
	At order.Step

	Status   Status
	Action   result.Action
	Drift    bool
	Verified result.Verification
	Fields   []diff.Field
	// Live is the object in the cluster, if there is one and it was read.
	Live *unstructured.Unstructured
	// After is the object afterwards, and Digest stands for it. They are set if it changes and stays.
	After  mask.Object
	Digest memo.Digest
	Secret result.SecretState

	// NotRestored is set if the owner would not make the object again, were it deleted.
	NotRestored bool
	// RefusedField is the field that the server's refusal names first. It may hold a secret key.
	RefusedField string
	// RefusedIfDeleted is set for a skipped object that the owner would fail to make again.
	RefusedIfDeleted *result.Note
	// Incidental is set if the owner makes the object without owning it, as Helm does with a hook.
	Incidental bool
	// BaseCreates is set for an owner that is not in the cluster yet, and that the base would create from Base.
	BaseCreates bool
	// Narrows is set if a CRD may now refuse or alter objects that were fine.
	Narrows bool
}

// Become sets the object as it is afterwards.
func (e *Effect) Become(after mask.Object) {
	e.After = after
	e.Digest = memo.DigestOf(dryrun.Content(after.Real), dryrun.Content(after.StandIn), e.MadeUp())
}

// Delete makes e the deletion of a live object.
func (e *Effect) Delete(live *unstructured.Unstructured) {
	if e.Action, e.Live = result.Delete, live; e.GroupKind == flux.SecretKind {
		e.Secret = result.SecretDeleted
	}
}

// DeleteAt makes e a deletion of its live object at an earlier step, after which its owner fails.
func (e *Effect) DeleteAt(step order.Step) {
	e.Delete(e.Live)
	e.At, e.After, e.Fields = step, mask.Object{}, nil
}

// Declares reports whether the owner wants the object to exist.
func (e *Effect) Declares() bool { return e.Manifest != nil && !e.Incidental }

// Changes reports whether others will find the object different.
func (e *Effect) Changes() bool { return e.After.Real != nil || e.Action == result.Delete }

// Deletes reports whether the live object goes, for good or to be made again.
func (e *Effect) Deletes() bool { return e.Action == result.Delete || e.Action == result.Recreate }

// Alters reports whether the object comes or goes, or one of the fields that matter changes.
func (e *Effect) Alters(matters func(diff.Path) bool) bool {
	return e.Action != result.Update && e.Action != result.Adopt ||
		slices.ContainsFunc(e.Fields, func(field diff.Field) bool { return matters(field.Path) })
}

// InSpec is for [Effect.Alters]: the spec matters, but for these fields.
func InSpec(but ...string) func(diff.Path) bool {
	return func(path diff.Path) bool {
		return path.Under("spec") && (len(path) == 1 || !slices.Contains(but, path[1].Key))
	}
}

// BearsOnBuild is for [Effect.Alters]: the fields of an owner matter that have a bearing on what it applies.
var BearsOnBuild = InSpec("interval", "retryInterval", "timeout", "wait", "healthChecks")

// Undecrypted reports whether the object's secret parts are made up, because preflux lacks a key.
func (e *Effect) Undecrypted() bool { return e.Manifest != nil && e.Manifest.Undecrypted }

// MadeUp reports whether some of the object's values are made up, for whichever reason.
func (e *Effect) MadeUp() bool { return e.Manifest != nil && e.Manifest.Any() }

// FormerOwner returns the owner that the live object's labels name, if that is another.
func (e *Effect) FormerOwner() flux.ID {
	if e.Live == nil || !e.Declares() {
		return flux.ID{}
	}
	if former := flux.OwnerIn(e.Live.GetLabels()); former != e.Owner {
		return former
	}
	return flux.ID{}
}

// Forms returns what is rendered of the object. base is its manifest on the base, or nil.
func (e *Effect) Forms(base *build.Manifest) (forms []mask.Object) {
	for _, m := range []*build.Manifest{base, e.Manifest, e.Former} {
		if m != nil {
			forms = append(forms, m.Object)
		}
	}
	return forms
}

// Lens returns the lens through which the object's paths and values are shown. base is as for [Effect.Forms].
func (e *Effect) Lens(base *build.Manifest) redact.Lens {
	live := e.Live
	managersOf := sync.OnceValue(func() func(string) []string { return takeover.ManagersOf(live) })
	return redact.NewLens(e.ID, e.Forms(base)...).Over(live, func(path diff.Path) bool {
		return slices.ContainsFunc(managersOf()(path.Pointer()), flux.IsController)
	})
}

// Names returns the objects of effects.
func Names(effects []*Effect) []redact.Text {
	return redact.Each(effects, func(e *Effect) redact.Text { return redact.Object(e.ID) })
}

// LayOver returns live objects as effects leave them.
func LayOver(live []*unstructured.Unstructured, effects []*Effect) []*unstructured.Unstructured {
	if len(effects) == 0 {
		return slices.Clone(live)
	}
	last := make(map[flux.ID]int, len(effects))
	for i, e := range effects {
		last[e.ID] = i
	}
	objects := slices.DeleteFunc(slices.Clone(live), func(u *unstructured.Unstructured) bool {
		_, changed := last[flux.IDOf(u)]
		return changed
	})
	for i, e := range effects {
		if last[e.ID] == i && e.Action != result.Delete {
			objects = append(objects, e.After.Real)
		}
	}
	return objects
}
