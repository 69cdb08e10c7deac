// Package helm renders a chart as helm-controller does, from files in memory.
package helm

import (
	"bytes"
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/locate"
)

// Host is all that a render can reach.
type Host struct {
	// Chart holds the chart's files by path.
	Chart map[string][]byte
	// Serial sets the templates' clock, and must differ from that of the previous render.
	Serial int
	// Lookup returns an object as JSON, a list if the name is empty, or nil.
	Lookup func(job.ObjectID) ([]byte, error)
	// File fetches a part of a values schema.
	File func(url string) ([]byte, error)
}

// Render returns the manifest that helm-controller would store, with the hooks
// and CRDs. Files in its errors and objects are paths from the chart's root.
func Render(j job.Helm, limits job.Limits, host Host) (*job.Output, error) {
	c, values, err := load(j, host.Chart)
	if err != nil {
		return nil, err
	}
	out := &job.Output{UnknownValues: unknownValues(c, values)}
	if err := chartutil.ProcessDependencies(c, values); err != nil {
		return nil, fault.Failf("the chart's dependencies cannot be processed: %v", err)
	}
	if err := checkFunctions(c, j.Helm); err != nil {
		return nil, err
	}
	var served []string
	if out.CRDs, served, err = crdsOf(c, j); err != nil {
		return nil, err
	}
	capabilities, err := capabilitiesOf(j, served)
	if err != nil {
		return nil, err
	}
	if wanted := c.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, capabilities.KubeVersion.String()) {
		return nil, fault.Failf("the chart needs Kubernetes %s, and the cluster runs %s", wanted, j.KubeVersion).
			Fix("Choose another version of the chart, or upgrade the cluster first.").
			At(chartutil.ChartfileName, locate.Text(host.Chart[chartutil.ChartfileName], "kubeVersion"))
	}

	funcs := &functions{host: host, dnsLookups: j.DNSLookups}
	if j.APIVersions != nil {
		funcs.served = slices.Concat(j.APIVersions, served)
	}
	if len(j.Probe) > 0 {
		return unread(j, c, values, capabilities, funcs)
	}
	scope, err := commonutil.ToRenderValuesWithSchemaValidation(c, values, releaseOf(j), capabilities, true)
	if err != nil {
		return nil, fault.Failf("the values do not fit the chart: %v", err)
	}
	if !j.StandIns && !optionsOf(j).skipSchema {
		coalesced, _ := scope["Values"].(common.Values)
		if j.Helm.RefusesRemoteSchemas {
			host.File = nil
		}
		if out.Notes, err = validate(c, coalesced, host.File); err != nil {
			return nil, err
		}
	}

	// In lint mode, "required" and "fail" refuse nothing.
	files, err := engine.Engine{LintMode: j.StandIns, CustomTemplateFuncs: funcs.overrides()}.Render(c, scope)
	if funcs.err != nil {
		return nil, funcs.err
	}
	if err != nil {
		return nil, cmp.Or(laterFunction(err, j.Helm), templateError(err))
	}
	out.MayVary = funcs.varied

	if out.Objects, out.Hooks, err = assemble(files, j, limits); err != nil {
		return nil, err
	}
	if !j.StandIns {
		out.StoredSize = storedSize(c, values, slices.Concat(out.Objects, out.Hooks))
	}
	return out, limits.TooMany(len(out.Objects) + len(out.Hooks) + len(out.CRDs))
}

func releaseOf(j job.Helm) common.ReleaseOptions {
	return common.ReleaseOptions{Name: j.Name, Namespace: j.Namespace, Revision: max(j.Revision, 1), IsInstall: !j.Upgrade, IsUpgrade: j.Upgrade}
}

// options are the settings of the action that the job stands for.
type options struct {
	skipSchema, skipHooks, skipCRDs, skipWait bool
}

func optionsOf(j job.Helm) options {
	release := helmv2.HelmRelease{Spec: j.Spec}
	skipCRDs := job.CRDPolicy(&release, j.Upgrade) == helmv2.Skip
	if j.Upgrade {
		upgrade := release.GetUpgrade()
		return options{upgrade.DisableSchemaValidation, upgrade.DisableHooks, skipCRDs, upgrade.DisableWait}
	}
	install := release.GetInstall()
	return options{install.DisableSchemaValidation, install.DisableHooks, skipCRDs, install.DisableWait}
}

// load returns the chart and the values.
func load(j job.Helm, files map[string][]byte) (*chart.Chart, common.Values, error) {
	buffered := make([]*archive.BufferedFile, 0, len(files))
	for _, name := range slices.Sorted(maps.Keys(files)) {
		buffered = append(buffered, &archive.BufferedFile{Name: name, Data: bytes.TrimPrefix(files[name], []byte("\ufeff"))})
	}
	c, err := loader.LoadFiles(buffered)
	if err != nil {
		return nil, nil, fault.Failf("the chart cannot be loaded: %v", err)
	}
	c.Metadata.Version = cmp.Or(j.Version, c.Metadata.Version)
	values, err := j.Values.Decode()
	if err != nil {
		return nil, nil, fault.Failf("the values are not a map")
	}
	if j.Preserved != nil {
		if values, err = preserve(c, values, *j.Preserved); err != nil {
			return nil, nil, fault.Failf("the values of the last release cannot be preserved: %v", err)
		}
	}
	return c, values, nil
}

// preserve does what Helm's --reuse-values does, and returns the values to upgrade with.
func preserve(c *chart.Chart, values map[string]any, preserved job.Preserved) (map[string]any, error) {
	kept, err := preserved.Values.Decode()
	if err != nil {
		return nil, err
	}
	earlier := &chart.Chart{Metadata: c.Metadata}
	if earlier.Values, err = preserved.Defaults.Decode(); err != nil {
		return nil, err
	}
	c.Values, err = commonutil.CoalesceValues(earlier, kept)
	return commonutil.CoalesceTables(values, kept), err
}

// capabilitiesOf returns what templates see of the cluster. The controller applies
// the chart's CRDs before it renders, so their APIs are served too, if it waits for them.
// Helm 3 always waits. Otherwise, disableWait makes that a race, and they are taken not to be served.
func capabilitiesOf(j job.Helm, crdAPIs []string) (*common.Capabilities, error) {
	capabilities := common.DefaultCapabilities.Copy()
	if j.KubeVersion != "" {
		version, err := common.ParseKubeVersion(j.KubeVersion)
		if err != nil {
			return nil, fault.Unverifiedf("the cluster's version %q cannot be read", j.KubeVersion)
		}
		// Helm keeps a suffix such as "-eks-1" for a real cluster, and constraints then see a prerelease.
		capabilities.KubeVersion = common.KubeVersion{Version: version.Version, Major: version.Major, Minor: cmp.Or(j.KubeMinor, version.Minor)}
	}
	if j.APIVersions != nil {
		capabilities.APIVersions = j.APIVersions
	}
	if o := optionsOf(j); !o.skipCRDs && (!o.skipWait || j.Helm.Three) {
		capabilities.APIVersions = slices.Concat(capabilities.APIVersions, crdAPIs)
	}
	return capabilities, nil
}

var templatePlace = regexp.MustCompile(`([^\s(:"]+/templates/[^\s:"]+):(\d+)`)

// templateError places an error of the engine at the template that was being rendered.
func templateError(err error) error {
	const maxLength = 2000 // A template that includes itself gives a trace of a thousand calls.
	message := strings.Join(strings.Fields(err.Error()), " ")
	if len(message) > maxLength {
		message = strings.ToValidUTF8(message[:maxLength/2]+" … "+message[len(message)-maxLength/2:], "")
	}
	failure := fault.Failf("the chart's templates fail: %s", message).Fix("Check the release's values against the chart's.")
	if match := templatePlace.FindStringSubmatch(message); match != nil {
		line, _ := strconv.Atoi(match[2]) // It is all digits.
		return failure.At(fromRoot(match[1]), line)
	}
	return failure
}

// fromRoot drops the chart's name, with which Helm starts a path.
func fromRoot(name string) string {
	_, rest, _ := strings.Cut(name, "/")
	return rest
}
