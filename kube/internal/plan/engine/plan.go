package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/go-logr/logr"

	"github.com/preflux/preflux/kube/internal/cluster/guard"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/promotion"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render/memory"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A Request asks for one plan.
type Request struct {
	// Dir is a Git repository, bare or not.
	Dir       string
	Revisions git.Revisions
	Mode      view.Mode
	Targets   []Target
	// Progress, if set, is told the stage under way, from one goroutine at a time.
	Progress func(stage string, done, total int)
	// Done gets each target's plan as soon as that is made, and must not keep its result or ledger, which hold every object.
	Done func(target int, plan ClusterPlan)
}

// A Plan is what leaves the engine. Its strings come from Git and from the kubeconfig, before any secret is read.
type Plan struct {
	Branch, Base, Head string
	// Changed lists the files that differ between the sides.
	Changed []string
	// Notes hold for every cluster.
	Notes []result.Note
}

// A ClusterPlan is one cluster's result, with the ledger that turns it into words.
type ClusterPlan struct {
	// Context is the name of the kubeconfig's context, if that was found.
	Context string
	Result  result.Cluster
	Ledger  *redact.Ledger
	// Running tells which versions the cluster runs.
	Running promotion.Cluster
	// Unapplied is the result of the base alone, if Flux has yet to apply a part of that which bears on the change.
	Unapplied *result.Cluster
	// Marks stand for the states of the owners that the plan rests on.
	Marks []memo.Digest
	// unread lists the changed files that are certain not to be read on the cluster.
	unread []string
}

// Plan merges the revisions, and plans the result on each target. It fails only if Git cannot merge them.
func (e *Engine) Plan(ctx context.Context, request Request) (Plan, error) {
	// client-go logs through the context, and its lines may name an object.
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, logr.Discard()))
	defer cancel()
	request.Mode.Offline = e.settings.Fetch.Offline

	first := e.countPlan() == 1
	go e.workers.Warm()
	progress := newProgress(request.Progress)
	progress.begin("merge")
	// Each cluster is discovered while Git merges.
	merged := sync.OnceValues(func() (*view.Revisions, error) { return e.merge(ctx, request) })
	undiscovered, discovered := context.WithCancel(ctx)
	defer discovered()
	awaitMerge := func() (*view.Revisions, error) {
		defer discovered()
		return merged()
	}
	unread := make([][]string, len(request.Targets))
	var clusters sync.WaitGroup
	for i, target := range request.Targets {
		clusters.Go(func() {
			share := e.memory.Share()
			defer share.Release()
			plan := e.planCluster(ctx, request.Mode, target, awaitMerge, share, progress)
			unread[i] = plan.unread
			request.Done(i, plan)
		})
	}
	revisions, err := merged()
	if err != nil {
		cancel()
	} else if first {
		e.kustomizations.ReadAhead(undiscovered, revisions.Merge)
	}
	if clusters.Wait(); err != nil {
		return Plan{}, err
	}
	notes := e.unreadNotes(ctx, revisions, unread)
	return Plan{Branch: revisions.Branch, Base: revisions.BaseCommit, Head: revisions.HeadCommit, Changed: revisions.Changed, Notes: notes}, nil
}

func (e *Engine) merge(ctx context.Context, request Request) (*view.Revisions, error) {
	repo, err := e.open(ctx, cmp.Or(request.Dir, "."))
	if err != nil {
		return nil, err
	}
	load := repo.Merge
	if request.Mode.Audit || request.Mode.Bootstraps() {
		load = repo.At
	}
	merged, err := load(ctx, request.Revisions)
	if err != nil {
		return nil, err
	}
	if merged.URL == "" && !request.Mode.Bootstraps() {
		return nil, errors.New("the repository has no remote named origin: give the address that Flux knows it by with --repo-url")
	}
	return &view.Revisions{Merged: merged, Repo: repo, Changed: tree.Changed(merged.Base, merged.Merge)}, nil
}

func (e *Engine) planCluster(ctx context.Context, mode view.Mode, target Target, merged func() (*view.Revisions, error), share *memory.Share, progress *progress) ClusterPlan {
	plan := ClusterPlan{Ledger: redact.NewLedger()}
	env := &view.Env{Mode: mode, Ledger: plan.Ledger, Mapped: map[string]string{}, Provides: target.Provides, Artifacts: e.artifacts, Memory: share}
	maps.Copy(env.Mapped, target.Sources)
	connection, err := e.Connect(target)
	if err == nil {
		plan.Context = connection.Name
		env.Flux, err = connection.Discover(ctx)
	}
	if err != nil {
		plan.Marks = []memo.Digest{unreachable}
	}
	if connection != nil && fault.Retryable(err) {
		if revisions, err := merged(); err == nil && !mode.Audit && !mode.Bootstraps() && e.missesCluster(ctx, connection.LastKnown(), target, revisions) {
			return plan
		}
	}
	if err == nil && e.settings.RequireGuard {
		err = guard.Require(ctx, env.Flux.Local)
	}
	if err == nil {
		env.Revisions, err = merged()
	}
	if err == nil {
		progress.begin("discover")
		plan.Running = promotion.Cluster{Flux: connection.LastKnown(), Revisions: env.Revisions}
		env.Live = overlay.New(env.Flux.Owners, nil, nil)
		env.Ledger.AddServed(env.Flux.Local.Catalog.Kinds())
		env.Fetcher = e.fetcher.Session(env.Flux.Hosts())
		defer env.Fetcher.Close()
		env.Remotes = &live.Remotes{Concurrency: target.Concurrency, Ledger: env.Ledger}
		defer env.Remotes.Close()
		err = fault.RecoverPanic(func() (err error) {
			var made prediction
			made, plan.Marks, err = e.predictFromCluster(ctx, env, progress)
			plan.Result, plan.Unapplied, plan.unread = made.Cluster, made.unapplied, made.unread
			return err
		})
	}
	if err != nil || len(plan.Result.Unchecked) > 0 {
		plan.Result.Err = errorOf(cmp.Or(context.Cause(ctx), err))
	}
	plan.Result.Inputs = plan.Ledger.Inputs()
	return plan
}

// errorOf returns an error, which may be nil, as a result holds it.
func errorOf(err error) result.Error {
	if err == nil {
		return result.Error{}
	}
	return result.Error{Message: redact.Foreign(err.Error()), Temporary: fault.Retryable(err)}
}
