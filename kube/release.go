package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/standin"
	"github.com/preflux/preflux/kube/internal/source/chart"
)

// A release is a HelmRelease on one side of the change, with what it has installed so far.
type release struct {
	flux.Wish
	owner      *flux.Owner
	controller flux.Controller
	place      flux.Place
	chart      *chart.Chart
	// unbumped is set if the chart's files change and its version does not, so that chart is the base's.
	unbumped bool

	// twin and twinValues are nil if no stand-in render can be made.
	twin       *helmv2.HelmRelease
	twinValues map[string]any
	blind      bool
	// known returns the words of the chart and of the twin's spec. A template can
	// ask only for a key that it spells, so any other key of a secret is secret too.
	known func() mask.Words

	access access
	// live is the HelmRelease in the cluster, and stored its place's latest release. Either may be nil.
	live   *helmv2.HelmRelease
	stored *flux.Release
	// replaces is set if the release that live made is uninstalled first.
	replaces bool
}

func (v *view) release(ctx context.Context, id flux.ID) (*release, error) {
	in, err := v.spec(ctx, id)
	if err != nil {
		return nil, err
	}
	r := &release{owner: flux.OwnerOf(in.Real), controller: v.controller(id), blind: in.blind}
	if r.Object, err = flux.ReadHelmRelease(in.Real); err != nil {
		return nil, err
	}
	r.place = flux.PlaceOf(r.Object)
	if r.twin, err = flux.ReadHelmRelease(in.Twin); err != nil {
		r.twin = nil
	}
	live, err := v.get(ctx, v.home, id)
	if err == nil && live != nil {
		r.live, err = flux.ReadHelmRelease(live)
	}
	if err == nil {
		err = v.findChart(ctx, r, in, live)
	}
	if err == nil {
		err = v.composeValues(ctx, r)
	}
	if err == nil {
		r.access, err = v.access(ctx, id, r.Object.Spec.KubeConfig, cmp.Or(r.Object.Spec.ServiceAccountName, r.controller.DefaultAccount))
	}
	if err != nil {
		return nil, err
	}
	if r.replaces = r.Replaces(r.live); !r.replaces {
		r.stored, err = storedRelease(ctx, r.access.site, r.place)
	}
	return r, err
}

// upgrades reports whether Helm installs or upgrades the release.
func (r *release) upgrades() bool { return r.stored == nil || r.Upgrades(r.live, r.stored) }

func storedRelease(ctx context.Context, s *site, place flux.Place) (*flux.Release, error) {
	secrets, err := s.list(ctx, flux.SecretKind, cluster.Selector{Namespace: place.StorageNamespace, Labels: place.StorageLabels()})
	switch {
	case cluster.Denied(err):
		return nil, unlessDenied(err, cluster.Resource{Name: "secrets"})
	case cluster.Refusal(err):
		return nil, fault.Failf("the release's name or storage namespace is not valid").Fix("Correct spec.releaseName or spec.storageNamespace.")
	case err != nil:
		return nil, err
	}
	return flux.LatestRelease(secrets)
}

func (v *view) composeValues(ctx context.Context, r *release) (err error) {
	var inputs data
	for _, ref := range r.Object.Spec.ValuesFrom {
		id := flux.NewID(schema.GroupKind{Kind: ref.Kind}, r.Object.Namespace, ref.Name)
		err := inputs.read(ctx, v, id, ref.Optional, func(key, value string) string {
			var document map[string]any
			if !readsWhole(r.Object, id, key) || yaml.Unmarshal([]byte(value), &document) != nil {
				return standin.Text(value)
			}
			if id.GroupKind == flux.SecretKind {
				v.net.Add(mask.Strings(document)...)
			}
			twin, _ := json.Marshal(r.known().StandIn(document)) // It came from JSON.
			return string(twin)
		})
		if err != nil {
			return err
		}
	}
	r.blind = r.blind || inputs.blind
	if r.Values, err = inputs.entries.Values(ctx, r.Object); err != nil {
		return r.unlessBlind(err)
	}
	if r.twin != nil {
		references := r.Object.DeepCopy()
		references.Spec.Values = r.twin.Spec.Values
		if r.twinValues, err = inputs.twins.Values(ctx, references); err != nil {
			r.twin = nil
		}
	}
	return nil
}

// readsWhole reports whether a release reads an entry as a file of values, rather than as one value.
func readsWhole(hr *helmv2.HelmRelease, id flux.ID, key string) bool {
	return !slices.ContainsFunc(hr.Spec.ValuesFrom, func(ref helmv2.ValuesReference) bool {
		return ref.Kind == id.Kind && ref.Name == id.Name && ref.GetValuesKey() == key && ref.TargetPath != ""
	})
}

// unlessBlind turns a failure that made-up values may have caused into a lasting limit.
func (r *release) unlessBlind(err error) error {
	if r.blind && fault.Is(err, fault.Failed) {
		return fault.Unverifiedf("it cannot be rendered without values that are encrypted to a key that preflux lacks")
	}
	return err
}

func (v *view) findChart(ctx context.Context, r *release, in input, live *unstructured.Unstructured) (err error) {
	if err := checkSource(r.controller, r.owner); err != nil {
		return err
	}
	sameTemplate := sameAt(in.Real, live, "spec", "chart") && sameAt(in.Real, live, "spec", "chartRef")
	if len(in.Derived("spec", "chart")) > 0 && !sameTemplate {
		return fault.Unverifiedf("the chart's name or version comes from a secret, so preflux does not ask a repository for it")
	}
	fetch := func(v *view) (*chart.Chart, error) {
		resolver := v.resolver()
		resolver.DigestTracking = r.controller.TracksDigests()
		return resolver.Chart(ctx, in.Real)
	}
	if r.chart, err = fetch(v); err != nil {
		return v.sourceFailed(ctx, r.owner.Source, err)
	}
	if r.chart.Dir != "" {
		v.restsOn(r.chart.Dir + "/")
	}
	// source-controller keeps the chart that it has packaged until its version changes.
	if !v.onBase && sameTemplate && r.chart.Dir != "" && !r.chart.RevisionVersioned {
		if old, err := fetch(v.view(v.world, true)); err == nil && old.Name == r.chart.Name && old.Version == r.chart.Version {
			r.chart, r.unbumped = old, old.Files.ID(".") != r.chart.Files.ID(".")
		}
	}
	r.Chart, r.ChartVersion = r.chart.Name, r.chart.Version
	var files []string
	for name := range r.chart.Files.Files() {
		files = append(files, name)
	}
	r.known = wordsOf(r.chart.Files, files, string(encode(in.Twin.Object["spec"])), r.owner.ID.String())
	return nil
}
