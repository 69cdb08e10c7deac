package kube

import (
	"crypto/sha256"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// A key names an object on a site.
type key struct {
	host string
	flux.ID
}

// A digest stands for content.
type digest [sha256.Size]byte

// digestOf hashes plain data.
func digestOf(values ...any) (sum digest) {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values) // Plain data always encodes.
	hash.Sum(sum[:0])
	return sum
}

// The values of [Change.Verified].
const (
	byServer    = "server"
	bySchema    = "schema"
	notVerified = "none"
)

// An effect is what one owner does to one object, which may be nothing. It holds secrets.
type effect struct {
	key
	owner    flux.ID
	resource cluster.Resource
	// manifest is nil for a deletion, and base is the manifest on the base, once it was needed.
	manifest, base *manifest
	// former is the manifest on the base of the owner that the object moves from.
	former *manifest
	// stage orders the effects of an owner: one that fails stops its own stage and all later ones.
	stage int

	// action is empty if nothing changes.
	action   Action
	drift    bool
	verified string
	fields   []diff.Field
	// result is the object afterwards, and digest stands for it. They are set if it changes and stays.
	result mask.Object
	digest digest
	// deleted is the live object that goes.
	deleted *unstructured.Unstructured

	// formerOwner is the owner that the live object's labels name, if that is another.
	formerOwner flux.ID
	// refused is set if the owner fails on it, and unjudged if preflux cannot tell what happens.
	refused, unjudged bool
	// unread is set if preflux may not read the live object.
	unread bool
	// skipped is set if the owner declares the object without applying it.
	skipped bool
	// unattended is set if the owner would not make the object again, were it deleted.
	unattended bool
	// blind is set if result was made without a key, so that its secret parts are made up.
	blind bool
	// certain is set if it happens even when the owner then fails.
	certain bool
	// incidental is set if Helm makes the object without owning it.
	incidental bool
	// narrows is set if a CRD may now refuse or alter objects that were fine, and summary says how it changes.
	narrows bool
	summary []string
	// secret is set for a Secret that the plan lists.
	secret *secretState
}

// become sets the object as it is afterwards.
func (e *effect) become(result mask.Object) {
	e.result = result
	e.digest = digestOf(dryrun.Content(result.Real), dryrun.Content(result.Twin), e.blind)
}

// deleting returns e as the deletion of a live object.
func (e effect) deleting(live *unstructured.Unstructured) effect {
	if e.action, e.deleted = Delete, live; e.GroupKind == flux.SecretKind {
		e.secret = secretDeleted
	}
	return e
}

// declares reports whether the owner wants the object to exist.
func (e *effect) declares() bool { return e.manifest != nil && !e.incidental }

// changes reports whether others will find the object different.
func (e *effect) changes() bool { return e.result.Real != nil || e.action == Delete }

// A verdict is the result of evaluating one owner.
type verdict struct {
	owner *flux.Owner
	// outcome is the owner's own; what it waits for is judged later.
	outcome Outcome
	site    *site
	effects []*effect
	facts   []Fact
	// failures stands for the cause of each fact that fails the owner, by the fact's index.
	failures map[int]digest
	// failedAt is the stage at which a failed owner stops.
	failedAt int
	release  string
	hooks    []string
	// unrendered is set if it may supply kinds, namespaces or classes that are not among its effects.
	unrendered bool
	// inherits is set if it has effects from an earlier evaluation.
	inherits bool
	// staysFailed is set for a release that does not retry its install.
	staysFailed bool

	// seen holds what it found under each key that it looked up in the world.
	seen map[key]digest
	// used holds the effects of owners that its own rest on.
	used []*effect
	// merge is its build, and base returns that on the base. Either may be nil.
	merge *build
	base  func() *build
}

// inherit deals with an owner that stops itself, by failing on its own effects
// or by suspending itself. Those effects happen first, and without them it
// would flip between two results.
func (v *verdict) inherit(earlier *verdict, w *world) {
	if earlier == nil || v.outcome == Removed || v.outcome != Failed && v.merge != nil {
		return
	}
	selfMade := true
	for k, was := range earlier.seen {
		selfMade = selfMade && (w.fingerprint(k) == was || !slices.ContainsFunc(w.changes[k], func(e *effect) bool { return e.owner != v.owner.ID }))
	}
	if selfMade && earlier.outcome == Failed && !earlier.inherits { // Its effects are held, so it never meets them.
		seen := v.seen
		*v = *earlier
		v.seen = seen
		return
	}
	for _, old := range earlier.effects {
		if old.changes() && (selfMade || earlier.inherits && old.certain) {
			kept := *old
			kept.certain, v.inherits = true, true
			v.effects = append(slices.DeleteFunc(v.effects, func(e *effect) bool { return e.key == old.key }), &kept)
		}
	}
	if v.inherits && v.merge == nil {
		v.merge = earlier.merge
	}
}
