package build

import (
	"fmt"
	"io/fs"
	"path"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A Rendering is a render with the real inputs and, where those held secrets, with stand-ins.
type Rendering struct {
	// StandIn is nil if it was not needed, or failed.
	Real, StandIn   *render.Output
	HasSecretInputs bool
	// Disagrees is set if the real render failed, and the stand-in render did not fail in the same way.
	Disagrees bool
	// Again is a second render of the real inputs, for a chart that may vary.
	Again *render.Output
	// MadeUp says why some inputs are. Variant, if set, is then a render that differs
	// from Real in those alone. Without it, all that a secret made counts as made up.
	MadeUp
	Variant *render.Output
	// Templated is set if a template got made-up inputs, and so may have decided anything on them.
	Templated bool
	// Public returns the words that are no secret, for an object without a stand-in.
	Public func() mask.Words
}

// Renders are the two ways to render an owner.
type Renders struct {
	// Gate is what the secret inputs have passed.
	Gate *secretuse.Gate
	// MadeUp says why some inputs were made up even before that.
	MadeUp MadeUp

	Real func() (*render.Output, error)
	// HasSecretInputs is asked after Real, which may have come across some.
	HasSecretInputs func() bool
	// StandIn is nil if no stand-in render can be made. It is told whether Real failed.
	StandIn func(realFailed bool) (*render.Output, error)
}

// Run renders. Of a failure, it tells only what the stand-in render says too.
func (renders Renders) Run() (r Rendering, err error) {
	if renders.bypassesGate() {
		return r, errBypassed
	}
	if r.Real, err = renders.Real(); fault.Is(err, fault.Temporary) {
		return r, err
	}
	if renders.bypassesGate() {
		return Rendering{}, errBypassed
	}
	r.MadeUp = renders.MadeUp.And(MadeUp{Withheld: renders.Gate.Withheld()})
	var standInErr error
	if r.HasSecretInputs = renders.HasSecretInputs(); r.HasSecretInputs && renders.StandIn != nil {
		if r.StandIn, standInErr = renders.StandIn(err != nil); fault.Is(standInErr, fault.Temporary) {
			return r, standInErr
		}
	}
	r.Disagrees = err != nil && (standInErr == nil || standInErr.Error() != err.Error())
	if r.HasSecretInputs && fault.Is(err, fault.Failed) {
		err = agreed(fault.Of(err), fault.Of(standInErr))
	}
	if renders.Gate.Withheld() {
		err = r.Doubt(err)
	}
	return r, err
}

var errBypassed = fault.Unverifiedf("it would get a secret in a way of which preflux cannot tell whether it is safe")

// bypassesGate reports whether a secret goes into the render that a closed gate has not seen.
func (renders Renders) bypassesGate() bool {
	return !renders.Gate.Open() && !renders.Gate.Withheld() && renders.HasSecretInputs()
}

// agreed keeps of an error what that of the stand-in render, which may be nil, says too.
func agreed(err, standIn *fault.Error) *fault.Error {
	if standIn == nil {
		standIn = &fault.Error{}
	}
	told := *err
	told.Cause = fmt.Sprint(memo.DigestOf(err.Message))
	if told.Message = mask.Message(err.Message, standIn.Message); err.Hint != standIn.Hint {
		told.Hint = ""
	}
	return &told
}

// A Preparer makes of a rendered object, or of a stand-in, what the controller would apply.
type Preparer func(object *unstructured.Unstructured, isStandIn bool)

// Build pairs the rendering's objects with their stand-ins. The caller must [Build.Finish] it.
func (r Rendering) Build(prepare Preparer) *Build {
	built := &Build{
		Manifests: r.manifests(func(o *render.Output) []render.Object { return o.Objects }, prepare),
		Hooks:     r.manifests(func(o *render.Output) []render.Object { return o.Hooks }, prepare),
		CRDs:      r.manifests(func(o *render.Output) []render.Object { return o.CRDs }, prepare),
		Notes:     r.Real.Notes, Reads: r.Real.Reads, StoredSize: r.Real.StoredSize, UnknownValues: r.Real.UnknownValues, OwnSchema: r.Real.OwnSchema,
	}
	if r.HasSecretInputs {
		built.public = r.Public
	}
	return built
}

func (r Rendering) manifests(list func(*render.Output) []render.Object, prepare Preparer) []*Manifest {
	from := map[*unstructured.Unstructured]render.Object{}
	parse := func(output *render.Output) (objects []*unstructured.Unstructured) {
		if output != nil {
			for _, object := range list(output) {
				parsed := flux.Parse(object.JSON)
				objects, from[parsed] = append(objects, parsed), object
			}
		}
		return objects
	}
	objects := parse(r.Real)
	standIns, agains := mask.Pair(objects, parse(r.StandIn)), mask.Pair(objects, parse(r.Again))
	variants := mask.Pair(objects, parse(r.Variant))

	manifests := make([]*Manifest, len(objects))
	for i, built := range objects {
		rendered, other := from[built], from[standIns[i]]
		m := &Manifest{
			File: rendered.File, Inputs: rendered.Inputs, Step: rendered.Step, Undefined: rendered.Undefined, Err: rendered.Err,
			Substituted: rendered.Template != nil, Encrypted: flux.StringAt(built, "sops", "mac") != "",
		}
		object := built.DeepCopy()
		prepare(object, false)
		m.Dropped = flux.Dropped(built, object)

		standIn := object
		switch {
		case standIns[i] != nil && (other.Err == nil || rendered.Err != nil):
			standIn = prepareAlike(standIns[i], built, object, prepare)
		case r.HasSecretInputs:
			standIn = r.Public().Blank(object)
		}
		m.Object = mask.New(object, standIn)
		if m.Tainted() && rendered.Template != nil && other.Template != nil {
			m.Template, m.StandInTemplate = flux.Parse(rendered.Template), flux.Parse(other.Template)
		}
		if r.Any() {
			variant := m.Object
			if variants[i] != nil && from[variants[i]].Err == nil {
				variant = mask.New(object, prepareAlike(variants[i], built, object, func(u *unstructured.Unstructured, _ bool) { prepare(u, false) }))
			}
			for _, part := range variant.Parts() {
				m.Unknown = append(m.Unknown, part.Path)
			}
			if variant.Tainted() || r.Withheld && r.Templated {
				m.MadeUp = r.MadeUp
			}
		}
		m.Withheld = m.Withheld || rendered.Withheld
		if agains[i] != nil {
			m.Again = agains[i]
			prepare(m.Again, false)
		} else if r.Again != nil {
			m.Again = r.Public().Blank(object)
		}
		if m.Err != nil && r.HasSecretInputs {
			m.Err = agreed(m.Err, other.Err)
		}
		if m.Err != nil && m.Withheld {
			m.Err = fault.Of(m.Doubt(m.Err))
		}
		manifests[i] = m
	}
	return manifests
}

// prepareAlike prepares a stand-in. A value that does not fit its field's type
// keeps it from being normalised, so the defaults that normalising added to the
// real object are then added to it.
func prepareAlike(standIn, built, prepared *unstructured.Unstructured, prepare Preparer) *unstructured.Unstructured {
	fits := flux.Fits(standIn) || !flux.Fits(built) || built.GetKind() == flux.SecretKind.Kind
	prepare(standIn, true)
	if !fits {
		mask.Complete(standIn, built, prepared)
	}
	return standIn
}

// WordsOf returns the words of some files and of other texts, read when they are first needed.
func WordsOf(files *tree.Tree, paths []string, texts ...string) func() mask.Words {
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
