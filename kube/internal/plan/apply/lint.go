package apply

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/locate"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// UseBuild sets the owner's build, and records the likely mistakes that the render came across.
func (a *Applier) UseBuild(ctx context.Context, built *build.Build) {
	a.Verdict.Merge = built
	for _, found := range built.Notes {
		note := renderNote(built, found)
		if base := a.base(ctx); base != nil && found.Kind != render.SchemaSkipped { // The values that it would judge may differ.
			note.OnBase = slices.ContainsFunc(base.Notes, func(old render.Note) bool {
				old.Line = found.Line
				return reflect.DeepEqual(old, found)
			})
		}
		a.Note(note, nil)
	}
}

func renderNote(built *build.Build, found render.Note) result.Note {
	note := result.Note{
		Place:   result.At(built.Origin.InRepo(found.File), max(found.Line, 1)),
		Subject: redact.Foreign(found.Subject), Other: redact.Foreign(found.Meant),
	}
	switch found.Kind {
	case render.UnknownKey:
		note.Kind = fact.FieldDropped
	case render.MisnamedFile:
		note.Kind = fact.FileMisnamed
	case render.SchemaSkipped:
		note = result.Note{
			Kind: fact.NotVerified, Detail: redact.Const("the values were not checked against the chart's schema, which refers to an address that preflux cannot fetch"),
			Hint: redact.Sprintf("Let preflux reach %s, or check the values yourself.", redact.Foreign(found.Subject)),
		}
	case render.PatchDrops:
		kind := schema.FromAPIVersionAndKind(found.Object.APIVersion, found.Object.Kind)
		id := flux.NewID(kind.GroupKind(), found.Object.Namespace, found.Object.Name)
		note.Kind, note.Object = fact.PatchDropsFields, result.ObjectOf(id, kind.Version)
		// A list's items are named by their values, which may be secret.
		note.Subject, note.Items, note.Listing = built.Text(found.Subject), redact.Each(found.Items, built.Text), result.InOrder
		if m := built.Find(id); m != nil {
			note.OptOut = effect.OptOutOf(m.Real, nil)
		}
	}
	return note
}

// lint records what is amiss in the object's manifest, whatever the server says of it.
func (o *object) lint(ctx context.Context) {
	if len(o.Manifest.Undefined) > 0 {
		o.noteBlanked(ctx)
	}
	for _, unknown := range o.Manifest.Dropped {
		base := o.base(ctx)
		o.noteDropped(ctx, unknown, base != nil && slices.ContainsFunc(base.Dropped, func(old flux.Unknown) bool { return old.Path.Pointer() == unknown.Path.Pointer() }))
	}
	if holdsCiphertext(o.Manifest) && o.Status != effect.Refused && o.Status != effect.Skipped {
		o.note(o.stillEncrypted(ctx, fact.Usual))
	}
	o.applier.noteUnfollowed(o.Effect)
}

func (o *object) noteBlanked(ctx context.Context) {
	built, base, names := o.applier.Verdict.Merge, o.base(ctx), o.Manifest.Undefined
	o.note(result.Note{
		Kind: fact.VariableBlank, Items: redact.Each(names, built.Text), Listing: result.Distinct,
		Place:  built.PlaceOfText(o.Manifest, "${"+names[0]),
		OnBase: base != nil && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(base.Undefined, name) }),
	})
}

func (o *object) noteDropped(ctx context.Context, unknown flux.Unknown, onBase bool) {
	built, last := o.applier.Verdict.Merge, len(unknown.Path)-1
	key, pointer := unknown.Path[last].Key, unknown.Path.Pointer()
	field := o.lens(ctx).Member(unknown.Path[:last], built.Text(key))
	o.note(result.Note{
		Kind: fact.FieldDropped, Subject: field, Other: redact.Suggestion(field, redact.Foreign(locate.Nearest(key, unknown.Known))),
		Place:  built.Place(o.Manifest, pointer),
		OnBase: onBase,
	})
}

// noteUnfollowed records a change to an object that makes others, which preflux does not plan.
func (a *Applier) noteUnfollowed(e *effect.Effect) {
	note := result.Note{Kind: fact.NotVerified, Items: redact.Objects(e.ID), OnBase: e.Drift}
	if e.GroupKind == flux.ProviderKind && e.After.Real != nil && !flux.IsStatic(e.After.Real) && e.Alters(effect.InSpec()) {
		note.Detail = redact.Const("it asks an outside service, so the inputs that it will export are not known")
		a.Note(note, nil)
	}
	if !e.IsOwner() || e.Host == "" || !e.Changes() || e.Action == result.Adopt {
		return
	}
	note.Detail = redact.Const("preflux does not follow what a controller makes of this kind")
	a.Note(note, nil)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.Verdict.Unrendered = a.Verdict.Unrendered || e.Action != result.Delete
}
