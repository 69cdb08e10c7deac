package kustomize

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/tree"
)

// Objects are traced to their files by kustomize's origin annotation, which is then removed.
const originKey = "config.kubernetes.io/origin"

// errTraceShows says that a replacement has copied the annotation to where Flux would not have it.
var errTraceShows = errors.New("tracing changed the build")

func withOrigins(buildMetadata []string) []string {
	return append(slices.Clone(buildMetadata), types.OriginAnnotations)
}

// keepsOrigins reports whether Flux's own build leaves the annotation on.
func (b *build) keepsOrigins() bool {
	return slices.Contains(b.top.spec.BuildMetadata, types.OriginAnnotations)
}

// readOrigin sets an object's File and Inputs, and leaves the annotation as Flux would have it.
func (b *build) readOrigin(res *resource.Resource, o *job.Object, traced bool) error {
	if !traced && !b.keepsOrigins() {
		return nil
	}
	origin, err := res.GetOrigin()
	if err != nil || origin == nil {
		return nil //nolint:nilerr // A patch may have replaced the annotations.
	}
	file := &origin.Path
	if origin.ConfiguredIn != "" {
		file = &origin.ConfiguredIn
	}
	if p, mounted := placeOf(path.Join(b.top.dir.abs(), *file)); mounted && origin.Repo == "" && !strings.Contains(*file, ":/") {
		if base := b.baseOf(p.tree); base != nil {
			// Name the repository, where the annotation names its mount.
			remote := kustfile.Repository(base.spec)
			if inner, inside := tree.Within(base.dir.path, p.path); inside {
				p.path = path.Join(remote.Path, inner)
			}
			origin.Repo, origin.Ref, *file = remote.Repo, remote.Ref, p.path
			o.File = b.fileOf(base.user)
		} else {
			o.File, o.Inputs = p.path, b.inputsOf(res, p)
		}
	} else {
		o.File = b.fetcherOf(*file)
	}
	if !b.keepsOrigins() {
		origin = nil
	}
	if err := res.SetOrigin(origin); err != nil {
		return fmt.Errorf("tracing an object: %w", err)
	}
	return nil
}

// fileOf returns the file in the artifact that holds or fetches a layer, if there is one.
func (b *build) fileOf(l *layer) string {
	switch {
	case l.dir.tree != 0:
		return b.fileOf(b.baseOf(l.dir.tree).user)
	case l.written == nil:
		return ""
	}
	return l.file.path
}

// fetcherOf returns the kustomization file that names a remote file, whose URL kustomize has mangled into a path.
func (b *build) fetcherOf(mangled string) string {
	for _, l := range b.layers {
		if l.spec != nil && slices.ContainsFunc(l.spec.Resources, func(target string) bool {
			return kustfile.IsURL(target) && path.Base(target) == path.Base(mangled)
		}) {
			return b.fileOf(l)
		}
	}
	return ""
}

// inputsOf returns the files that generators pack into an object that comes from a file.
func (b *build) inputsOf(res *resource.Resource, file place) []string {
	kind := res.GetKind()
	if kind != "ConfigMap" && kind != "Secret" {
		return nil
	}
	// The object's name may have gained a prefix, a suffix and a hash.
	var name string
	home := b.byDir[file.parent()]
	if home == nil || home.file != file || home.spec == nil {
		home, name = nil, res.GetName()
	} else {
		for _, g := range kustfile.Generators(home.spec) {
			if g.Kind == kind && len(g.Name) > len(name) && strings.Contains(res.GetName(), g.Name) {
				name = g.Name
			}
		}
	}
	var inputs []string
	for _, l := range b.layers {
		if l.spec == nil || l.dir.tree != 0 {
			continue
		}
		for _, g := range kustfile.Generators(l.spec) {
			if g.Kind != kind || g.Name != name || l != home && !g.Amends {
				continue
			}
			for _, input := range g.Inputs {
				if p, inside := l.dir.join(input); inside && !kustfile.IsURL(input) {
					inputs = append(inputs, p.path)
				}
			}
		}
	}
	slices.Sort(inputs)
	return slices.Compact(inputs)
}
