package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/controllers"
	"github.com/preflux/preflux/kube/kubetest/internal/generator"
	"github.com/preflux/preflux/kube/kubetest/internal/recorder"
	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// A bench is one cluster with its controllers and one planner, which many fleets use at once.
type bench struct {
	cluster     *kubetest.Cluster
	controllers *controllers.Set
	planner     *kube.Planner
	dir         string
	fleets      atomic.Int64
}

// fleetPrefix is in the name of every namespace and cluster-wide object of a fleet.
var fleetPrefix = regexp.MustCompile(`fleet\d+`)

func startBench(ctx context.Context) (_ *bench, err error) {
	b := &bench{}
	defer func() {
		if err != nil {
			err = errors.Join(err, b.stop())
		}
	}()
	if b.dir, err = os.MkdirTemp("", "fidelity-"); err != nil {
		return nil, err
	}
	if b.planner, err = kube.NewPlanner(kube.Settings{Offline: true}); err != nil {
		return nil, err
	}
	if b.cluster, err = (kubetest.Options{ServiceAccounts: true}).Start(ctx); err != nil {
		return nil, err
	}
	b.controllers, err = controllers.Start(ctx, controllers.Options{
		Config: b.cluster.Config, Kubeconfig: b.cluster.Kubeconfig, Find: kubetest.Program, Workloads: true,
		PartOf: func(obj state.Object) string { return fleetPrefix.FindString(state.Name(obj)) },
	})
	if err != nil {
		return nil, err
	}
	return b, b.controllers.StartOwners()
}

func (b *bench) stop() (err error) {
	if b.controllers != nil {
		b.controllers.Stop()
	}
	if b.planner != nil {
		b.planner.Close()
	}
	if b.cluster != nil {
		err = b.cluster.Stop()
	}
	return errors.Join(err, os.RemoveAll(b.dir))
}

// play makes a new fleet of a history. It plans and merges each revision, and reports how the two
// compare for each revision from a given one on.
func (b *bench) play(ctx context.Context, history generator.History, from int, report func(revision int, c comparison)) (err error) {
	number := int(b.fleets.Add(1))
	prefix := fmt.Sprintf("fleet%d", number)
	run := &recorder.Run{
		Client: b.cluster.Client, Controllers: b.controllers,
		URL: "https://github.com/acme/" + prefix, Namespace: prefix + "-flux", Part: prefix,
	}
	if run.Scenario, err = history.Scenario(generator.Names{Prefix: prefix, Home: run.Namespace, URL: run.URL, Number: number}); err != nil {
		return err
	}
	if run.Repo.Dir, err = os.MkdirTemp(b.dir, prefix); err != nil {
		return err
	}
	if err := run.Import(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, run.Close(ctx)) }()
	if err := run.Bootstrap(ctx); err != nil {
		return fmt.Errorf("bootstrapping: %w", err)
	}
	for revision := 1; revision < len(history); revision++ {
		c, err := b.merge(ctx, run, revision, revision >= from)
		if err != nil {
			return fmt.Errorf("merge %d: %w", revision, err)
		}
		if revision >= from {
			report(revision, c)
		}
	}
	return nil
}

func (b *bench) merge(ctx context.Context, run *recorder.Run, revision int, planned bool) (comparison, error) {
	before, err := run.Prepare(ctx, revision)
	if err != nil {
		return comparison{}, err
	}
	var output kubetest.Output
	if planned {
		if output, err = plan(ctx, b.planner, run, revision); err != nil {
			return comparison{}, err
		}
	}
	outcome, err := run.Merge(ctx, revision, before)
	if err != nil || !planned {
		return comparison{}, err
	}
	return compare(output, outcome, run.Scenario.Revisions[revision].Edits), nil
}

// plan plans the merge of a revision on the cluster as it is.
func plan(ctx context.Context, planner *kube.Planner, run *recorder.Run, revision int) (kubetest.Output, error) {
	plan, err := planner.Plan(ctx, kube.Request{
		Dir: run.Repo.Dir, URL: run.URL, Base: kubetest.BaseBranch, Head: recorder.Proposal(revision),
		Clusters: []kube.Cluster{{Name: "test", Kubeconfig: run.Controllers.Kubeconfig()}},
	})
	if err != nil {
		return kubetest.Output{}, err
	}
	report := checks.Evaluate(plan, checks.Policy{})
	var asJSON, asText strings.Builder
	err = errors.Join(report.WriteJSON(&asJSON), report.WriteText(&asText, false))
	return kubetest.Output{JSON: asJSON.String(), Markdown: report.Markdown(0), Text: asText.String()}, err
}
