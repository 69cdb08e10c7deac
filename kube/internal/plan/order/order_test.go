package order_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/order"
)

// id names a Kustomization or, with a capital, a HelmRelease.
func id(name string) flux.ID {
	if name != strings.ToLower(name) {
		return flux.NewID(flux.HelmReleaseKind, "", name)
	}
	return flux.NewID(flux.KustomizationKind, "", name)
}

func step(name string, stage int) order.Step { return order.Step{Owner: id(name), Stage: stage} }

// graph reads owners such as "a; b needs=a new". Each has a name, and then the words below.
func graph(t *testing.T, text string) *order.Graph {
	t.Helper()
	nodes := map[flux.ID]order.Node{}
	for line := range strings.SplitSeq(text, ";") {
		words := strings.Fields(line)
		spec := &flux.Owner{ID: id(words[0])}
		node := order.Node{Spec: spec, Live: spec}
		for _, word := range words[1:] {
			switch key, other, _ := strings.Cut(word, "="); key {
			case "needs":
				spec.DependsOn = append(spec.DependsOn, id(other))
			case "expr":
				spec.DependsOn, spec.ReadyByExpr = append(spec.DependsOn, id(other)), append(spec.ReadyByExpr, id(other))
			case "gains":
				node.Live = new(*spec)
				spec.DependsOn = append(spec.DependsOn, id(other))
			case "parent":
				spec.Parent = id(other)
			case "madeBy":
				spec.Parent, node.Live = id(other), nil
				node.Waits = append(node.Waits, order.Wait{Stage: order.Start, For: step(other, flux.LastStage), Bond: order.Must})
			case "reads":
				node.Waits = append(node.Waits, order.Wait{Stage: order.Start, For: step(other, flux.LastStage), Bond: order.RestsOn})
			case "source":
				spec.Source.Name = other
			case "wait":
				spec.Wait = true
			case "suspended":
				spec.Suspended = true
			case "new":
				node.Live = nil
			case "respecified":
				node.Respecified = true
			case "deleted":
				node.Deleted = true
			default:
				t.Fatalf("unknown word %q", word)
			}
		}
		nodes[spec.ID] = node
	}
	return order.New(nodes)
}

func TestWhoGoesFirst(t *testing.T) {
	const must, may, race = "must", "may", "race"
	for name, test := range map[string]struct{ owners, first, second, want string }{
		"strangers":                            {"a; b", "a", "b", race},
		"a dependency":                         {"a; b needs=a", "a", "b", must},
		"a dependant":                          {"a; b needs=a", "b", "a", race},
		"a chain":                              {"a; b needs=a; c needs=b", "a", "c", must},
		"a second source":                      {"a source=other; b needs=a", "a", "b", may},
		"a second source within a chain":       {"a; b needs=a source=other; c needs=b", "a", "c", may},
		"a new dependency on a second source":  {"a new source=other; b needs=a", "a", "b", must},
		"readyExpr":                            {"a; b expr=a", "a", "b", race},
		"a dependency that the change adds":    {"a; b gains=a", "a", "b", may},
		"one that is added after a wait":       {"root; a; b parent=root needs=root gains=a", "a", "b", must},
		"releases":                             {"A; B needs=A", "A", "B", may},
		"a new release":                        {"A new; B needs=A", "A", "B", must},
		"a parent and its child":               {"a; b parent=a", "a", "b", race},
		"a parent and its new child":           {"a; b madeBy=a", "a", "b", must},
		"a child that nobody waits for":        {"a; b parent=a; c needs=a", "b", "c", race},
		"a child that its parent waits for":    {"a wait; b parent=a; c needs=a", "b", "c", may},
		"such a child with a new spec":         {"a wait; B parent=a respecified; c needs=a", "B", "c", must},
		"an input":                             {"a; b reads=a", "a", "b", race},
		"the dependency of an owner that goes": {"a; b needs=a deleted", "a", "b", race},
	} {
		t.Run(name, func(t *testing.T) {
			g, first, second := graph(t, test.owners), step(test.first, flux.LastStage), step(test.second, flux.DefinitionStage)
			got := race
			if g.Must(first, second) {
				got = must
			} else if g.May(first, second) {
				got = may
			}
			if got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestAnOwnersStepsAreInSequence(t *testing.T) {
	g := graph(t, "a; b madeBy=a")
	steps := []order.Step{
		step("a", order.Start), step("a", order.Uninstall), step("a", order.Build), step("a", flux.DefinitionStage).Early(),
		step("a", flux.DefinitionStage), step("a", flux.LastStage), step("a", order.Prune), step("a", order.Ready), step("a", order.Next),
	}
	for i, a := range steps {
		for j, b := range steps {
			if g.Must(a, b) != (i < j) {
				t.Errorf("Must(%d, %d) is %t", a.Stage, b.Stage, i >= j)
			}
		}
	}
	if g.May(step("a", order.Prune), step("b", order.Start)) {
		t.Error("a new child waits for its parent to prune")
	}
}

func TestCyclesMissingDependenciesAndStages(t *testing.T) {
	g := graph(t, "parent wait; child parent=parent needs=parent; other needs=child; self needs=self; x expr=y; y needs=x; gone deleted; z needs=gone expr=none")
	for name, want := range map[string][]flux.ID{"child": {id("child"), id("parent")}, "self": {id("self")}, "parent": nil, "other": nil, "y": nil} {
		if diff := cmp.Diff(want, g.Cycle(id(name))); diff != "" {
			t.Errorf("the cycle from %s (-want +got):\n%s", name, diff)
		}
	}
	if diff := cmp.Diff([]flux.ID{id("gone"), id("none")}, g.Missing(id("z"))); diff != "" {
		t.Errorf("missing (-want +got):\n%s", diff)
	}
	stages := graph(t, "infra wait; operator madeBy=infra; apps needs=infra; self needs=self").Stages([]flux.ID{id("apps"), id("infra"), id("operator"), id("self")})
	if diff := cmp.Diff([][]flux.ID{{id("infra")}, {id("operator")}, {id("apps")}}, stages); diff != "" {
		t.Errorf("stages (-want +got):\n%s", diff)
	}
}

func TestRun(t *testing.T) {
	var (
		fails       = order.Stop{Stage: flux.LastStage}
		failsToday  = order.Stop{Stage: flux.LastStage, Today: true}
		failsLate   = order.Stop{Stage: order.Ready}
		failsNext   = order.Stop{Stage: order.Next}
		failsIfSlow = order.Stop{Stage: flux.LastStage, Racy: true}
		suspended   = order.Stop{Stage: order.Build, Cause: order.Suspended}
	)
	for name, test := range map[string]struct {
		owners string
		a      order.Stop
		// want tells of the owners other than a that stop.
		want string
	}{
		"a chain waits":                           {"a; b needs=a; c needs=b; d", fails, "b waits, c waits"},
		"readyExpr does not":                      {"a; b expr=a", fails, ""},
		"a second source may be quicker":          {"a source=other; b needs=a; c needs=b", fails, "b races, c races"},
		"but not than an old failure":             {"a source=other; b needs=a", failsToday, "b waits"},
		"a certain wait outweighs a race":         {"a; b needs=a needs=c source=other; c madeBy=a", fails, "b waits, c waits"},
		"a failure under a new spec may be late":  {"a; b needs=a; c madeBy=a", failsIfSlow, "b races, c waits"},
		"a new child is never made":               {"a; b madeBy=a", fails, "b waits"},
		"unless its parent fails afterwards":      {"a; b madeBy=a; c needs=a", failsLate, "c waits"},
		"a live child goes on":                    {"a; b parent=a", fails, ""},
		"a reader does not do what was planned":   {"a; b reads=a", fails, "b waits"},
		"a parent applies, and is not ready":      {"b wait; a parent=b new; c needs=b", fails, "b is not ready, c waits"},
		"the next reconciliation holds nobody up": {"a; b needs=a", failsNext, ""},
		"suspension keeps the revision back":      {"a suspended; b needs=a; c needs=b source=other", suspended, "b waits, c races"},
		"and leaves an owner ready":               {"a suspended parent=d; b needs=a source=other; d wait", suspended, ""},
		"unless it never was":                     {"a suspended new; b needs=a source=other", suspended, "b waits"},
		"a suspended owner passes nothing on":     {"a; b needs=a suspended; c needs=b source=other", fails, ""},
	} {
		t.Run(name, func(t *testing.T) {
			test.a.By = id("a")
			stops := graph(t, test.owners).Run(order.Stops{id("a"): test.a})
			var got []string
			for _, other := range []string{"b", "c", "d"} {
				stop, stopped := stops[id(other)]
				switch {
				case !stopped:
				case stop.By != id("a"):
					got = append(got, fmt.Sprint(other, " is stopped by ", stop.By))
				case stops.Reaches(step(other, order.Prune)):
					got = append(got, other+" is not ready")
				case stop.Racy:
					got = append(got, other+" races")
				default:
					got = append(got, other+" waits")
				}
			}
			if got := strings.Join(got, ", "); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
