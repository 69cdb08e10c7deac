package view

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/render/memory"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
	"github.com/preflux/preflux/kube/internal/source"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/remote"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// An Env is what all views of one cluster's plan share.
type Env struct {
	Mode      Mode
	Revisions *Revisions
	Flux      *live.Flux
	// Live is the overlay without any verdict.
	Live    *overlay.Overlay
	Remotes *live.Remotes
	Ledger  *redact.Ledger
	Cycles  *Cycles
	// Draft is set if its builds only serve to trace a cycle. They must not be shared with other builds.
	Draft bool

	// Mapped names the sources that are planned as if they served a folder of the repository.
	Mapped map[string]string
	// Provides lists what comes with the cluster: API groups, or Kind.group.
	Provides  []string
	Fetcher   *remote.Session
	Artifacts *source.Cache
	// Memory is told the size of each render before that is parsed.
	Memory *memory.Share

	// Behind lists owners that have yet to apply the base. They are evaluated whether or not the change reaches them.
	Behind []flux.ID

	// Build renders an owner of any kind as a view has it.
	Build func(context.Context, *View, flux.ID) (*build.Build, error)
}

// A Mode says what is planned. The zero Mode is a pull request.
type Mode struct {
	// Root is the path that a bootstrap is planned on.
	Root string
	// Audit judges every owner at one revision, and Fresh plays a bootstrap through.
	Audit, Fresh bool
	// Resumed plans as if no owner or source were suspended.
	Resumed bool
	// Offline turns fetching off.
	Offline bool
	// CheckImages has registries asked for new container images.
	CheckImages bool
	// WithholdNewSecretUses keeps secrets from the code that the change brings.
	WithholdNewSecretUses bool
}

// Bootstraps reports whether the plan is that of a cluster that does not follow the repository yet.
func (m Mode) Bootstraps() bool { return m.Root != "" }

// Revisions are the two sides of a change.
type Revisions struct {
	*git.Merged
	Repo *git.Repo
	// Changed lists the files that differ between the sides, sorted.
	Changed []string

	// edits keeps the answers of [Revisions.EditsIf], by file.
	edits sync.Map
	since memo.Group[string, []string]
}

// ChangedSince returns the files in which the base differs from a commit that Flux has applied. There are
// none if that is no earlier commit of this repository: it is then another source's, or ahead of this copy.
func (r *Revisions) ChangedSince(ctx context.Context, commit string) ([]string, error) {
	if commit == "" || commit == r.BaseCommit {
		return nil, nil
	}
	return r.since.Do(ctx, commit, func() ([]string, error) {
		if earlier, err := r.Repo.Lacks(ctx, commit, r.BaseCommit); !earlier {
			return nil, err
		}
		applied, err := r.Repo.Tree(ctx, commit)
		if err != nil {
			return nil, err
		}
		return tree.Changed(applied, r.Base), nil
	})
}

// WithoutChange returns the base as both sides.
func (r *Revisions) WithoutChange() *Revisions {
	base := *r.Merged
	base.HeadCommit, base.Head, base.Merge = base.BaseCommit, base.Base, base.Base
	return &Revisions{Merged: &base, Repo: r.Repo}
}

// IfSame returns a path of the repository if either side has that content
// there, and otherwise "": a pinned source serves another revision's files.
func (r *Revisions) IfSame(name, contentID string) string {
	if name == "" || r.Merge.ID(name) != contentID && r.Base.ID(name) != contentID {
		return ""
	}
	return name
}

// ComesWithCluster reports whether Flux, or the operator's list, provides a kind.
func (env *Env) ComesWithCluster(kind schema.GroupKind) bool {
	return flux.ID{GroupKind: kind}.IsFlux() || slices.Contains(env.Provides, kind.Group) || slices.Contains(env.Provides, kind.String())
}

// OnBaseToo reports whether an owner exists without the change: in the cluster, or in Git alone.
func (env *Env) OnBaseToo(o *overlay.Overlay, id flux.ID) bool {
	return !env.Mode.Bootstraps() &&
		(env.Flux.Owners[id] != nil || slices.ContainsFunc(o.Changes(effect.OnLocal(id)), func(e *effect.Effect) bool { return e.Drift }))
}

// ControllerAfter returns a controller's version and flags as some effects leave them.
func (env *Env) ControllerAfter(name string, effects []*effect.Effect) flux.Controller {
	controller := env.Flux.Controllers[name]
	for _, e := range effects {
		switch {
		case e.Action == result.Delete:
		case e.GroupKind == flux.InstanceKind:
			controller = controller.Under(name, e.Live, e.After.Real)
		default:
			controller = flux.ReadController(e.After.Real)
		}
	}
	return controller
}
