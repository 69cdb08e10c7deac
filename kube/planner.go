// Package kube predicts what Flux will do to a cluster when a change is merged.
//
// A [Planner] turns a [Request] into a [Plan]. For each cluster it discovers
// Flux's objects, finds the owners that the change reaches, evaluates each of
// them, and repeats that with what they change until nothing more is reached.
// It never writes to a cluster, and no secret leaves it.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/reads"
	"github.com/preflux/preflux/kube/internal/render/sops"
	"github.com/preflux/preflux/kube/internal/source"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/remote"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// keptRenders bounds, in bytes, the renders that are kept between plans.
const keptRenders = 8 << 20

// A Planner makes plans. It is safe for concurrent use.
type Planner struct {
	settings Settings
	ownKey   []byte
	// reachAll has every owner evaluated, so that a test can hold reach against it.
	reachAll bool
	lifetime context.Context
	stop     context.CancelFunc

	workers   *render.Pool
	remote    *remote.Client
	artifacts *source.Cache
	reads     *reads.Index
	// renders holds only those that no secret went into or came out of.
	renders *memo.Cache[digest, *render.Output]

	mu          sync.Mutex
	repos       map[string]*git.Repo
	connections map[address]*connection
}

// NewPlanner returns a Planner, which must be closed.
func NewPlanner(settings Settings) (*Planner, error) {
	settings.Limits = settings.Limits.withDefaults()
	settings.Workers = cmp.Or(settings.Workers, min(runtime.GOMAXPROCS(0), 4))
	p := &Planner{
		settings:    settings,
		artifacts:   source.NewCache(),
		reads:       reads.NewIndex(),
		renders:     memo.NewCache[digest, *render.Output](keptRenders),
		repos:       map[string]*git.Repo{},
		connections: map[address]*connection{},
	}
	if settings.KeyFile != "" {
		var err error
		if p.ownKey, err = os.ReadFile(settings.KeyFile); err == nil {
			err = sops.NewKeyring(nil).ImportFile(p.ownKey)
		}
		if err != nil {
			return nil, fmt.Errorf("the SOPS key file %s must hold age identities or a PGP private key: %w", settings.KeyFile, err)
		}
	}
	limits := settings.Limits
	p.lifetime, p.stop = context.WithCancel(context.Background())
	p.remote = remote.New(remote.Options{AllowedHosts: settings.AllowedHosts, Offline: settings.Offline, Limits: limits.tree()})
	p.workers = render.NewPool(settings.Workers, render.Limits{
		Objects: limits.BuildObjects, Time: limits.BuildTime, Memory: limits.BuildMemory, Nesting: limits.Nesting,
	})
	return p, nil
}

func (l Limits) withDefaults() Limits {
	l.BuildObjects = cmp.Or(l.BuildObjects, 20_000)
	l.BuildTime = cmp.Or(l.BuildTime, 2*time.Minute)
	l.BuildMemory = cmp.Or(l.BuildMemory, 2<<30)
	l.Nesting = cmp.Or(l.Nesting, 32)
	l.PlanTime = cmp.Or(l.PlanTime, 10*time.Minute)
	return l
}

func (l Limits) tree() git.Limits { return git.Limits{Files: l.TreeFiles, Bytes: l.TreeBytes} }

// Plan merges the request's revisions and plans the result on each cluster.
// It fails if there is nothing to plan, as after a merge conflict; the error
// then names the cause and the fix, and holds no secret. A fault of one
// cluster, or a timeout, is in that cluster's [ClusterPlan.Err].
func (p *Planner) Plan(ctx context.Context, request Request) (*Plan, error) {
	started := time.Now()
	if request.Fresh && (!request.Audit || request.Root == "") {
		return nil, errors.New("a bootstrap can be played through only in an audit with a root")
	}
	limit := p.settings.Limits.PlanTime
	ctx, cancel := context.WithTimeoutCause(ctx, limit,
		fmt.Errorf("the plan took longer than its limit of %s; split the change, or raise the limit", limit))
	defer cancel()

	p.workers.Warm()
	progress := newProgress(request.Progress)
	progress.begin("merge")
	// Each cluster is discovered while Git merges.
	merged := sync.OnceValues(func() (*revisions, error) { return p.merge(ctx, request) })
	plan := &Plan{Audit: request.Audit, Clusters: make([]ClusterPlan, len(request.Clusters))}
	inputs := make([][]string, len(request.Clusters))
	var clusters sync.WaitGroup
	for i, cluster := range request.Clusters {
		r := newRun(p, request, cluster, progress)
		clusters.Go(func() { plan.Clusters[i], inputs[i] = r.plan(ctx, merged) })
	}
	revs, err := merged()
	if err != nil {
		cancel()
	}
	clusters.Wait()
	if err != nil {
		return nil, err
	}
	plan.Branch, plan.Base = revs.Branch, revs.BaseCommit
	if request.Head != "" {
		plan.Head = revs.HeadCommit
	}
	plan.Inputs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(append(inputs, revs.changed)...))))
	plan.Took = time.Since(started)
	return plan, nil
}

// revisions are the two sides of a change.
type revisions struct {
	*git.Merged
	repo *git.Repo
	// changed lists the files that differ between the sides, sorted.
	changed []string
}

func (p *Planner) merge(ctx context.Context, request Request) (*revisions, error) {
	repo, err := p.open(ctx, cmp.Or(request.Dir, "."))
	if err != nil {
		return nil, err
	}
	load := repo.Merge
	if request.Audit || request.Root != "" {
		load = repo.At
	}
	merged, err := load(ctx, git.Revisions{Base: request.Base, Head: request.Head, Branch: request.Branch, URL: request.URL})
	if err != nil {
		return nil, err
	}
	if merged.URL == "" && request.Root == "" {
		return nil, errors.New("the repository has no remote named origin: give the address that Flux knows it by with --repo-url")
	}
	return &revisions{Merged: merged, repo: repo, changed: tree.Changed(merged.Base, merged.Merge)}, nil
}

func (p *Planner) open(ctx context.Context, dir string) (*git.Repo, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.repos[dir] == nil {
		repo, err := git.Open(ctx, dir, p.settings.Limits.tree())
		if err != nil {
			return nil, err
		}
		p.repos[dir] = repo
	}
	return p.repos[dir], nil
}

// Close ends the workers and the watches.
func (p *Planner) Close() {
	p.stop()
	p.workers.Close()
	p.remote.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, repo := range p.repos {
		repo.Close()
	}
	for _, c := range p.connections {
		c.client.Close()
	}
}

// ServeWorker does not return if this process was started as a render worker.
// A program that plans calls it first in main, and a test in TestMain.
func ServeWorker() { render.Serve() }
