package flux

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/chartutil"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/anchors"
)

// A ReleaseKey says where a release is installed and stored. A change of key reinstalls it.
type ReleaseKey struct{ Name, Namespace, StorageNamespace string }

// ReleaseKeyOf returns the key that a HelmRelease's spec asks for.
func ReleaseKeyOf(hr *helmv2.HelmRelease) ReleaseKey {
	const longest, kept = 53, 40
	name := hr.GetReleaseName()
	if len(name) > longest {
		sum := sha256.Sum256([]byte(name))
		name = fmt.Sprintf("%s-%x", name[:kept], sum[:6])
	}
	return ReleaseKey{name, hr.GetReleaseNamespace(), hr.GetStorageNamespace()}
}

// CurrentReleaseKey returns the key of the release that a live HelmRelease has made, if it has made one.
func CurrentReleaseKey(hr *helmv2.HelmRelease) (ReleaseKey, bool) {
	if hr == nil || hr.Status.History.Len() == 0 {
		return ReleaseKey{}, false
	}
	latest := hr.Status.History.Latest()
	return ReleaseKey{latest.Name, latest.Namespace, cmp.Or(hr.Status.StorageNamespace, hr.GetStorageNamespace())}, true
}

// StorageLabels selects the Secrets among which the latest release of that name is.
func (k ReleaseKey) StorageLabels() string { return "owner=helm,status!=superseded,name=" + k.Name }

// Mark adds the markers by which Helm knows an object for the release's own.
func (k ReleaseKey) Mark(object *unstructured.Unstructured) {
	ssautils.SetCommonMetadata([]*unstructured.Unstructured{object},
		map[string]string{"app.kubernetes.io/managed-by": "Helm"},
		map[string]string{"meta.helm.sh/release-name": k.Name, "meta.helm.sh/release-namespace": k.Namespace})
}

// Marked reports whether an object has the release's markers.
func (k ReleaseKey) Marked(object *unstructured.Unstructured) bool {
	annotations := object.GetAnnotations()
	return object.GetLabels()["app.kubernetes.io/managed-by"] == "Helm" &&
		annotations["meta.helm.sh/release-name"] == k.Name && annotations["meta.helm.sh/release-namespace"] == k.Namespace
}

// A Release is a revision in Helm's storage. Its values and objects may hold secrets.
type Release struct {
	Revision int `json:"version"`
	Info     struct {
		Status string `json:"status"`
	} `json:"info"`
	Chart struct {
		Metadata struct {
			Name    string `json:"name"`
			Version string `json:"version"`
		} `json:"metadata"`
	} `json:"chart"`
	Hooks       []Hook         `json:"hooks"`
	Values      map[string]any `json:"config"`
	Manifest    string         `json:"manifest"`
	ApplyMethod string         `json:"apply_method"`
}

// A Hook is an object that Helm creates at some events of a release.
type Hook struct {
	Kind   string   `json:"kind"`
	Name   string   `json:"name"`
	Weight int      `json:"weight"`
	Events []string `json:"events"`
}

// HooksOf returns the hooks of an event, in the order in which they run. A nil release has none.
func (r *Release) HooksOf(event string) []Hook {
	if r == nil {
		return nil
	}
	hooks := slices.DeleteFunc(slices.Clone(r.Hooks), func(h Hook) bool { return !slices.Contains(h.Events, event) })
	slices.SortStableFunc(hooks, func(a, b Hook) int { return cmp.Or(a.Weight-b.Weight, strings.Compare(a.Name, b.Name)) })
	return hooks
}

// maxRelease bounds a stored release once it is unpacked.
const maxRelease = 256 << 20

// LatestRelease decodes the newest of a release's storage Secrets. It returns nil if nothing is installed.
func LatestRelease(secrets []*unstructured.Unstructured) (*Release, error) {
	var latest *unstructured.Unstructured
	newest := 0
	for _, secret := range secrets {
		if revision, _ := strconv.Atoi(secret.GetLabels()["version"]); revision > newest {
			latest, newest = secret, revision
		}
	}
	if latest == nil || latest.GetLabels()["status"] == "uninstalled" {
		return nil, nil
	}
	unreadable := fault.Unverifiedf("revision %d in Helm's storage cannot be read", newest)
	packed, err := base64.StdEncoding.DecodeString(Data(latest)["release"])
	if err != nil {
		return nil, unreadable
	}
	var content io.Reader = bytes.NewReader(packed)
	if unzipped, err := gzip.NewReader(bytes.NewReader(packed)); err == nil {
		content = io.LimitReader(unzipped, maxRelease)
	}
	var release Release
	if json.NewDecoder(content).Decode(&release) != nil {
		return nil, unreadable
	}
	return &release, nil
}

// Objects returns the objects of the release's manifest. A nil release has none.
func (r *Release) Objects() ([]*unstructured.Unstructured, error) {
	if r == nil {
		return nil, nil
	}
	unreadable := fault.Unverifiedf("the manifest of revision %d in Helm's storage cannot be read", r.Revision)
	if anchors.Check([]byte(r.Manifest)) != nil {
		return nil, unreadable
	}
	objects, err := ssautils.ReadObjects(strings.NewReader(r.Manifest))
	if err != nil {
		return nil, unreadable
	}
	return objects, nil
}

// A DesiredRelease is the release that a HelmRelease asks for.
type DesiredRelease struct {
	Object              *helmv2.HelmRelease
	Chart, ChartVersion string
	Values              map[string]any
}

// Replaces reports whether helm-controller uninstalls the release that live made before it installs this one.
func (d DesiredRelease) Replaces(live *helmv2.HelmRelease) bool {
	current, made := CurrentReleaseKey(live)
	if !made {
		return false
	}
	renamed := live.Status.History.Latest().ChartName != d.Chart &&
		d.Object.GetUpgrade().GetChartNameChangeStrategy() != helmv2.ChartNameChangeStrategyInPlaceUpdate
	return renamed || current != ReleaseKeyOf(d.Object)
}

// Upgrades reports whether helm-controller upgrades the stored release, which live, if not nil, looks after.
// What the chart renders plays no part in that.
func (d DesiredRelease) Upgrades(live *helmv2.HelmRelease, stored *Release) bool {
	if _, made := CurrentReleaseKey(live); !made {
		return true
	}
	latest, chart, annotations := live.Status.History.Latest(), stored.Chart.Metadata, d.Object.Annotations
	forceAt := annotations[meta.ForceRequestAnnotation]
	return latest.Version != stored.Revision || strings.HasPrefix(stored.Info.Status, "pending") ||
		chart.Name != d.Chart || chart.Version != d.ChartVersion ||
		!chartutil.VerifyValues(digest.Digest(latest.ConfigDigest), d.Values) ||
		!equality.Semantic.DeepEqual(live.Spec.PostRenderers, d.Object.Spec.PostRenderers) ||
		!equality.Semantic.DeepEqual(live.Spec.CommonMetadata, d.Object.Spec.CommonMetadata) ||
		stored.Info.Status == "failed" && !equality.Semantic.DeepEqual(live.Spec, d.Object.Spec) ||
		forceAt != "" && forceAt == annotations[meta.ReconcileRequestAnnotation] && forceAt != live.Status.LastHandledForceAt
}

// ServerSide reports whether the release is applied server-side. For an install, stored is nil.
func (c Controller) ServerSide(hr *helmv2.HelmRelease, stored *Release) bool {
	if stored == nil {
		if chosen := hr.GetInstall().ServerSideApply; chosen != nil {
			return *chosen
		}
		return !c.Helm3()
	}
	switch hr.GetUpgrade().ServerSideApply {
	case helmv2.ServerSideApplyEnabled:
		return true
	case helmv2.ServerSideApplyDisabled:
		return false
	default:
		return stored.ApplyMethod == "ssa"
	}
}

// RetriesInstall reports whether a failed install is tried again.
func (c Controller) RetriesInstall(hr *helmv2.HelmRelease) bool {
	install := hr.GetInstall()
	return install.GetRemediation().GetRetries() != 0 || install.GetRetry(c.RetriesFailures()) != nil
}
