package recorder

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/controllers"
	"github.com/preflux/preflux/kube/kubetest/internal/scenario"
	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// A Player plays one case after another. It keeps the API server and Kubernetes' controllers for the
// next case if that can use them. The zero value is ready for use, and must be stopped.
type Player struct {
	options    kubetest.Options
	cluster    *kubetest.Cluster
	kubernetes *controllers.Set
}

// Stop ends what the player has kept. It can play again afterwards.
func (p *Player) Stop() (err error) {
	p.stopKubernetes()
	if p.cluster != nil {
		err = p.cluster.Stop()
	}
	*p = Player{}
	return err
}

func (p *Player) stopKubernetes() {
	if p.kubernetes != nil {
		p.kubernetes.Stop()
		p.kubernetes = nil
	}
}

// Play plays a case's scenario. A case with a recorded cluster and no history starts from that cluster,
// and any other from an empty one. beforeMerge, if set, is called just before the pull request is merged.
func (p *Player) Play(ctx context.Context, c *kubetest.Case, s *scenario.Scenario, beforeMerge func(*Run) error) (*Recording, error) {
	if err := checkControllers(c, s); err != nil {
		return nil, err
	}
	options, err := p.prepare(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := checkFields(ctx, p.cluster.Client, c); err != nil {
		return nil, err
	}
	var start *start
	if len(c.Live) > 0 && !s.HasHistory() {
		if start, err = restore(ctx, p.cluster, c); err != nil {
			return nil, err
		}
	}
	set, err := controllers.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	defer set.Stop()
	dir, err := os.MkdirTemp("", "recorder-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	run := &Run{
		Client: p.cluster.Client, Controllers: set, Scenario: s,
		Repo: kubetest.Repo{Dir: dir}, URL: kubetest.RepoURL, Namespace: controllers.Namespace,
	}
	recording, err := run.play(ctx, start, beforeMerge)
	if err != nil {
		return nil, err
	}
	return recording, checkKeys(c, recording.Truth)
}

// prepare leaves an empty cluster of the kind that a case needs, and returns the options of its controllers.
func (p *Player) prepare(ctx context.Context, c *kubetest.Case) (options controllers.Options, err error) {
	wanted := c.Options()
	wanted.ServiceAccounts = runsWorkloads(c)
	if wanted != p.options {
		if err := p.Stop(); err != nil {
			return options, err
		}
	}
	if !sharesKubernetes(c) {
		p.stopKubernetes()
	}
	if p.options = wanted; p.cluster == nil {
		p.cluster, err = wanted.Start(ctx)
	} else {
		err = p.cluster.Reset(ctx)
	}
	if err != nil {
		return options, err
	}
	options = controllers.Options{
		Config: p.cluster.Config, Kubeconfig: p.cluster.Kubeconfig, Find: kubetest.Program, Workloads: runsWorkloads(c), Flags: controllerFlags(c),
	}
	if sharesKubernetes(c) && p.kubernetes == nil {
		p.kubernetes, err = controllers.StartKubernetes(ctx, options)
	}
	options.Kubernetes = p.kubernetes
	return options, err
}

func runsWorkloads(c *kubetest.Case) bool {
	return c.Header["workloads"] != nil || c.Truth.Stuck != nil
}

// sharesKubernetes is false for a case with CRDs, since a garbage collector that runs already takes 30 seconds to learn of them.
func sharesKubernetes(c *kubetest.Case) bool {
	return !runsWorkloads(c) && !slices.ContainsFunc(c.Live, func(obj state.Object) bool { return obj.GetKind() == "CustomResourceDefinition" })
}

// Setup ranks what a case needs of a player, which is fastest if cases of one rank follow each other.
func Setup(c *kubetest.Case) int {
	return slices.Index([]bool{c.Options().Only == "" && sharesKubernetes(c), c.Options().Only == "" && !runsWorkloads(c), c.Options().Only == "", true}, true)
}

// play starts from a restored cluster, or from an empty one if start is nil.
func (r *Run) play(ctx context.Context, start *start, beforeMerge func(*Run) error) (_ *Recording, err error) {
	if err := r.Import(ctx); err != nil {
		return nil, err
	}
	if start != nil {
		err = start.resume(ctx, r)
	} else {
		err = r.playToBase(ctx)
	}
	if err != nil {
		return nil, err
	}
	head := r.Scenario.Head()
	before, err := r.Prepare(ctx, head)
	if err == nil && beforeMerge != nil {
		err = beforeMerge(r)
	}
	if err == nil && start != nil { // The owners' controllers start only now, or they would undo the restored drift.
		err = errors.Join(r.push(ctx, head), r.Controllers.Fetch(ctx, r.Part), r.Controllers.StartOwners())
	}
	if err != nil {
		return nil, err
	}
	outcome, err := r.Merge(ctx, head, before)
	if err != nil {
		return nil, err
	}
	return r.record(ctx, outcome)
}

func (r *Run) playToBase(ctx context.Context) error {
	if err := r.Controllers.StartOwners(); err != nil {
		return err
	}
	if err := r.Bootstrap(ctx); err != nil {
		return err
	}
	for revision := 1; revision < r.Scenario.Head(); revision++ {
		before, err := r.Prepare(ctx, revision)
		if err != nil {
			return err
		}
		if _, err = r.Merge(ctx, revision, before); err != nil {
			return err
		}
	}
	return nil
}

// controllerFlags returns the flags in a case's header, or else those of its recorded Deployments.
func controllerFlags(c *kubetest.Case) map[string][]string {
	flags := map[string][]string{}
	for _, line := range c.Header["controller"] {
		name, flag, _ := strings.Cut(line, " ")
		flags[name] = append(flags[name], flag)
	}
	for name, container := range recordedControllers(c) {
		if flags[name] == nil {
			flags[name], _, _ = unstructured.NestedStringSlice(container, "args")
		}
	}
	return flags
}

// recordedControllers returns the first container of each workload in Flux's namespace, by the workload's name.
func recordedControllers(c *kubetest.Case) map[string]map[string]any {
	found := map[string]map[string]any{}
	for _, obj := range c.Live {
		containers, _, _ := unstructured.NestedSlice(obj.Object, "spec", "template", "spec", "containers")
		if obj.GetNamespace() == controllers.Namespace && len(containers) > 0 {
			found[obj.GetName()] = containers[0].(map[string]any)
		}
	}
	return found
}
