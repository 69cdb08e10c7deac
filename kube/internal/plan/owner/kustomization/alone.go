package kustomization

import (
	"context"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// BuildAlone runs kustomize on a folder that no known Kustomization names. It decrypts and fetches nothing.
func (t *Tools) BuildAlone(ctx context.Context, files *tree.Tree, dir string) error {
	_, err := t.workers.Kustomize(ctx, render.KustomizeJob{Spec: kustomizev1.KustomizationSpec{Path: dir}, BuildOnly: true}, render.KustomizeHost{
		Files: files,
	})
	return err
}
