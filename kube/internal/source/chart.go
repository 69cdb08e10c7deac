package source

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/remote"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// Chart returns the chart that source-controller would package for a HelmRelease.
func (r *Resolver) Chart(ctx context.Context, helmRelease *unstructured.Unstructured) (*chart.Chart, error) {
	o, err := r.order(ctx, helmRelease)
	switch {
	case err != nil:
		return nil, err
	case o.helmChart == flux.ID{}:
		return r.packagedChart(ctx, o.source)
	case o.source.Kind == sourcev1.HelmRepositoryKind:
		c, err := r.repositoryChart(ctx, o)
		return c, about(o.source, err)
	case o.source.Kind == sourcev1.OCIRepositoryKind:
		return nil, about(o.source, fault.Unverifiedf("preflux does not know how Flux builds spec.chart from an OCIRepository").Fix("Refer to it with spec.chartRef."))
	}
	a, err := r.Artifact(ctx, o.source)
	if err != nil {
		return nil, err
	}
	c, err := r.folderChart(ctx, o, a)
	return c, about(o.source, err)
}

func (r *Resolver) repositoryChart(ctx context.Context, o order) (*chart.Chart, error) {
	object, err := r.load(ctx, o.source)
	if err != nil {
		return nil, err
	}
	access, err := r.access(ctx, o.source, object)
	if err != nil {
		return nil, err
	}
	url := text(object.Unstructured, "spec", "url")
	if isOCI := text(object.Unstructured, "spec", "type") == sourcev1.HelmRepositoryTypeOCI; isOCI != strings.HasPrefix(url, sourcev1.OCIRepositoryPrefix) {
		return nil, fault.Failf("the repository's type and URL disagree").Fix("Set spec.type to oci for an oci:// URL, and for no other.")
	}
	if name := o.spec.Verify.SecretRef.Name; name != "" && strings.HasPrefix(url, sourcev1.OCIRepositoryPrefix) {
		if err := r.require(ctx, reference{"the chart's verify.secretRef", flux.NewID(flux.SecretKind, o.source.Namespace, name)}); err != nil {
			return nil, err
		}
	}
	query := remote.ChartQuery{Repository: url, Name: o.spec.Chart, Version: o.spec.Version, Limits: r.ChartLimits, Repackaged: len(o.spec.values().Paths) > 0}
	files, err := r.Remote.Chart(ctx, query, access)
	if err != nil {
		return nil, err
	}
	return r.finish(ctx, o, files, files, "")
}

// folderChart builds the chart at a path of an artifact.
func (r *Resolver) folderChart(ctx context.Context, o order, a *Artifact) (*chart.Chart, error) {
	builder := chart.Builder{
		Limits: r.ChartLimits,
		Unpack: func(archive tree.Entry) (*tree.Tree, error) { return r.Remote.Unpack(ctx, archive, true) },
		Download: func(repository, name, version string) (*tree.Tree, error) {
			access, err := r.dependencyAccess(ctx, o.source.Namespace, repository)
			if err != nil {
				return nil, err
			}
			return r.Remote.Chart(ctx, remote.ChartQuery{Repository: repository, Name: name, Version: version, Limits: r.ChartLimits, Repackaged: true}, access)
		},
	}
	files, err := builder.Build(ctx, a.Files, o.spec.Chart)
	if err != nil {
		return nil, err
	}
	var build string
	if o.spec.ReconcileStrategy == sourcev1.ReconcileStrategyRevision {
		build = shortHash(a.revision)
	}
	c, err := r.finish(ctx, o, files, a.Files, build)
	if err != nil {
		return nil, err
	}
	if a.Files.Sub(tree.Clean(o.spec.Chart)) != nil {
		c.Dir = a.RepoPath(o.spec.Chart)
	}
	c.RevisionVersioned = build != "" && a.unsettled
	return c, nil
}

// dependencyAccess borrows from a live HelmRepository with the same URL, as source-controller does.
func (r *Resolver) dependencyAccess(ctx context.Context, namespace, url string) (remote.Access, error) {
	if r.HelmRepositories != nil {
		live, err := r.HelmRepositories(ctx, namespace)
		if fault.Is(err, fault.Temporary) {
			return remote.Access{}, err
		}
		for _, repository := range live {
			if sameURL(text(repository, "spec", "url"), url) {
				return r.access(ctx, sourceID(sourcev1.HelmRepositoryKind, namespace, repository.GetName()), Object{Unstructured: repository})
			}
		}
	}
	return remote.Access{Lacking: "preflux knows no live HelmRepository with this URL, whose credentials it could use"}, nil
}

// finish merges the values files in. They add the HelmChart's generation to the version's build metadata.
func (r *Resolver) finish(ctx context.Context, o order, files, valuesFrom *tree.Tree, build string) (*chart.Chart, error) {
	values := o.spec.values()
	if len(values.Paths) == 0 {
		return chart.New(files, build)
	}
	files, err := values.Apply(files, valuesFrom)
	if err != nil {
		return nil, err
	}
	generation, err := r.generation(ctx, o)
	if err != nil {
		return nil, err
	}
	return chart.New(files, strings.TrimPrefix(build+"."+strconv.FormatInt(generation, 10), "."))
}

// generation returns the one that the HelmChart will have once it has this side's spec.
func (r *Resolver) generation(ctx context.Context, o order) (int64, error) {
	live, err := r.Objects.Live(ctx, o.helmChart)
	if err != nil || live == nil {
		return 1, err
	}
	if spec, err := decodeSpec[chartSpec](live); err == nil && spec.same(o.spec) {
		return live.GetGeneration(), nil
	}
	return live.GetGeneration() + 1, nil
}

// packagedChart returns the chart of a source whose artifact helm-controller loads as it is.
func (r *Resolver) packagedChart(ctx context.Context, ref flux.ID) (*chart.Chart, error) {
	var a *Artifact
	var err error
	if ref.Kind == sourcev1.OCIRepositoryKind && !r.isMapped(ref) {
		var object Object
		if object, err = r.load(ctx, ref); err == nil {
			a, err = r.ociArtifact(ctx, ref, object, true)
		}
		err = about(ref, err)
	} else {
		a, err = r.Artifact(ctx, ref)
	}
	if err != nil {
		return nil, err
	}
	c, err := r.unwrap(a, r.isMapped(ref))
	return c, about(ref, err)
}

// unwrap takes the chart out of its artifact. A mapped source may name the chart's own folder.
func (r *Resolver) unwrap(a *Artifact, mapped bool) (*chart.Chart, error) {
	members, dir := a.Files, "."
	if mapped && members.ID("Chart.yaml") != "" {
		members = placed("chart", members.AsEntry(""))
	} else if top := slices.Collect(members.Entries()); len(top) > 0 {
		dir = top[0].Name
	}
	files, err := chart.Unwrap(members)
	if err != nil {
		return nil, err
	}
	c, err := chart.New(files, "")
	if err != nil {
		return nil, err
	}
	if tag, _, tagged := strings.Cut(a.revision, "@"); tagged && !a.unsettled && !sameVersion(tag, c.Version) {
		return nil, fault.Failf("the tag %s holds version %s of the chart, which helm-controller refuses", tag, c.Version).
			Fix("Publish the chart under the tag of its own version.")
	}
	if r.DigestTracking {
		if c, err = chart.New(files, shortHash(a.revision)); err != nil {
			return nil, err
		}
		c.RevisionVersioned = a.unsettled
	}
	c.Dir = a.RepoPath(dir)
	return c, nil
}

// sameVersion holds for any tag that is not a version.
func sameVersion(tag, version string) bool {
	tagged, err := semver.NewVersion(strings.ReplaceAll(tag, "_", "+"))
	if err != nil {
		return true
	}
	v, err := semver.NewVersion(version)
	return err == nil && tagged.Equal(v)
}

func shortHash(revision string) string {
	const digits = 12
	hash := hashOf(revision)
	return hash[:min(len(hash), digits)]
}
