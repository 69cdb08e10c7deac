package source_test

import (
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

func TestEveryReferenceMustExist(t *testing.T) {
	w := newWorld(t, nil, remotetest.Options{})
	w.server.AddChart("app", "1.0.0", nil)
	w.addAccount("puller", "absent")
	for field, words := range (files{
		"secretRef: {name: absent}":           "spec.secretRef names Secret/flux/absent, which does not exist",
		"certSecretRef: {name: absent}":       "spec.certSecretRef names",
		"proxySecretRef: {name: absent}":      "spec.proxySecretRef names",
		"verify: {secretRef: {name: absent}}": "spec.verify.secretRef names",
		"serviceAccountName: absent":          "spec.serviceAccountName names ServiceAccount/flux/absent",
		"serviceAccountName: puller":          "imagePullSecrets of its service account names Secret/flux/absent",
	}) {
		w.propose("OCIRepository/o", "url: '$REGISTRY/app', ref: {tag: 1.0.0}, "+field)
		w.wantError("OCIRepository/o", fault.Failed, words)
	}
	w.propose("Bucket/b", "secretRef: {name: absent}")
	w.wantError("Bucket/b", fault.Failed, "spec.secretRef names")

	w.propose("HelmRepository/h", "url: '$REGISTRY', type: oci")
	_, err := w.chart("chart: {spec: {chart: app, verify: {secretRef: {name: absent}}, sourceRef: {kind: HelmRepository, name: h}}}")
	treetest.WantError(t, err, fault.Failed, "verify.secretRef names")

	// The change may bring the Secret, and preflux may be unable to tell.
	w.side[ref("Secret/new")] = w.object("Secret/new", "")
	for _, name := range []string{"new", "forbidden"} {
		w.propose("HelmRepository/h", "url: '$SERVER', secretRef: {name: "+name+"}")
		w.wantChart(fromRepository, "1.0.0")
	}
}

func TestReferencesOfTheRepositorysOwnSource(t *testing.T) {
	const id, spec = "GitRepository/fleet", "url: $FLEET, ref: {branch: main}" + withSecret
	w := newWorld(t, files{"a": "1"}, remotetest.Options{})
	w.propose(id, spec)
	w.wantError(id, fault.Failed, "spec.secretRef names")

	live := w.apply(id, spec)
	treetest.WantPaths(t, w.artifact(id).Files, "a")

	live.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "False"}}}
	w.wantError(id, fault.Failed, "spec.secretRef names")

	w.apply(id, spec)
	w.addSecret("login", login)
	delete(w.side, ref("Secret/login"))
	w.wantError(id, fault.Failed, "spec.secretRef names")
}
