// Package apply turns an owner's manifests into effects and notes, by dry runs.
// It knows no kind of owner: what sets them apart comes in as [Traits] and a [Method].
package apply

import (
	"context"
	"sync"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/policy"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/rights"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Shared is what the appliers of one cluster's plan share.
type Shared struct {
	Lists   *live.Lists
	schemas memo.Group[schemaKey, *crd.Schema]
	// roles holds the rules of the accounts that preflux may not impersonate.
	roles rights.Cache
	// served holds the schemas of the kinds that preflux may not dry-run.
	served memo.Group[servedKey, *crd.Schema]
	// bindings holds each cluster's admission policies, by its host.
	bindings memo.Group[string, []policy.Binding]
	// ruled holds whether a webhook or a policy of the local cluster may see an update of a kind.
	ruled memo.Group[cluster.Resource, bool]
}

// Traits are the ways in which a controller treats all objects of an owner.
type Traits struct {
	// RevertsHandEdits is set if it takes over the fields that kubectl has set, and so removes those that Git lacks.
	RevertsHandEdits bool
	// AppliesInOrder is set if it applies one object after the other. Otherwise it first dry-runs a whole stage.
	AppliesInOrder bool
	// Prunes is set if removing a manifest deletes its object, unless that has a marker.
	Prunes bool
	// ForgetsFailedPrunes is set if a deletion that is refused is never tried again.
	ForgetsFailedPrunes bool
	// ListsAllSecrets is set if any of its Secrets may change, whichever files do.
	ListsAllSecrets bool
	// WhyEncrypted says how to have ciphertext decrypted.
	WhyEncrypted redact.Text
}

// An Applier fills in one owner's verdict, on one side of the change.
type Applier struct {
	View    *view.View
	Verdict *effect.Verdict
	Traits  Traits
	// SetOff is set if it is the change that has the owner apply, so that nothing is mere drift.
	SetOff bool
	// OwnFailures are failures of the base that Flux does not meet. They are limits of preflux's, and fail nothing.
	OwnFailures []effect.Failure
	// BeginBase starts the owner's build on the base before it is needed. The caller must wait for it.
	BeginBase func(context.Context) (wait func())

	shared *Shared
	// own holds the CRDs and Namespaces that the owner's earlier stages apply.
	own map[effect.Topic]*effect.Effect
	// step is the one that the owner has come to.
	step order.Step
	// mu guards the verdict while objects are judged in parallel.
	mu sync.Mutex
}

// New returns an applier for the reader of a view.
func New(shared *Shared, v *view.View, verdict *effect.Verdict) *Applier {
	return &Applier{View: v, Verdict: verdict, shared: shared, own: map[effect.Topic]*effect.Effect{}, step: order.Step{Owner: v.Reader, Stage: order.Build}}
}

// Owner returns the owner whose objects are applied.
func (a *Applier) Owner() flux.ID { return a.Verdict.Owner.ID }

// Cluster returns the cluster that they are applied to.
func (a *Applier) Cluster() *live.Cluster { return a.Verdict.Identity.Cluster }

// Connect has the objects applied where, and as whom, a spec says on one side. kubeConfig may be nil, and account empty.
func (a *Applier) Connect(ctx context.Context, side *view.View, kubeConfig *meta.KubeConfigReference, account string) error {
	identity, err := side.Identity(ctx, a.Owner(), kubeConfig, account)
	if err == nil {
		a.Verdict.Identity = identity
	}
	return err
}

// Commit adds effects to the verdict, and lets later stages see their definitions.
func (a *Applier) Commit(effects ...*effect.Effect) {
	for _, e := range effects {
		switch refused := e.Status == effect.Refused; {
		case refused && (e.IsOwner() || e.Group == flux.SourceGroup):
			a.Verdict.Unrendered = true // What would have come of it is not known.
		case e.After.Real == nil && !refused:
		case e.GroupKind == flux.CRDKind:
			a.own[effect.DefinitionOf(e.Host, flux.DefinedKind(e.Manifest.Real))] = e
		case e.GroupKind == flux.NamespaceKind:
			a.own[effect.On(e.Key)] = e
		}
	}
	a.Verdict.Effects = append(a.Verdict.Effects, effects...)
}

// AwaitOwners has a stage wait until the owners among the committed objects are ready.
func (a *Applier) AwaitOwners(stage int) {
	for _, e := range a.Verdict.Effects {
		if e.IsOwner() && e.Declares() {
			a.Verdict.Waits = append(a.Verdict.Waits, order.Wait{Stage: stage, For: order.Step{Owner: e.ID, Stage: order.Ready}, Bond: order.Must})
		}
	}
}

// Fail marks the owner as failing at a stage.
func (a *Applier) Fail(stage int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.Verdict.Fail(stage)
}

// Race records that the owner may outrun something.
func (a *Applier) Race(race effect.Race) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.Verdict.Races = append(a.Verdict.Races, race)
}

// Note records a note about the owner or, if about is not nil, about the object of an effect.
func (a *Applier) Note(note result.Note, about *effect.Effect) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.Verdict.Add(note, about)
}

// NoteOnSpec records a note about a field of the owner's own manifest.
func (a *Applier) NoteOnSpec(note result.Note, field diff.Path) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.Verdict.Notes = append(a.Verdict.Notes, effect.Note{Note: a.Verdict.Complete(note, nil), SpecField: field.Pointer()})
}

// base returns the owner's build on the base, or nil. An error in making it ends the evaluation afterwards.
func (a *Applier) base(ctx context.Context) *build.Build {
	built, _ := a.Verdict.Base(ctx)
	return built
}

// baseOf returns the manifest of an effect's object on the base, or nil, and keeps it in the effect.
func (a *Applier) baseOf(ctx context.Context, e *effect.Effect) *build.Manifest {
	if e.Base == nil {
		e.Base = a.base(ctx).Find(e.ID)
	}
	return e.Base
}
