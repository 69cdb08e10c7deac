package source

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

const (
	generatorLabel      = "source.extensions.fluxcd.io/generator"
	reconcileAnnotation = "source.extensions.fluxcd.io/reconcile"
)

// placeholder matches a capture of a path pattern, such as {app}.
var placeholder = regexp.MustCompile(`\{[A-Za-z_][A-Za-z0-9_]*\}`)

// A generator is an ArtifactGenerator.
type generator struct {
	Sources     []struct{ Alias, Kind, Namespace, Name string }
	PathPattern string
	Artifacts   []output

	namespace string
	disabled  bool
	// limit is set if it has a field that preflux does not know.
	limit error
}

// An output is one ExternalArtifact of a generator or, with a path pattern, the template of several.
type output struct {
	Name, Namespace, Revision string
	Copy                      []copyOperation

	generator *generator
}

// source returns the source that a path such as @alias/apps/** begins with, and the rest of the path.
func (g *generator) source(aliased string) (_ flux.ID, rest string, _ error) {
	alias, rest, _ := strings.Cut(aliased, "/")
	for _, s := range g.Sources {
		if "@"+s.Alias == alias {
			return sourceID(s.Kind, cmp.Or(s.Namespace, g.namespace), s.Name), rest, nil
		}
	}
	return flux.ID{}, "", fault.Failf("its ArtifactGenerator has no source %q", alias).Fix("Begin the path with @ and an alias from spec.sources.")
}

// inputs returns the sources that the output copies from.
func (o output) inputs() []flux.ID {
	var refs []flux.ID
	for _, op := range o.Copy {
		if ref, _, err := o.generator.source(op.From); err == nil {
			refs = append(refs, ref)
		}
	}
	return refs
}

// outputsNamed returns the output of that very name, or else the templates that could give it.
func (r *Resolver) outputsNamed(ctx context.Context, ref flux.ID) ([]output, error) {
	objects, err := r.Objects.Generators(ctx)
	if err != nil {
		return nil, err
	}
	var templates []output
	for _, object := range objects {
		g, err := decodeSpec[generator](object)
		if err != nil {
			continue // The server refuses it, which is reported for its owner.
		}
		g.namespace, g.disabled = object.GetNamespace(), strings.EqualFold(object.GetAnnotations()[reconcileAnnotation], "disabled")
		for _, out := range g.Artifacts {
			if namespace := cmp.Or(out.Namespace, g.namespace); namespace != ref.Namespace && !compileTemplate(namespace).MatchString(ref.Namespace) {
				continue
			}
			out.generator, g.limit = &g, flux.CheckFields(object)
			if out.Name == ref.Name && g.PathPattern == "" {
				return []output{out}, nil
			}
			if g.PathPattern != "" && compileTemplate(out.Name).MatchString(ref.Name) {
				templates = append(templates, out)
			}
		}
	}
	return templates, nil
}

// compileTemplate returns an expression with one group for each placeholder.
func compileTemplate(template string) *regexp.Regexp {
	literals := placeholder.Split(template, -1)
	for i, literal := range literals {
		literals[i] = regexp.QuoteMeta(literal)
	}
	return regexp.MustCompile("^" + strings.Join(literals, "([^/]+)") + "$")
}

func (r *Resolver) generated(ctx context.Context, ref flux.ID, state *reading) (*Artifact, error) {
	outputs, err := r.outputsNamed(ctx, ref)
	if err != nil {
		return nil, err
	}
	for _, out := range outputs {
		if out.generator.limit != nil {
			return nil, out.generator.limit
		}
		if out.generator.disabled {
			return nil, fault.Unverifiedf("its ArtifactGenerator is disabled, so it keeps content that preflux cannot see")
		}
		if out.generator.PathPattern != "" {
			if out, err = r.expand(ctx, out, ref, state); err != nil {
				return nil, err
			}
		}
		if out.Name == ref.Name {
			return r.generate(ctx, out, state)
		}
	}
	object, err := r.Objects.Get(ctx, ref)
	switch {
	case err != nil:
		return nil, err
	case object.Unstructured == nil:
		return nil, missing()
	case object.GetLabels()[generatorLabel] != "":
		return nil, fault.Failf("no ArtifactGenerator makes this artifact any more").Fix("List it in a generator's spec.artifacts, or stop referring to it.")
	}
	return nil, unsupported(ref.Kind)
}

// expand fills a template in for the folder that gives it the wanted name. It returns the zero output if none does.
func (r *Resolver) expand(ctx context.Context, template output, wanted flux.ID, state *reading) (output, error) {
	ref, pattern, err := template.generator.source(template.generator.PathPattern)
	if err != nil {
		return output{}, err
	}
	source, err := r.artifact(ctx, ref, state)
	if err != nil {
		return output{}, err
	}
	keys, matcher := placeholder.FindAllString(pattern, -1), compileTemplate(pattern)
	for _, dir := range foldersAt(source.Files, "", strings.Count(pattern, "/")) {
		values := matcher.FindStringSubmatch(dir)
		fill := func(text string) string {
			return placeholder.ReplaceAllStringFunc(text, func(key string) string {
				if i := slices.Index(keys, key); i >= 0 {
					return values[i+1]
				}
				return key
			})
		}
		if values == nil || strings.ToLower(fill(template.Name)) != wanted.Name ||
			template.Namespace != "" && strings.ToLower(fill(template.Namespace)) != wanted.Namespace {
			continue
		}
		template.Name, template.Copy = wanted.Name, slices.Clone(template.Copy)
		for i, op := range template.Copy {
			template.Copy[i].From, template.Copy[i].To = fill(op.From), fill(op.To)
		}
		return template, nil
	}
	return output{}, nil
}

// foldersAt returns the paths of the folders that have so many parents.
func foldersAt(t *tree.Tree, prefix string, parents int) []string {
	var dirs []string
	for e := range t.Entries() {
		switch {
		case e.Kind != tree.Folder:
		case parents == 0:
			dirs = append(dirs, prefix+e.Name)
		default:
			dirs = append(dirs, foldersAt(e.Tree, prefix+e.Name+"/", parents-1)...)
		}
	}
	return dirs
}

func (r *Resolver) generate(ctx context.Context, out output, state *reading) (*Artifact, error) {
	a := &Artifact{}
	for _, op := range out.Copy {
		ref, pattern, err := out.generator.source(op.From)
		if err != nil {
			return nil, err
		}
		source, err := r.artifact(ctx, ref, state)
		if err != nil {
			return nil, err
		}
		if err = r.copy(ctx, a, op, source, pattern); err == nil {
			err = r.Repo.Limits().Check(a.Files.Count())
		}
		if err != nil {
			return nil, fmt.Errorf("copying %s to %s: %w", op.From, op.To, err)
		}
	}
	if err := r.filter(ctx, a, rules{}); err != nil {
		return nil, err
	}
	// The real digest is that of an archive, which changes when the content id does.
	a.revision, a.unsettled = "latest@sha256:"+a.Files.ID("."), true
	if ref, _, err := out.generator.source(out.Revision); err == nil {
		source, err := r.artifact(ctx, ref, state)
		if err != nil {
			return nil, err
		}
		a.revision, a.unsettled = source.revision, source.unsettled
	}
	return a, nil
}
