package source

import (
	"cmp"
	"context"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source/remote"
)

func (r *Resolver) ociArtifact(ctx context.Context, ref flux.ID, object Object, isChart bool) (*Artifact, error) {
	spec, err := decodeSpec[sourcev1.OCIRepositorySpec](object.Unstructured)
	if err != nil {
		return nil, err
	}
	selected := cmp.Or(spec.Reference, &sourcev1.OCIRepositoryRef{})
	selector := cmp.Or(spec.LayerSelector, &sourcev1.OCILayerSelector{})
	image := remote.Image{
		URL:    spec.URL,
		Digest: selected.Digest, SemVer: selected.SemVer, Filter: selected.SemverFilter, Tag: selected.Tag,
		MediaType: selector.MediaType,
		Chart:     isChart,
	}
	if held := text(object.Unstructured, "status", "artifact", "revision"); spec.Suspend && held != "" {
		image.Digest = "sha256:" + hashOf(held)
	}
	access, err := r.access(ctx, ref, object)
	if err != nil {
		return nil, err
	}
	layer, err := r.Remote.Layer(ctx, image, access)
	if err != nil {
		return nil, err
	}
	a := &Artifact{Files: layer.Files, revision: layer.Revision, fetched: true}
	if selector.Operation == sourcev1.OCILayerCopy {
		return a, nil
	}
	return a, r.filter(ctx, a, rules{ignore: text(object.Unstructured, "spec", "ignore"), ignoreFiles: true})
}
