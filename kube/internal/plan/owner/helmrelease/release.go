package helmrelease

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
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
	// presumed is set if source-controller keeps a chart that it packaged earlier, and chart is what Git has now.
	presumed bool

	// standIn and standInValues are nil if no stand-in render can be made.
	standIn       *helmv2.HelmRelease
	standInValues map[string]any
	// input is the HelmRelease with its origins, and inputs are the objects in its valuesFrom.
	input  view.Input
	inputs view.Data
	// secretValues lists those of them that give it a secret, and secretFiles the files of values that are secret as a whole.
	secretValues []flux.ID
	secretFiles  []entry
	gate         *secretuse.Gate
	// public returns the words of the chart and of the stand-in's spec. A template can
	// ask only for a key that it spells, so any other key of a secret is secret too.
	public func() mask.Words

	identity live.Identity
	// current is the HelmRelease in the cluster, or nil.
	current *helmv2.HelmRelease
	// stored is what Helm will find under key.
	stored flux.History
	// replaces is set if the release that current made is uninstalled first.
	replaces bool
}

func readRelease(ctx context.Context, v *view.View, id flux.ID) (*release, error) {
	in, err := v.Spec(ctx, id)
	if err != nil {
		return nil, err
	}
	r := &release{owner: flux.OwnerOf(in.Real), controller: v.Controller(id), input: in}
	if r.Object, err = flux.ReadHelmRelease(in.Real); err != nil {
		return nil, err
	}
	r.key = flux.ReleaseKeyOf(r.Object)
	if standIn, err := flux.ReadHelmRelease(in.StandIn); err == nil {
		r.standIn = standIn
	}
	if err := r.controller.CheckSpec(in.Real, in.StandIn); err != nil {
		return nil, err
	}
	current, err := v.Env.Flux.Local.Get(ctx, id)
	if err == nil && current != nil {
		r.current, err = flux.ReadHelmRelease(current)
	}
	if err == nil {
		err = r.findChart(ctx, v, in, current)
	}
	if err == nil {
		err = r.identify(ctx, v)
	}
	if err == nil {
		err = r.readStorage(ctx)
	}
	if err == nil {
		err = r.keepPackagedChart(ctx, v, in.Real, current)
	}
	if err == nil {
		r.public = publicWords(r.chart, in.StandIn)
		err = r.composeValues(ctx, v)
	}
	if err == nil {
		err = r.decide(ctx, v)
	}
	return r, err
}

// identify sets where the release is applied, and as whom.
func (r *release) identify(ctx context.Context, v *view.View) (err error) {
	r.identity, err = v.Identity(ctx, r.owner.ID, r.Object.Spec.KubeConfig, cmp.Or(r.Object.Spec.ServiceAccountName, r.controller.DefaultAccount))
	return err
}

// publicWords returns the words of a chart, and of a HelmRelease's stand-in.
func publicWords(c *chart.Chart, standIn *unstructured.Unstructured) func() mask.Words {
	var files []string
	for name := range c.Files.Files() {
		files = append(files, name)
	}
	spec, _ := json.Marshal(standIn.Object["spec"]) // It came from JSON.
	return build.WordsOf(c.Files, files, string(spec), flux.IDOf(standIn).String())
}

// installs reports whether Helm finds no release to upgrade.
func (r *release) installs() bool { return r.stored.Latest == nil }

// upgrades reports whether Helm installs or upgrades the release, or would if it had retries left.
func (r *release) upgrades() bool { return r.installs() || r.Upgrades(r.current, r.stored.Latest) }

func (r *release) serverSide() bool { return r.controller.ServerSide(r.Object, r.stored.Latest) }

// summary says what Helm does.
func (r *release) summary() redact.Text {
	verb := redact.Const("upgrade to")
	if r.replaces {
		verb = redact.Const("uninstall, then install")
	} else if r.installs() {
		verb = redact.Const("install")
	} else if r.stored.Latest.Chart.Metadata.Version == r.ChartVersion {
		verb = redact.Const("upgrade, keeping the chart")
	}
	version := r.ChartVersion
	if r.chart.RevisionVersioned || r.Object.Spec.ChartRef != nil || r.owner.InlineSource {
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

// madeUp says why some of the release's inputs are.
func (r *release) madeUp() build.MadeUp { return r.input.And(r.inputs.MadeUp) }
