package references

import (
	"context"
	"regexp"
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/refs"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render/locate"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// finding tells of a gap in the words of its user's manifest. It fails only on a temporary error.
func (g gap) finding(ctx context.Context) (after.Finding, error) {
	finding, written, err := g.locate(ctx)
	if err != nil {
		return finding, err
	}
	finding.Kind, finding.OnBase = g.kind, g.old
	ref, lens, at := g.ref, written.lens, g.ref.Path
	switch g.kind {
	case fact.SelectsNothing:
		at = diff.Keys("spec", "selector")
		if g.effect.GroupKind != flux.ServiceKind {
			finding.Other = redact.Object(g.effect.ID)
		}
	case fact.PartMissing:
		at = ref.PartPath
		finding.Subject, finding.Other = g.target(written), lens.Value(at, ref.Part)
		finding.Items, finding.Listing = g.otherParts(finding.Other), result.Distinct
	default:
		finding.Subject = g.target(written)
		finding.Other = redact.Suggestion(lens.Value(at, ref.Target.Name), g.similarObject())
		finding.Items = g.remover()
	}
	finding.Place = written.build.Place(written.manifest, at.Pointer())
	return finding, nil
}

// A source is where an object is written. The build and the manifest are nil for one that Git does not have.
type source struct {
	build    *build.Build
	manifest *build.Manifest
	lens     redact.Lens
}

// locate starts the finding on the gap's user. If the change does not reach that, the finding goes to the owner that causes it.
func (g gap) locate(ctx context.Context) (after.Finding, source, error) {
	id, env := flux.IDOf(g.user), g.cluster.Env
	for _, e := range g.cluster.Overlay.Declared(g.keyOf(id)) {
		if v := g.cluster.Outcome.Verdict(e.Owner); v != nil {
			base, err := v.BaseOf(ctx, e)
			return after.Finding{Verdict: v, Effect: e}, source{v.Merge, e.Manifest, e.Lens(base)}, err
		}
	}
	finding, written := after.Finding{Verdict: g.verdict}, source{lens: redact.NewLens(id)}
	finding.Object = result.ObjectOf(id, g.user.GroupVersionKind().Version)
	finding.Object.Name = redact.LiveName(g.user)
	finding.OptOut = effect.OptOutOf(g.user, g.user)
	if owner := flux.OwnerIn(g.user.GetLabels()); env.Flux.Owners[owner] != nil {
		built, err := view.OfLive(env).BuildLive(ctx, owner, "")
		if fault.Is(err, fault.Temporary) {
			return finding, written, err
		}
		if m := built.Find(id); m != nil {
			written = source{built, m, redact.NewLens(id, m.Object)}
		}
	}
	return finding, written, nil
}

// target returns what the gap's user names, as Kind/namespace/name.
func (g gap) target(written source) redact.Text {
	ref := g.ref
	if written.manifest == nil { // The change then touches the target, or its maker.
		return redact.Object(ref.Target)
	}
	namespace := redact.Namespace(flux.IDOf(g.user))
	if ref.NamespacePath != nil {
		namespace = written.lens.Value(ref.NamespacePath, ref.Target.Namespace)
	}
	return redact.Sprintf("%s/%s/%s", redact.Kind(ref.Target.GroupKind), namespace, written.lens.Value(ref.Path, ref.Target.Name))
}

// remover returns the target if the change deletes it, or else the maker that it goes with.
func (g gap) remover() []redact.Text {
	switch {
	case g.isDeleted(g.ref.Target):
		return redact.Objects(g.ref.Target)
	case g.effect.ID != flux.IDOf(g.user):
		return redact.Objects(g.effect.ID)
	default:
		return nil
	}
}

// generatorHash matches what kustomize appends to the name of a generated object.
var generatorHash = regexp.MustCompile(`-[2456789bcdfghkmt]{10}$`)

// similarObject returns the declared object that the reference may mean. One whose name a secret has made is never meant.
func (g gap) similarObject() redact.Text {
	target := g.ref.Target
	var names []string
	var namesake flux.ID
	for _, e := range g.cluster.Declared() {
		if e.GroupKind != target.GroupKind || e.Host != g.on.Host {
			continue
		}
		if namespace, name := e.Manifest.Names(); namespace != e.Namespace || name != e.Name {
			continue
		}
		isLocal := e.Namespace == target.Namespace
		if generatorHash.ReplaceAllString(e.Name, "") == target.Name && (isLocal || namesake.Name == "") {
			namesake = e.ID
		}
		if isLocal {
			names = append(names, e.Name)
		}
	}
	if namesake.Name != "" {
		return redact.Object(namesake)
	}
	slices.Sort(names)
	if target.Name = locate.Nearest(target.Name, names); target.Name == "" {
		return redact.Text{}
	}
	return redact.Object(target)
}

// otherParts returns the ports and listeners that a declared target has, or a ConfigMap's key that is near the missing one.
// Of a Secret's keys, it returns none.
func (g gap) otherParts(missing redact.Text) (texts []redact.Text) {
	declared := g.cluster.Overlay.Declared(g.keyOf(g.ref.Target))
	if len(declared) == 0 || g.ref.Target.GroupKind == flux.SecretKind {
		return nil
	}
	lens, m := declared[0].Lens(nil), declared[0].Manifest
	parts, _ := refs.Parts(m.Real)
	if g.ref.Target.GroupKind != flux.ConfigMapKind {
		return redact.Each(parts, func(p refs.Part) redact.Text { return lens.Value(p.Path, p.Value) })
	}
	var keys []string
	for _, part := range parts {
		if key, _ := part.Value.(string); refs.Has(m.StandIn, key) {
			keys = append(keys, key)
		}
	}
	key, _ := g.ref.Part.(string)
	return []redact.Text{redact.Suggestion(missing, redact.Foreign(locate.Nearest(key, keys)))}
}
