// Package engine makes plans. For each cluster it discovers Flux's objects, evaluates the owners that
// the change reaches until nothing more is reached, resolves their outcome, and runs the checks.
package engine

import (
	"context"
	"sync"

	"github.com/preflux/preflux/kube/internal/cloud"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/owner/kustomization"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/memory"
	"github.com/preflux/preflux/kube/internal/source"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/remote"
)

// Settings hold for every plan.
type Settings struct {
	Workers int
	Render  render.Limits
	Fetch   remote.Options
	Keys    kustomization.Keys
	// Identity reaches the clusters of clouds.
	Identity *cloud.Identity
	// Watch keeps an index of each cluster's Flux objects between plans.
	Watch bool
	// FromWatchCache lists them from the API server's memory.
	FromWatchCache bool
	// RequireGuard refuses to plan as a service account that the write guard does not hold.
	RequireGuard bool
}

// A Target is a cluster to plan on, with what preflux cannot learn from it.
type Target struct {
	Address
	Concurrency int
	// Sources maps Kind/namespace/name to a folder of the repository.
	Sources map[string]string
	// Provides lists what comes with the cluster: API groups, or Kind.group.
	Provides []string
}

// An Address finds a cluster in a cloud, if it names one, and otherwise as kubectl does.
type Address struct {
	Kubeconfig, Context string
	Cloud               cloud.Cluster
}

// An Engine holds what is kept between plans, which is no secret of a cluster's. It is safe for concurrent use.
type Engine struct {
	// ReachAll has every owner evaluated, so that a test can hold reach against it.
	ReachAll bool

	settings Settings
	lifetime context.Context
	stop     context.CancelFunc

	workers        *render.Pool
	memory         *memory.Budget
	fetcher        *remote.Client
	artifacts      *source.Cache
	kustomizations *kustomization.Tools

	mu          sync.Mutex
	plans       int
	repos       map[string]*git.Repo
	connections map[Address]connection
}

// A connection is kept for as long as its kubeconfig stays the same.
type connection struct {
	*live.Connection
	kubeconfig memo.Digest
}

// New returns an Engine, which must be closed.
func New(settings Settings) *Engine {
	settings.Render = settings.Render.OrDefault()
	e := &Engine{
		settings: settings, workers: render.NewPool(settings.Workers, settings.Render), fetcher: remote.New(settings.Fetch), artifacts: source.NewCache(),
		memory: memory.NewBudget(), repos: map[string]*git.Repo{}, connections: map[Address]connection{},
	}
	e.kustomizations = kustomization.NewTools(e.workers, settings.Keys)
	e.lifetime, e.stop = context.WithCancel(context.Background())
	return e
}

// Connect returns the connection to a cluster. It sends no request.
func (e *Engine) Connect(target Target) (*live.Connection, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	kept, kubeconfig := e.connections[target.Address], cluster.ConfigDigest(target.Kubeconfig)
	if kept.kubeconfig == kubeconfig {
		return kept.Connection, nil
	}
	made, err := e.connect(target)
	if err != nil {
		return nil, err
	}
	if kept.Connection != nil {
		kept.Close()
	}
	made.Client.FromWatchCache = e.settings.FromWatchCache
	if e.settings.Watch {
		made.Watch(e.lifetime)
	}
	e.connections[target.Address] = connection{made, kubeconfig}
	return made, nil
}

func (e *Engine) connect(target Target) (*live.Connection, error) {
	if target.Cloud != (cloud.Cluster{}) {
		config, name := cluster.CloudConfig(e.settings.Identity, target.Cloud)
		return live.Connect(config, name, target.Concurrency)
	}
	config, name, err := cluster.Config(target.Kubeconfig, target.Context)
	if err != nil {
		return nil, fault.Permanent(err)
	}
	return live.Connect(config, name, target.Concurrency)
}

func (e *Engine) open(ctx context.Context, dir string) (*git.Repo, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.repos[dir] == nil {
		repo, err := git.Open(ctx, dir, e.settings.Fetch.Limits)
		if err != nil {
			return nil, err
		}
		e.repos[dir] = repo
	}
	return e.repos[dir], nil
}

// plansPerSweep says how soon the caches forget a revision. Most revisions are planned once.
const plansPerSweep = 100

// countPlan returns the number of a new plan. Now and then it drops what no recent
// plan has used, so that memory does not grow with the pull requests seen.
func (e *Engine) countPlan() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.plans++; e.plans%plansPerSweep == 0 {
		e.artifacts.Sweep()
		e.kustomizations.Sweep()
		for _, repo := range e.repos {
			repo.Sweep()
		}
	}
	return e.plans
}

// Close ends the workers and the watches.
func (e *Engine) Close() {
	e.stop()
	e.workers.Close()
	e.fetcher.Close()
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, repo := range e.repos {
		repo.Close()
	}
	for _, connection := range e.connections {
		connection.Close()
	}
}
