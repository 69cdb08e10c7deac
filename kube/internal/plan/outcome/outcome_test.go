package outcome_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/outcome"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// id names the claim "data", a ConfigMap whose name starts with "cm", a HelmRelease whose name has a capital, or a Kustomization.
func id(name string) flux.ID {
	switch {
	case name == "data":
		return flux.NewID(flux.ClaimKind, "ns", name)
	case strings.HasPrefix(name, "cm"):
		return flux.NewID(flux.ConfigMapKind, "ns", name)
	case name != strings.ToLower(name):
		return flux.NewID(flux.HelmReleaseKind, "ns", name)
	}
	return flux.NewID(flux.KustomizationKind, "ns", name)
}

// A merge holds verdicts that are written out, so that no server is needed.
type merge struct {
	owners map[flux.ID]*flux.Owner
	// planned holds the verdicts, and old what owners do with their old spec.
	planned, old map[flux.ID]*effect.Verdict
}

var local = &live.Cluster{Catalog: &cluster.Catalog{}}

// read takes owners such as "a deletes=data; b needs=a adopts=data". After the word "old" comes what one does with its old spec.
func read(t testing.TB, text string) merge {
	t.Helper()
	m := merge{map[flux.ID]*flux.Owner{}, map[flux.ID]*effect.Verdict{}, map[flux.ID]*effect.Verdict{}}
	actions := map[string]result.Action{"deletes": result.Delete, "adopts": result.Adopt, "updates": result.Update, "drifts": result.Update}
	edits := map[flux.ID]*effect.Effect{}
	for line := range strings.SplitSeq(text, ";") {
		words := strings.Fields(line)
		spec := &flux.Owner{ID: id(words[0])}
		verdict := func() *effect.Verdict {
			return &effect.Verdict{Owner: spec, Today: spec, Identity: live.Identity{Cluster: local}}
		}
		v := verdict()
		m.owners[spec.ID], m.planned[spec.ID], m.old[spec.ID] = spec, v, verdict()
		if edit := edits[spec.ID]; edit != nil {
			v.Deps = append(v.Deps, edit)
		}
		for _, word := range words[1:] {
			switch key, other, _ := strings.Cut(word, "="); key {
			case "needs":
				spec.DependsOn = append(spec.DependsOn, id(other))
			case "expr":
				spec.DependsOn, spec.ReadyByExpr = append(spec.DependsOn, id(other)), append(spec.ReadyByExpr, id(other))
			case "source":
				spec.Source.Name = other
			case "failing":
				spec.Failing = true
			case "untouched":
				delete(m.planned, spec.ID)
			case "fails":
				v.Fail(flux.LastStage)
			case "old":
				v = m.old[spec.ID]
			default:
				if actions[key] == result.NoAction {
					t.Fatalf("unknown word %q", word)
				}
				e := effectOf(spec.ID, actions[key], id(other))
				e.Drift, edits[e.ID], v.Effects = key == "drifts", e, append(v.Effects, e)
			}
		}
	}
	return m
}

func effectOf(owner flux.ID, action result.Action, on flux.ID) *effect.Effect {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(on.WithVersion("v1"))
	object.SetNamespace(on.Namespace)
	object.SetName(on.Name)
	e := &effect.Effect{Key: effect.Key{ID: on}, Owner: owner, Action: action, Live: object, At: order.Step{Owner: owner, Stage: order.Prune}}
	if action != result.Delete {
		e.At.Stage, e.Manifest = flux.LastStage, &build.Manifest{Object: mask.New(object, object)}
		e.Fields = []diff.Field{{Path: diff.Keys("spec", "path")}}
		e.Become(e.Manifest.Object)
	}
	return e
}

// resolve returns the changes that take place, and the kinds of the notes.
func (m merge) resolve(t testing.TB) (told []string) {
	t.Helper()
	in := outcome.Inputs{
		Env:   &view.Env{Flux: &live.Flux{Owners: m.owners, Local: local}, Live: overlay.New(m.owners, nil, nil)},
		Seeds: func([]*effect.Verdict) []*effect.Effect { return nil },
		Evaluate: func(_ context.Context, _ *overlay.Overlay, id flux.ID) (*effect.Verdict, error) {
			return m.old[id].Clone(), nil
		},
		ChangedFile: func(context.Context, *overlay.Overlay, *flux.Owner) (string, error) { return "a.yaml", nil },
		Check:       func(context.Context, *outcome.Outcome) error { return nil },
	}
	for _, v := range m.planned {
		in.Verdicts = append(in.Verdicts, v)
	}
	slices.SortFunc(in.Verdicts, func(a, b *effect.Verdict) int { return a.Owner.ID.Compare(b.Owner.ID) })
	out, err := outcome.Resolve(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	verbs := map[result.Action]string{result.Delete: "delete", result.Adopt: "adopt", result.Update: "update", result.Recreate: "recreate"}
	for _, e := range out.Effects(func(e *effect.Effect) bool { return !out.Held(e) }) {
		told = append(told, fmt.Sprint(verbs[e.Action], " ", e.Name, map[bool]string{true: " as drift"}[e.Drift]))
	}
	for _, v := range out.Verdicts {
		for _, note := range v.Notes {
			if note.Kind != fact.MoveDeletes {
				told = append(told, note.Kind.String())
			}
		}
	}
	return slices.Sorted(slices.Values(told))
}

func TestResolve(t *testing.T) {
	const losesData, mayLoseData = "data-deleted, recreate data", "adopt data, data-deleted, race-deletes"
	for name, test := range map[string]struct{ merge, want string }{
		"a move up a chain":           {"a adopts=data; b needs=a untouched; c needs=b deletes=data", "adopt data"},
		"a move down a chain":         {"a deletes=data; b needs=a untouched; c needs=b adopts=data", losesData},
		"a move between strangers":    {"a deletes=data; b adopts=data", mayLoseData},
		"a move under readyExpr":      {"a adopts=data; b expr=a deletes=data", mayLoseData},
		"a move up to another source": {"a source=other adopts=data; b needs=a deletes=data", mayLoseData},
		"a move down to another":      {"a source=other deletes=data; b needs=a adopts=data", "data-deleted, race-deletes, recreate data"},
		"a move without data":         {"a deletes=cm; b adopts=cm", "adopt cm, not-verified, race-deletes"},
		"a move out of a release":     {"A deletes=data; b adopts=data", losesData},
		"a move to a failing owner":   {"a deletes=data; b adopts=data fails", "data-deleted, delete data"},

		"a dependency fails":               {"a fails; b needs=a untouched; c needs=b updates=cm", ""},
		"it may be too slow to":            {"a source=other fails; b needs=a updates=cm", "race-applies"},
		"and lose what moves to it":        {"a source=other adopts=data fails; b needs=a deletes=data", "data-deleted, race-deletes"},
		"it fails today":                   {"a source=other failing untouched; b needs=a updates=cm", "dependency-stuck"},
		"it fails only under its new spec": {"a updates=b; b fails; c needs=b updates=cm", "race-applies, update b"},

		"an old spec deletes data":       {"a updates=b; b old deletes=data", "data-deleted, not-verified, race-deletes, update b"},
		"the new one deletes it too":     {"a updates=b; b deletes=cm old deletes=cm", "delete cm, update b"},
		"the new one undoes the old":     {"a updates=b; b updates=cm old updates=cm", "update b, update cm"},
		"the owner waits for its parent": {"a updates=b; b needs=a old deletes=data", "update b"},
		"the new spec is held back":      {"a updates=b fails; b updates=cm1 old updates=cm2; c needs=b updates=cm3", "update cm2, update cm3"},

		"drift":                     {"a drifts=cm", "update cm as drift"},
		"what a mended owner frees": {"a failing; b needs=a drifts=cm", "update cm"},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, strings.Join(read(t, test.merge).resolve(t), ", ")); diff != "" {
				t.Errorf("%s (-want +got):\n%s", test.merge, diff)
			}
		})
	}
}

// BenchmarkResolve has 1,000 owners in chains of ten, each with 20 changes. Every tenth chain starts with a failure.
func BenchmarkResolve(b *testing.B) {
	var owners []string
	for i := range 1000 {
		owner := fmt.Sprint("k", i)
		if i%10 > 0 {
			owner += fmt.Sprint(" needs=k", i-1)
		} else if i%100 == 0 {
			owner += " fails"
		}
		for j := range 20 {
			owner += fmt.Sprint(" updates=cm", i, "-", j)
		}
		owners = append(owners, owner)
	}
	m := read(b, strings.Join(owners, ";"))
	for b.Loop() {
		m.resolve(b)
	}
}
