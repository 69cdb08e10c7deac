package kube

import (
	"io/fs"
	"reflect"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/locate"
)

// lintBuild records the likely mistakes that the render came across.
func (e *evaluation) lintBuild() {
	for _, n := range e.merge.notes {
		fact := Fact{File: e.merge.inRepo(n.File), Subject: n.Subject, Other: n.Meant}
		if fact.File != "" {
			fact.Line = max(n.Line, 1)
		}
		switch n.Kind {
		case render.UnknownKey:
			fact.Kind = FieldDropped
		case render.MisnamedFile:
			fact.Kind = FileMisnamed
		case render.SchemaSkipped:
			fact = Fact{Kind: NotVerified, Detail: "the values were not checked against the chart's schema, which refers to another address"}
		case render.PatchDrops:
			fact.Kind, fact.Items, fact.Object = PatchDropsFields, n.Items, e.patched(n.Object)
			if m := e.merge.find(idOfNote(n.Object)); m != nil {
				fact.OptOut = optOuts(m.Real)
			}
			if e.merge.known != nil { // A list's items are named by their values.
				fact.Items = slices.Clone(n.Items)
				for i, item := range fact.Items {
					fact.Items[i] = e.merge.known().Show(item)
				}
			}
		}
		if base := e.base(); base != nil {
			fact.Old = e.isOld(slices.ContainsFunc(base.notes, func(old render.Note) bool {
				old.Line = n.Line
				return reflect.DeepEqual(old, n)
			}))
		}
		e.note(fact, nil)
	}
}

func idOfNote(object render.ObjectID) flux.ID {
	return flux.NewID(schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).GroupKind(), object.Namespace, object.Name)
}

func (e *evaluation) patched(object render.ObjectID) Object {
	shown := e.names.object(idOfNote(object), "")
	shown.APIVersion = object.APIVersion
	return shown
}

// lint records what is amiss in an object's manifest, whatever the server says of it.
func (e *evaluation) lint(ef *effect) {
	m := ef.manifest
	if len(m.undefined) > 0 {
		base := e.baseOf(ef)
		fact := Fact{Kind: VariableBlank, Items: m.undefined, Old: e.isOld(base != nil && !slices.ContainsFunc(m.undefined, func(name string) bool {
			return !slices.Contains(base.undefined, name)
		}))}
		if fact.File = e.merge.inRepo(m.file); fact.File != "" {
			data, _ := fs.ReadFile(e.merge.files, m.file) // Without the text, the line is the first.
			fact.Line = locate.Text(data, "${"+m.undefined[0])
		}
		if e.merge.known != nil { // What looks like a variable may be part of a decrypted password.
			fact.Items = slices.Clone(m.undefined)
			for i, name := range fact.Items {
				fact.Items[i] = e.merge.known().Show(name)
			}
		}
		e.note(fact, ef)
	}
	for _, unknown := range m.dropped {
		e.noteDropped(ef, unknown)
	}
	if holdsCiphertext(m) && !ef.refused && !ef.skipped {
		e.note(Fact{Kind: Undecrypted, Subject: "applied", Hint: e.whyEncrypted(), Old: e.wasEncrypted(ef)}, ef)
	}
	e.noteUnfollowed(ef)
}

func (e *evaluation) noteDropped(ef *effect, unknown flux.Unknown) {
	m, last := ef.manifest, len(unknown.Path)-1
	path := e.lens(e.run, ef).Path(unknown.Path)
	if e.merge.known != nil {
		path[len(path)-1].Key = e.merge.known().Show(path[len(path)-1].Key)
	}
	base := e.baseOf(ef)
	fact := Fact{Kind: FieldDropped, Subject: path.String(), Old: e.isOld(base != nil && slices.ContainsFunc(base.dropped, func(old flux.Unknown) bool {
		return old.Path.Pointer() == unknown.Path.Pointer()
	}))}
	if len(path) > last && path[last] == unknown.Path[last] {
		fact.Other = locate.Nearest(path[last].Key, unknown.Known)
	}
	fact.File, fact.Line = e.merge.place(m, unknown.Path.Pointer())
	e.note(fact, ef)
}

// noteUnfollowed records a change to an object that makes others, which preflux does not plan.
func (e *evaluation) noteUnfollowed(ef *effect) {
	makesOthers := ef.Group == flux.OperatorGroup && ef.Kind != "FluxReport" || ef.IsOwner() && ef.host != ""
	if !makesOthers || !ef.changes() || ef.action == Adopt {
		return
	}
	e.note(Fact{Kind: NotVerified, Detail: "preflux does not follow what a controller makes of this kind", Items: []string{e.names.owner(ef.ID)}}, nil)
	e.guard.Lock()
	defer e.guard.Unlock()
	e.unrendered = e.unrendered || ef.action != Delete
}

var ciphertext = regexp.MustCompile(`ENC\[AES256_GCM,data:[^,]*,iv:[^,]+,tag:[^,]+,type:\w+\]`)

// holdsCiphertext reports whether an object would be applied with values that SOPS encrypted.
func holdsCiphertext(m *manifest) bool {
	// A custom resource that keeps its sops field is for an operator that decrypts it.
	if _, kept := m.Real.Object["sops"]; kept || m.Real.GetKind() == flux.CRDKind.Kind {
		return false
	}
	found := false
	diff.Walk(m.Real.Object, func(_ diff.Path, leaf any) {
		text, _ := leaf.(string)
		found = found || ciphertext.MatchString(text)
	})
	if m.Real.GetKind() == flux.SecretKind.Kind {
		for _, value := range flux.Data(m.Real) {
			found = found || ciphertext.MatchString(value)
		}
	}
	return found && !flux.NoDecrypt.On(m.Real)
}

// undecrypted fails the owner, as kustomize-controller does, on a Secret that is still a SOPS document.
func (e *evaluation) undecrypted(ef *effect) bool {
	m := ef.manifest
	if ef.GroupKind != flux.SecretKind || stringAt(m.Real, "sops", "mac") == "" || flux.NoDecrypt.On(m.Real) {
		return false
	}
	e.refuse(ef, Fact{Kind: Undecrypted, Subject: "refused", Hint: e.whyEncrypted(), Old: e.wasEncrypted(ef)}, nil)
	e.fail(beforeApply)
	return true
}

func (e *evaluation) wasEncrypted(ef *effect) bool {
	return e.isOld(sameContent(e.baseOf(ef), ef.manifest))
}

func (e *evaluation) whyEncrypted() string {
	switch {
	case e.owner.ID.GroupKind == flux.HelmReleaseKind:
		return "helm-controller does not decrypt: put the values in a Secret that a Kustomization decrypts, and name it in valuesFrom."
	case e.merge.decrypts:
		return "Flux decrypts only whole objects, a Secret's entries, secretGenerator inputs and patches with a path: use one of these, with its sops metadata."
	default:
		return "Set spec.decryption on the Kustomization, with provider: sops and a secretRef."
	}
}
