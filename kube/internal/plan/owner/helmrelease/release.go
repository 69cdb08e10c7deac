package helmrelease

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
	"github.com/preflux/preflux/kube/internal/source/chart"
)

// A release is a HelmRelease on one side of the change, with what it has installed so far.
type release struct {
	flux.DesiredRelease
	owner      *flux.Owner
	controller flux.Controller
	key        flux.ReleaseKey
	chart      *chart.Chart
	// unbumped is set if the chart's files change and its version does not, so that chart is the base's.
	unbumped bool

	// standIn and standInValues are nil if no stand-in render can be made.
	standIn       *helmv2.HelmRelease
	standInValues map[string]any
	// undecrypted is set if some values are made up, because preflux lacks a key.
	undecrypted bool
	// public returns the words of the chart and of the stand-in's spec. A template can
	// ask only for a key that it spells, so any other key of a secret is secret too.
	public func() mask.Words

	identity live.Identity
	// current is the HelmRelease in the cluster, and stored the latest release under key. Either may be nil.
	current *helmv2.HelmRelease
	stored  *flux.Release
	// replaces is set if the release that current made is uninstalled first.
	replaces bool
}

func readRelease(ctx context.Context, v *view.View, id flux.ID) (*release, error) {
	in, err := v.Spec(ctx, id)
	if err != nil {
		return nil, err
	}
	r := &release{owner: flux.OwnerOf(in.Real), controller: v.Controller(id), undecrypted: in.Undecrypted}
	if r.Object, err = flux.ReadHelmRelease(in.Real); err != nil {
		return nil, err
	}
	r.key = flux.ReleaseKeyOf(r.Object)
	if standIn, err := flux.ReadHelmRelease(in.StandIn); err == nil {
		r.standIn = standIn
	}
	current, err := v.Env.Flux.Local.Get(ctx, id)
	if err == nil && current != nil {
		r.current, err = flux.ReadHelmRelease(current)
	}
	if err == nil {
		err = r.findChart(ctx, v, in, current)
	}
	if err == nil {
		err = r.composeValues(ctx, v)
	}
	if err == nil {
		r.identity, err = v.Identity(ctx, id, r.Object.Spec.KubeConfig, cmp.Or(r.Object.Spec.ServiceAccountName, r.controller.DefaultAccount))
	}
	if err != nil {
		return nil, err
	}
	if r.replaces = r.Replaces(r.current); !r.replaces {
		r.stored, err = storedRelease(ctx, r.identity.Cluster, r.key)
	}
	return r, err
}

// upgrades reports whether Helm installs or upgrades the release.
func (r *release) upgrades() bool { return r.stored == nil || r.Upgrades(r.current, r.stored) }

func (r *release) serverSide() bool { return r.controller.ServerSide(r.Object, r.stored) }

// summary says what Helm does.
func (r *release) summary() redact.Text {
	verb := redact.Const("upgrade to")
	if r.replaces {
		verb = redact.Const("uninstall, then install")
	} else if r.stored == nil {
		verb = redact.Const("install")
	} else if r.stored.Chart.Metadata.Version == r.ChartVersion {
		verb = redact.Const("upgrade, keeping the chart")
	}
	version := r.ChartVersion
	if r.chart.RevisionVersioned {
		version, _, _ = strings.Cut(version, "+")
	}
	return redact.Sprintf("%s %s %s", verb, redact.Reference(r.Chart), redact.Reference(version))
}

// installedChart returns the chart of a live HelmRelease's latest release, if there is one.
func installedChart(current *helmv2.HelmRelease) result.Chart {
	if current == nil || len(current.Status.History) == 0 {
		return result.Chart{}
	}
	latest := current.Status.History.Latest()
	return chartOf(latest.ChartName, latest.ChartVersion)
}

func chartOf(name, version string) result.Chart {
	return result.Chart{Name: redact.Reference(name), Version: redact.Reference(version)}
}

// unlessUndecrypted turns a failure that made-up values may have caused into a lasting limit.
func (r *release) unlessUndecrypted(err error) error {
	if r.undecrypted && fault.Is(err, fault.Failed) {
		return fault.Unverifiedf("it cannot be rendered without values that are encrypted to a key that preflux lacks")
	}
	return err
}

func (r *release) findChart(ctx context.Context, v *view.View, in view.Input, current *unstructured.Unstructured) (err error) {
	if err := view.CheckSource(r.controller, r.owner); err != nil {
		return err
	}
	sameTemplate := flux.SameAt(in.Real, current, "spec", "chart") && flux.SameAt(in.Real, current, "spec", "chartRef")
	if len(in.Derived("spec", "chart")) > 0 && !sameTemplate {
		return fault.Unverifiedf("the chart's name or version comes from a secret, so preflux does not ask a repository for it")
	}
	fetch := func(side *view.View) (_ *chart.Chart, err error) {
		resolver := side.Resolver()
		if resolver.ChartLimits, err = side.ChartLimits(ctx, r.controller.Namespace); err != nil {
			return nil, err
		}
		resolver.DigestTracking = r.controller.TracksDigests()
		return resolver.Chart(ctx, in.Real)
	}
	if r.chart, err = fetch(v); err != nil {
		return v.SourceFailed(ctx, r.owner.Source, err)
	}
	if r.Object.Spec.ChartRef != nil { // The source then chooses the chart and its version.
		if err := v.TraceSources(ctx); err != nil {
			return err
		}
	}
	if r.chart.Dir != "" {
		v.Env.Ledger.AddInput(r.chart.Dir + "/")
	}
	// source-controller keeps the chart that it has packaged until its version changes.
	if v.Side == view.Merge && sameTemplate && r.chart.Dir != "" && !r.chart.RevisionVersioned {
		if old, err := fetch(v.OnBase()); err == nil && old.Name == r.chart.Name && old.Version == r.chart.Version {
			r.chart, r.unbumped = old, old.Files.ID(".") != r.chart.Files.ID(".")
		}
	}
	r.Chart, r.ChartVersion = r.chart.Name, r.chart.Version
	var files []string
	for name := range r.chart.Files.Files() {
		files = append(files, name)
	}
	spec, _ := json.Marshal(in.StandIn.Object["spec"]) // It came from JSON.
	r.public = build.WordsOf(r.chart.Files, files, string(spec), flux.IDOf(in.StandIn).String())
	return nil
}
