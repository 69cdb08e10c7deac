package kustomize

import (
	"cmp"
	"slices"
	"strings"

	fluxkustomize "github.com/fluxcd/pkg/kustomize"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// loadTop makes the kustomization that Flux writes at spec.path, and loads all that it includes.
// Flux's own generator works only on a disk.
func (b *build) loadTop() error {
	dir := place{path: tree.Clean(b.job.Spec.Path)}
	if e := b.files.entry(dir); !e.Exists {
		return fault.Failf("the path %s does not exist in the source", dir.path).Lacking(dir.path).
			Fix("%s", b.suggest(dir, "Restore the folder, or correct spec.path. Git keeps no empty folder."))
	} else if !e.IsFolder {
		return fault.Failf("the path %s is a file", dir.path).Fix("Set spec.path to a folder.")
	}
	top := b.newLayer(dir)
	b.top = top
	if top.written == nil {
		top.spec = &types.Kustomization{
			TypeMeta:  types.TypeMeta{APIVersion: types.KustomizationVersion, Kind: types.KustomizationKind},
			Resources: b.scan(dir, "./"),
		}
		if len(top.spec.Resources) == 0 {
			top.spec.Namespace = "_placeholder" // Kustomize refuses an empty file.
		}
	} else {
		var err error
		if top.spec, err = kustfile.Parse(top.written); err != nil {
			return b.brokenLayer(top, err)
		}
		if len(top.spec.Resources) == 0 {
			top.spec.BuildMetadata = []string{types.OriginAnnotations}
		}
	}
	if err := b.applySpec(top.spec); err != nil {
		return err
	}
	return b.include(top, 0)
}

// scan returns the resources in a folder without a kustomization file, each after prefix.
func (b *build) scan(dir place, prefix string) []string {
	b.scanned = append(b.scanned, dir)
	var resources []string
	for _, member := range b.files.entry(dir).Members {
		name, isFolder := strings.CutSuffix(member, "/")
		switch {
		case !isFolder && !kustfile.IsManifest(name):
		case !isFolder || slices.ContainsFunc(b.files.entry(dir.member(name)).Members, isKustomizationName):
			resources = append(resources, prefix+name)
		default:
			resources = append(resources, b.scan(dir.member(name), prefix+member)...)
		}
	}
	return resources
}

func isKustomizationName(member string) bool { return slices.Contains(kustfile.Names, member) }

// applySpec edits the top kustomization as the Kustomization's spec says.
func (b *build) applySpec(k *types.Kustomization) error {
	spec := b.job.Spec
	k.Namespace = cmp.Or(spec.TargetNamespace, k.Namespace)
	k.NamePrefix = cmp.Or(spec.NamePrefix, k.NamePrefix)
	k.NameSuffix = cmp.Or(spec.NameSuffix, k.NameSuffix)
	k.Patches = append(k.Patches, kustfile.Patches(spec.Patches)...)

	for _, component := range spec.Components {
		if !fluxkustomize.IsLocalRelativePath(component) {
			return fault.Failf("the component %s is not a local, relative path", component).
				Fix("Give its path from spec.path, or list it in the kustomization file.")
		}
		if p, inside := b.top.dir.join(component); !spec.IgnoreMissingComponents || inside && b.files.entry(p).Exists {
			k.Components = append(k.Components, component)
		}
	}

	for _, image := range spec.Images {
		switch i := slices.IndexFunc(k.Images, func(old types.Image) bool { return old.Name == image.Name }); {
		case i < 0:
			k.Images = append(k.Images, kustfile.Image(image))
		case b.job.ReplaceImages:
			k.Images[i] = kustfile.Image(image)
		default:
			old := &k.Images[i]
			old.NewName = cmp.Or(image.NewName, old.NewName)
			if image.NewTag != "" || image.Digest != "" {
				old.NewTag, old.Digest = image.NewTag, image.Digest
			}
		}
	}

	if len(spec.BuildMetadata) > 0 {
		k.BuildMetadata = nil
		for _, option := range spec.BuildMetadata {
			k.BuildMetadata = append(k.BuildMetadata, string(option))
		}
	}
	return nil
}
