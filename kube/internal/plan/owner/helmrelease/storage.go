package helmrelease

import (
	"cmp"
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// readHistory returns what Helm's storage holds under a key.
func readHistory(ctx context.Context, c *live.Cluster, key flux.ReleaseKey) (flux.History, error) {
	secrets, err := c.Select(ctx, flux.SecretKind, cluster.Selector{Namespace: key.StorageNamespace, Labels: key.StorageLabels()})
	switch {
	case cluster.Denied(err):
		return flux.History{}, live.UnlessDenied(err, cluster.Resource{Name: "secrets"})
	case cluster.Refusal(err):
		return flux.History{}, fault.Failf("the release's name or storage namespace is not valid").Fix("Correct spec.releaseName or spec.storageNamespace.")
	case err != nil:
		return flux.History{}, err
	}
	return flux.ReadHistory(secrets)
}

// readStorage sets what Helm finds under the release's key, once any earlier release is uninstalled.
func (r *release) readStorage(ctx context.Context) (err error) {
	r.replaces = r.Replaces(r.current)
	if earlier, _ := flux.CurrentReleaseKey(r.current); r.replaces && earlier.SharesStorage(r.key) {
		r.stored.Uninstalled = r.Object.GetUninstall().KeepHistory
		return nil
	}
	r.stored, err = readHistory(ctx, r.identity.Cluster, r.key)
	return err
}

// refuseRelease records that the release fails ahead of its objects. cause tells one such failure from another.
func refuseRelease(a *apply.Applier, cause string, detail, hint redact.Text) {
	a.FailAt(flux.ClassStage, result.Note{Kind: fact.ReleaseRefused, Detail: detail, Hint: hint}, nil, cause)
}

// storageVerbs returns the rights over Secrets that Helm needs for the release.
func (r *release) storageVerbs() []string {
	switch most := r.Object.GetMaxHistory(); {
	case !r.upgrades():
		return []string{"list"}
	case r.installs() || most <= 0 || r.stored.Latest.Revision < most:
		return []string{"list", "create", "update"}
	default: // The oldest revision goes.
		return []string{"list", "create", "update", "get", "delete"}
	}
}

func uninstallVerbs(hr *helmv2.HelmRelease) []string {
	if hr.GetUninstall().KeepHistory {
		return []string{"list", "update"}
	}
	return []string{"list", "get", "delete"}
}

// checkStorageRights fails the release if its account will lack a right over Helm's storage.
func checkStorageRights(ctx context.Context, a *apply.Applier, key flux.ReleaseKey, verbs []string) error {
	secrets := &effect.Effect{Key: effect.Key{Host: a.Cluster().Host, ID: flux.NewID(flux.SecretKind, key.StorageNamespace, "")}}
	secrets.Resource, _ = a.Cluster().Catalog.Preferred(flux.SecretKind)
	for _, verb := range verbs {
		allowed, err := a.May(ctx, secrets, verb)
		if err != nil {
			return err
		}
		if !allowed {
			refuseRelease(a, verb, redact.Sprintf("its service account may not %s the Secrets in which Helm stores it", redact.Foreign(verb)),
				redact.Const("Let the account get, list, create, update and delete Secrets in the release's storage namespace."))
			break
		}
	}
	return nil
}

// store judges the writing of the next revision, which comes ahead of its hooks and objects.
func store(ctx context.Context, a *apply.Applier, r *release) error {
	const margin = job.MaxStored / 100 // The notes and the hooks that do not run are not measured.
	smaller := redact.Const("Leave large files out of the chart with .helmignore, move them or the CRDs to a subchart, or split the release.")
	switch size := a.Verdict.Merge.StoredSize; {
	case r.stored.Uninstalled && !r.Object.GetInstall().Replace:
		refuseRelease(a, "name", redact.Const("the release's name is still taken, because it was uninstalled with keepHistory"),
			redact.Const("Set spec.install.replace: true."))
	case size > job.MaxStored+margin:
		refuseRelease(a, "size", redact.Const("the chart, its values and its manifest do not fit into the Secret of 1 MiB in which Helm stores them"), smaller)
	case size > job.MaxStored-margin:
		a.Note(result.Note{Kind: fact.NotVerified, Detail: redact.Const("the release is very close to the 1 MiB that Helm can store, and may not fit"), Hint: smaller}, nil)
	}
	if a.Verdict.Outcome == result.Failed {
		return nil
	}
	revision := 1
	if !r.installs() {
		revision += r.stored.Latest.Revision
	}
	secret := r.ownManifest(a, func(hr *helmv2.HelmRelease) *unstructured.Unstructured { return flux.ReleaseKeyOf(hr).Secret(revision) })
	earlier := len(a.Verdict.Notes)
	// The effect is not committed, since a plan does not list Helm's storage.
	_, err := a.Stage(ctx, flux.ClassStage, []*build.Manifest{secret}, apply.Method{
		Incidental: true,
		Apply: func(ctx context.Context, t dryrun.Target, m *build.Manifest, current *unstructured.Unstructured) (dryrun.Result, error) {
			if current != nil { // The release that it replaces has it.
				return dryrun.Result{After: current}, nil
			}
			answer, err := dryrun.Helm{}.Apply(ctx, t, m.Real, nil)
			answer.Verbs = []string{"create"}
			return answer, err
		},
	})
	for i := earlier; i < len(a.Verdict.Notes) && r.key.StorageNamespace != r.Object.GetReleaseNamespace(); i++ {
		if note := &a.Verdict.Notes[i]; note.Kind == fact.NamespaceMissing && note.Hint.IsZero() {
			note.SpecField = "/spec/storageNamespace"
			note.Hint = redact.Const("Helm keeps its record of the release there, and never creates that namespace. Add the Namespace to Git, or correct spec.storageNamespace.")
		}
	}
	return err
}

// ownManifest returns an object that Helm makes from the HelmRelease's spec alone.
func (r *release) ownManifest(a *apply.Applier, from func(*helmv2.HelmRelease) *unstructured.Unstructured) *build.Manifest {
	m := &build.Manifest{Object: mask.New(from(r.Object), from(cmp.Or(r.standIn, r.Object)))}
	if r.standIn == nil {
		m.Object = mask.New(m.Real, r.public().Blank(m.Real))
	}
	a.View.Env.Ledger.AddDeclared(m.Object)
	return m
}
