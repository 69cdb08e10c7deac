package kustomize

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resource"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/locate"
)

var resources = provider.NewDefaultDepProvider().GetResourceFactory()

var errInvalid = fault.Failf("the result is not a valid Kubernetes object")

// encode returns what kustomize has built as JSON, with the place of each object.
func (b *build) encode(built []*resource.Resource) ([]job.Object, error) {
	declared := make([]declaration, len(built))
	if b.job.Lint {
		declared = b.trace(built)
	}
	objects := make([]job.Object, len(built))
	for i, res := range built {
		if err := b.unmountOrigin(res); err != nil {
			return nil, err
		}
		o := job.Object{Written: writtenID(res), File: declared[i].file, Inputs: declared[i].inputs}
		if o.Written.APIVersion == "" || o.Written.Kind == "" || o.Written.Name == "" {
			return nil, b.atObject(o, "", fault.Failf("an object of kind %q has no apiVersion or no name", o.Written.Kind).Fix("Add it."))
		}
		var err error
		if o.JSON, err = res.MarshalJSON(); err != nil {
			return nil, b.diagnose(err)
		}
		objects[i] = o
	}
	return objects, b.limits.TooMany(len(objects))
}

func writtenID(res *resource.Resource) job.ObjectID {
	return job.ObjectID{APIVersion: res.GetApiVersion(), Kind: res.GetKind(), Namespace: res.GetNamespace(), Name: res.GetName()}
}

// postBuild decrypts, substitutes and parses what kustomize has built.
func (b *build) postBuild(built job.Output) (*job.Output, error) {
	checkVariables := sync.OnceValue(b.checkVariables)
	objects := make([]job.Object, 0, len(built.Objects))
	seen := make(map[job.ObjectID]bool, len(built.Objects))
	for _, o := range built.Objects {
		asBuilt := o
		place := func(err error, text string) *fault.Error { return b.atObject(o, text, err) }
		switch plain, err := b.decryptObject(o); {
		case fault.Is(err, fault.Temporary):
			return nil, err
		case err != nil:
			o.Err = place(fmt.Errorf("cannot decrypt it: %w", err), "")
		default:
			o.JSON = plain
		}

		// An object that stays encrypted is substituted too, so that it gets its true name.
		if b.substitutes(o.JSON) {
			if err := checkVariables(); err != nil {
				return nil, err
			}
			var vars map[string]string
			vars, o.Withheld = b.variablesFor(o.JSON)
			switch substituted, undefined, err := b.substitute(o.JSON, vars); {
			case err == nil && !bytes.Equal(substituted, o.JSON):
				o.JSON, o.Template, o.Undefined = substituted, o.JSON, undefined
			case err == nil || o.Err != nil:
			case errors.Is(err, errBadExpression):
				o.Err = cmp.Or(b.findBadExpression(asBuilt, built.Reads), place(err, ""))
			case len(undefined) > 0:
				o.Err = place(err, "${"+undefined[0])
			default:
				o.Err = place(fmt.Errorf("cannot substitute variables: %w", err), "")
			}
		}

		parsed, id := b.parse(o)
		if seen[id] && o.Err == nil && !b.job.StandIns && len(parsed) == 1 {
			parsed[0].Err = place(fault.Failf("with its variables' values, it has the name of another object").Fix("Remove or rename one."), "")
		}
		if parsed == nil {
			o.Err = place(errInvalid.Fix("Check that apiVersion and kind are strings."), "")
			if o.Template != nil {
				o.JSON, o.Template = o.Template, nil
			}
			parsed = []job.Object{o}
		}
		seen[id] = true
		objects = append(objects, parsed...)
		for i, note := range built.Notes {
			if note.Object == o.Written && id.Name != "" {
				built.Notes[i].Object = id
			}
		}
	}
	built.Objects = objects
	return &built, b.limits.TooMany(len(objects))
}

// parse returns what Flux takes an object for: itself, its items, or an empty
// slice for one without a name or for a kustomization file. It returns nil if Flux refuses it.
func (b *build) parse(o job.Object) ([]job.Object, job.ObjectID) {
	var u unstructured.Unstructured
	if u.UnmarshalJSON(o.JSON) != nil {
		return nil, job.ObjectID{}
	}
	parsed := []job.Object{}
	if items, isList := u.Object["items"].([]any); isList {
		for _, item := range items {
			var err error
			if o.JSON, err = json.Marshal(item); err != nil {
				return nil, job.ObjectID{}
			}
			o.Template = nil
			parsed = append(parsed, o)
		}
	} else if ssautils.IsKubernetesObject(&u) && !ssautils.IsKustomization(&u) {
		parsed = append(parsed, o)
	}
	return parsed, idOf(&u)
}

func idOf(u *unstructured.Unstructured) job.ObjectID {
	return job.ObjectID{APIVersion: u.GetAPIVersion(), Kind: u.GetKind(), Namespace: u.GetNamespace(), Name: u.GetName()}
}

// atObject points an error at an object in its file, or at the first line from there that holds text.
func (b *build) atObject(o job.Object, text string, err error) *fault.Error {
	if o.File == "" {
		return fault.Of(err).At("", 0)
	}
	data := b.files.original(place{path: o.File}).Data
	line := locate.Line(data, o.Written.Kind, o.Written.Name, "")
	if lines := bytes.SplitAfterN(data, []byte("\n"), line); len(lines) > 0 {
		line += locate.Text(lines[len(lines)-1], text) - 1
	}
	return fault.Of(err).At(o.File, line)
}
