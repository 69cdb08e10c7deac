package flux

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/chartutil"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/api/equality"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

// StorageLabels selects the Secrets that the release's [History] is read from.
func (k ReleaseKey) StorageLabels() string { return "owner=helm,status!=superseded,name=" + k.Name }

// SharesStorage reports whether Helm stores two releases under the same names.
func (k ReleaseKey) SharesStorage(other ReleaseKey) bool {
	return k.Name == other.Name && k.StorageNamespace == other.StorageNamespace
}

// Secret returns the Secret in which Helm stores a revision, without the release in it.
func (k ReleaseKey) Secret(revision int) *unstructured.Unstructured {
	secret := &unstructured.Unstructured{Object: map[string]any{"type": "helm.sh/release.v1", "data": map[string]any{"release": ""}}}
	secret.SetGroupVersionKind(SecretKind.WithVersion("v1"))
	secret.SetNamespace(k.StorageNamespace)
	secret.SetName(fmt.Sprintf("sh.helm.release.v1.%s.v%d", k.Name, revision))
	secret.SetLabels(map[string]string{"owner": "helm", "name": k.Name, "version": fmt.Sprint(revision)})
	return secret
}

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
	latest, chart := live.Status.History.Latest(), stored.Chart.Metadata
	return latest.Version != stored.Revision || stored.Info.Status != "deployed" ||
		chart.Name != d.Chart || chart.Version != d.ChartVersion ||
		!chartutil.VerifyValues(digest.Digest(latest.ConfigDigest), d.Values) ||
		!equality.Semantic.DeepEqual(live.Spec.PostRenderers, d.Object.Spec.PostRenderers) ||
		!equality.Semantic.DeepEqual(live.Spec.CommonMetadata, d.Object.Spec.CommonMetadata) ||
		d.Object.GetTest().Enable && latest.HasTestInPhase("Failed") && !IgnoresTestFailures(d.Object, live.Status.LastAttemptedReleaseAction) ||
		d.requests(meta.ForceRequestAnnotation, live.Status.LastHandledForceAt)
}

// GivenUp reports whether helm-controller has used up its retries on this very release, and so does not try again.
func (d DesiredRelease) GivenUp(live *helmv2.HelmRelease) bool {
	if live == nil {
		return false
	}
	status := live.Status
	stalled := apimeta.FindStatusCondition(status.Conditions, meta.StalledCondition)
	return stalled != nil && (stalled.Reason == "RetriesExceeded" || stalled.Reason == "MissingRollbackTarget") &&
		status.LastAttemptedGeneration == live.Generation && equality.Semantic.DeepEqual(live.Spec, d.Object.Spec) &&
		status.GetLastAttemptedRevision() == d.ChartVersion && chartutil.VerifyValues(digest.Digest(status.LastAttemptedConfigDigest), d.Values) &&
		!d.requests(meta.ForceRequestAnnotation, status.LastHandledForceAt) && !d.requests(helmv2.ResetRequestAnnotation, status.LastHandledResetAt)
}

// requests reports whether an annotation holds a request that the controller has yet to handle.
func (d DesiredRelease) requests(annotation, handled string) bool {
	at := d.Object.Annotations[annotation]
	return at != "" && at == d.Object.Annotations[meta.ReconcileRequestAnnotation] && at != handled
}

// IgnoresTestFailures reports whether a release is ready after an install or an upgrade whose tests fail.
func IgnoresTestFailures(hr *helmv2.HelmRelease, action helmv2.ReleaseAction) bool {
	remediation := hr.GetUpgrade().GetRemediation()
	if action == helmv2.ReleaseActionInstall {
		remediation = hr.GetInstall().GetRemediation()
	}
	return remediation.MustIgnoreTestFailures(hr.GetTest().IgnoreFailures)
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
