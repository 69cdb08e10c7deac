package kube

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/locate"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A manifest is one object of a build, as its owner applies it. It is not modified once built.
type manifest struct {
	mask.Object
	// file and inputs are paths in the build's files.
	file   string
	inputs []string

	substituted bool
	undefined   []string
	dropped     []flux.Unknown
	// encrypted is set if it was still a SOPS document when the build ended.
	encrypted bool
	// blind is set if its secret parts are made up, for want of a key.
	blind bool
	// err is why it could not be decrypted or substituted. It holds no secret.
	err *fault.Error
}

// A build is what an owner renders on one side of the change.
type build struct {
	manifests []*manifest
	// hooks and crds belong to a release, outside its manifest.
	hooks, crds []*manifest
	notes       []render.Note
	// keyFault is why some files were not decrypted.
	keyFault *fault.Error
	// decrypts is set if decryption is configured.
	decrypts bool
	// known, if a secret went into the build, returns the words that are no secret.
	known func() mask.Words

	// files are those that it was built from, and inRepo finds them in the repository.
	files  *tree.Tree
	inRepo func(name string) string
	byName map[flux.ID][]*manifest
}

// index prepares [build.find], and records the names that must be masked.
func (b *build) index(n *names) {
	b.byName = map[flux.ID][]*manifest{}
	for _, m := range slices.Concat(b.manifests, b.crds, b.hooks) {
		id := flux.IDOf(m.Real)
		n.learn(id, m.Object)
		id.Namespace = ""
		b.byName[id] = append(b.byName[id], m)
	}
}

// find returns an object's manifest, or nil. A cluster-scoped object is found
// even if kustomize gave it a namespace. A nil build has none.
func (b *build) find(id flux.ID) *manifest {
	if b == nil {
		return nil
	}
	namespace := id.Namespace
	id.Namespace = ""
	for _, m := range b.byName[id] {
		if namespace == "" || m.Real.GetNamespace() == namespace {
			return m
		}
	}
	return nil
}

// all returns the manifests of a build, which may be nil.
func (b *build) all() []*manifest {
	if b == nil {
		return nil
	}
	return b.manifests
}

// wrongKey reports whether Flux's own key fails to decrypt a file of the build.
func (b *build) wrongKey() bool {
	return b != nil && b.keyFault != nil && b.keyFault.Class == fault.Failed
}

// place returns where a manifest, or a field of it, is written in the repository.
func (b *build) place(m *manifest, field string) (file string, line int) {
	if b == nil || m == nil {
		return "", 0
	}
	if file = b.inRepo(m.file); file == "" {
		return "", 0
	}
	data, _ := fs.ReadFile(b.files, m.file) // Without the text, the line is the first.
	return file, locate.Line(data, m.Real.GetKind(), m.Real.GetName(), field)
}

// placed returns err with its file as the repository names it.
func placed(err error, inRepo func(string) string) *fault.Error {
	f := fault.Of(err)
	if f.File = inRepo(f.File); f.File == "" {
		f.Line = 0
	}
	return f
}

// build renders an owner as this side has it.
func (v *view) build(ctx context.Context, id flux.ID) (*build, error) {
	if id.GroupKind == flux.KustomizationKind {
		k, err := v.kustomization(ctx, id)
		if err != nil {
			return nil, err
		}
		return v.buildKustomization(ctx, k)
	}
	r, err := v.release(ctx, id)
	if err != nil {
		return nil, err
	}
	return v.buildRelease(ctx, r)
}

// A rendering is a render with the real inputs and, where those held secrets, with stand-ins.
type rendering struct {
	output, twin *render.Output
	// twinned is set if a twin is needed. If that render failed, twin is nil.
	twinned bool
	// disagrees is set if the real render failed, and the twin did not fail in the same way.
	disagrees bool
	// again is a second render of the real inputs, for a chart that may vary.
	again *render.Output
	// known returns the words that are no secret, for an object without a twin.
	known func() mask.Words
}

// newBuild returns a build with the rendering's notes, and as yet no manifests.
func (r rendering) newBuild() *build {
	built := &build{notes: r.output.Notes}
	if r.twinned {
		built.known = r.known
	}
	return built
}

// failed returns what may be told of a render's error, given that of its twin, if one was needed.
func (r rendering) failed(err, twinErr error) error {
	if !r.twinned || !fault.Is(err, fault.Failed) {
		return err
	}
	return toldAsTwin(fault.Of(err), fault.Of(twinErr))
}

// toldAsTwin keeps of an error what its twin, which may be nil, says too.
func toldAsTwin(err, twin *fault.Error) *fault.Error {
	if twin == nil {
		twin = &fault.Error{}
	}
	told := *err
	told.Cause = fmt.Sprint(digestOf(err.Message))
	if told.Message = mask.Message(err.Message, twin.Message); err.Hint != twin.Hint {
		told.Hint = ""
	}
	return &told
}

// A preparer makes of a rendered object, or of a twin, what the controller would apply.
type preparer func(object *unstructured.Unstructured, isTwin bool)

// manifests pairs one list of a rendering's objects with their twins.
func (r rendering) manifests(list func(*render.Output) []render.Object, prepare preparer) []*manifest {
	parse := func(output *render.Output) (built []*unstructured.Unstructured, from map[*unstructured.Unstructured]render.Object) {
		from = map[*unstructured.Unstructured]render.Object{}
		if output != nil {
			for _, object := range list(output) {
				parsed := parseObject(object.JSON)
				built, from[parsed] = append(built, parsed), object
			}
		}
		return built, from
	}
	objects, from := parse(r.output)
	twins, twinFrom := parse(r.twin)
	agains, _ := parse(r.again)
	twins, agains = mask.Pair(objects, twins), mask.Pair(objects, agains)

	manifests := make([]*manifest, len(objects))
	for i, built := range objects {
		rendered, twinRendered := from[built], twinFrom[twins[i]]
		m := &manifest{file: rendered.File, inputs: rendered.Inputs, undefined: rendered.Undefined, err: rendered.Err}
		m.substituted = rendered.Template != nil
		m.encrypted = stringAt(built, "sops", "mac") != ""
		object := built.DeepCopy()
		prepare(object, false)
		m.dropped = flux.Dropped(built, object)

		twin := object
		switch {
		case twins[i] != nil && (twinRendered.Err == nil || rendered.Err != nil):
			twin = prepareAlike(twins[i], built, object, prepare)
		case r.twinned:
			twin = r.known().Blank(object)
		}
		m.Object = mask.New(object, twin)
		if m.Tainted() && rendered.Template != nil && twinRendered.Template != nil {
			m.Template, m.TwinTemplate = parseObject(rendered.Template), parseObject(twinRendered.Template)
		}
		if agains[i] != nil {
			m.Again = agains[i]
			prepare(m.Again, false)
		} else if r.again != nil {
			m.Again = r.known().Blank(object)
		}
		if m.err != nil && r.twinned {
			m.err = toldAsTwin(m.err, twinRendered.Err)
		}
		manifests[i] = m
	}
	return manifests
}

// prepareAlike prepares a twin. A stand-in that does not fit its field's type
// keeps the twin from being normalised, so the defaults that normalising added
// to the real object are then added to the twin.
func prepareAlike(twin, built, prepared *unstructured.Unstructured, prepare preparer) *unstructured.Unstructured {
	fits := flux.Fits(twin) || !flux.Fits(built) || built.GetKind() == flux.SecretKind.Kind
	prepare(twin, true)
	if !fits {
		mask.Complete(twin, built, prepared)
	}
	return twin
}

func parseObject(data []byte) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	_ = utiljson.Unmarshal(data, &object.Object) // A worker or the server wrote it from an object.
	return object
}

// wordsOf returns the words of some files and of other texts, read when they are first needed.
func wordsOf(files *tree.Tree, paths []string, texts ...string) func() mask.Words {
	return sync.OnceValue(func() mask.Words {
		words := mask.Words{}
		for _, text := range texts {
			words.Add(text)
		}
		for _, name := range paths {
			if data, err := fs.ReadFile(files, path.Clean(name)); err == nil {
				words.Add(string(data))
			}
		}
		return words
	})
}

func objectsOf(output *render.Output) []render.Object { return output.Objects }
