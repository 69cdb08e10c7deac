package source

import (
	"context"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// Publisher returns a source's address without its version, if all that it serves is published outside
// the planned repository. Otherwise it returns "". A branch is part of the address, since anyone may make one.
func (r *Resolver) Publisher(ctx context.Context, ref flux.ID) (string, error) {
	if r.isMapped(ref) || ref.Kind == sourcev1.ExternalArtifactKind {
		return "", nil
	}
	object, err := r.load(ctx, ref)
	if err != nil {
		return "", err
	}
	url := strings.TrimSuffix(text(object.Unstructured, "spec", "url"), "/")
	if ref.Kind != sourcev1.GitRepositoryKind {
		return url, nil
	}
	spec, err := decodeSpec[sourcev1.GitRepositorySpec](object.Unstructured)
	if err != nil || len(spec.Include) > 0 || RepositoryOf(url) == RepositoryOf(r.URL) {
		return "", err
	}
	if ref := spec.Reference; ref != nil && !strings.HasPrefix(ref.Name, "refs/tags/") {
		url += " " + ref.Branch + " " + ref.Name
	}
	return strings.TrimSpace(url), nil
}

// ChartPublisher is [Resolver.Publisher] for a HelmRelease's chart, whose name is part of the address.
func (r *Resolver) ChartPublisher(ctx context.Context, helmRelease *unstructured.Unstructured) (string, error) {
	o, err := r.order(ctx, helmRelease)
	if err != nil {
		return "", err
	}
	address, err := r.Publisher(ctx, o.source)
	if address == "" || o.spec.Chart == "" {
		return address, err
	}
	return address + "/" + strings.TrimPrefix(o.spec.Chart, "./"), nil
}

// ChartCode stands for the code of a chart that lies in an artifact, as [chart.Code] has it.
func (r *Resolver) ChartCode(ctx context.Context, helmRelease *unstructured.Unstructured) (memo.Digest, error) {
	o, err := r.order(ctx, helmRelease)
	if err != nil {
		return memo.Digest{}, err
	}
	a, err := r.Artifact(ctx, o.source)
	if err != nil {
		return memo.Digest{}, err
	}
	return chart.Code(a.Files, tree.Clean(o.spec.Chart), o.spec.values().Paths)
}
