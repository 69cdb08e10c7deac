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
	"time"

	"github.com/go-logr/logr"

	"github.com/preflux/preflux/kube/internal/cloud"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/plan/engine"
	"github.com/preflux/preflux/kube/internal/plan/owner/kustomization"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/sops"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/login"
	"github.com/preflux/preflux/kube/internal/source/remote"
)

// A Planner makes plans. It is safe for concurrent use.
type Planner struct {
	engine   *engine.Engine
	logins   login.Own
	planTime time.Duration
}

// NewPlanner returns a Planner, which must be closed.
func NewPlanner(settings Settings) (*Planner, error) {
	ownKey, err := readKeyFile(settings.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("the SOPS key file %s must hold age identities or a PGP private key: %w", settings.KeyFile, err)
	}
	logins := login.Own{Entries: map[string]login.Entry{}, Cloud: cloud.New(), Docker: settings.DockerLogins}
	for host, entry := range settings.Registries {
		if logins.Entries[host] = login.Entry(entry); entry.Provider == "" {
			continue
		}
		if err := logins.Cloud.CheckRegistry(entry.Provider, host); err != nil {
			return nil, fmt.Errorf("registries.%s: %w", host, err)
		}
	}
	limits := settings.Limits
	return &Planner{
		logins:   logins,
		planTime: cmp.Or(limits.PlanTime, 10*time.Minute),
		engine: engine.New(engine.Settings{
			Workers: cmp.Or(settings.Workers, min(runtime.GOMAXPROCS(0), 4)),
			Render:  render.Limits{Objects: limits.BuildObjects, Time: limits.BuildTime, Memory: limits.BuildMemory, Nesting: limits.Nesting},
			Fetch: remote.Options{
				AllowedHosts: settings.AllowedHosts, Offline: settings.Offline, OwnLogin: logins.For,
				Limits: git.Limits{Files: limits.TreeFiles, Bytes: limits.TreeBytes},
			},
			Keys:     kustomization.Keys{Own: ownKey, Addresses: settings.KeyAddresses},
			Identity: logins.Cloud, RequireGuard: settings.RequireGuard,
			Watch: settings.Watch, FromWatchCache: settings.FromWatchCache,
		}),
	}, nil
}

func readKeyFile(name string) ([]byte, error) {
	if name == "" {
		return nil, nil
	}
	keys, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return keys, sops.NewKeyring(nil).ImportFile(keys)
}

// Plan merges the request's revisions and plans the result on each cluster.
// It fails if there is nothing to plan, as after a merge conflict; the error
// then names the cause and the fix, and holds no secret. A fault of one
// cluster, or a timeout, is in that cluster's [ClusterPlan.Err].
func (p *Planner) Plan(ctx context.Context, request Request) (*Plan, error) {
	started := time.Now()
	if request.Fresh && (!request.Audit || request.Root == "") {
		return nil, errors.New("a bootstrap can be played through only in an audit with a root")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.planTime,
		fault.Permanent(fmt.Errorf("the plan took longer than its limit of %s; split the change, or raise the limit", p.planTime)))
	defer cancel()

	targets := make([]engine.Target, len(request.Clusters))
	for i, cluster := range request.Clusters {
		targets[i] = cluster.target()
	}
	published := newPublication(request)
	made, err := p.engine.Plan(ctx, engine.Request{
		Dir:       request.Dir,
		Revisions: git.Revisions{Base: request.Base, Head: request.Head, Branch: request.Branch, URL: request.URL},
		Mode: view.Mode{
			Root: request.Root, Audit: request.Audit, Fresh: request.Fresh,
			CheckImages: request.CheckImages, WithholdNewSecretUses: request.WithholdNewSecretUses,
		},
		Targets:  targets,
		Progress: request.Progress,
		Done:     published.add,
	})
	if err != nil {
		return nil, err
	}
	plan := published.finish(made)
	plan.addRuns(logr.NewContext(ctx, logr.Discard()), published.running)
	plan.Took = time.Since(started)
	return plan, nil
}

func (c Cluster) target() engine.Target {
	return engine.Target{
		Address:     engine.Address{Kubeconfig: c.Kubeconfig, Context: c.Context, Cloud: cloud.Cluster(c.Cloud)},
		Concurrency: c.Concurrency, Sources: c.Sources, Provides: c.Provides,
	}
}

// Close ends the workers and the watches.
func (p *Planner) Close() { p.engine.Close() }

// ServeWorker does not return if this process was started as a render worker.
// A program that plans calls it first in main, and a test in TestMain.
func ServeWorker() { render.Serve() }
