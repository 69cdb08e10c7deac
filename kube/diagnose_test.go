package kube_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/internal/render/sops/sopstest"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/kubetest"
)

func TestAnAuditTellsEachObstacleOnce(t *testing.T) {
	served, closed := remotetest.Start(remotetest.Options{}), remotetest.Start(remotetest.Options{})
	private := remotetest.Start(remotetest.Options{Username: "flux", Password: newSecret})
	defer served.Close()
	defer private.Close()
	closed.Close()
	served.AddChart("shop", "1.0.0", templates(configMap("{{ .Release.Name }}", "mode: a")))

	base, byHand := oneApp(""), []string{secret("web/login", "username: flux, password: "+oldSecret)}
	for name, source := range map[string]string{
		"served": helmRepository(served.URL, ""), "closed": helmRepository(closed.URL, ""), "private": helmRepository(private.URL, "secretRef: {name: login}"),
	} {
		rename := strings.NewReplacer(`"charts"`, name, "name: charts", "name: "+name)
		byHand = append(byHand, rename.Replace(source))
		for i := range 2 {
			base[fmt.Sprintf("apps/%s%d.yaml", name, i)] = rename.Replace(helmRelease(fmt.Sprint(name, i), "shop", "1.0.0", ""))
		}
	}
	f := newFleet(t, base, byHand...)
	f.advance(files{
		"cluster/locked.yaml": kustomization("locked", "locked", "decryption: {provider: sops}"),
		"locked/db.yaml":      encrypted(t, sopstest.Age(t), secret("web/db", "password: "+oldSecret)),
		"cluster/tenant.yaml": kustomization("tenant", "tenant", "serviceAccountName: team"),
		"tenant/b.yaml":       configMap("web/b", "mode: b"),
	})
	request := pullRequest(f.repo.Dir, f.cluster)
	request.Head, request.Audit = kubetest.BaseBranch, true
	found := f.tryToRun(request).hides(oldSecret).Diagnose()
	t.Logf("%+v", found)

	want := []kube.Diagnosis{
		{Detail: "HelmRelease/web/closed0, HelmRelease/web/closed1: ", Fix: "networkPolicy.egressPorts"},
		{Detail: "HelmRelease/web/private0, HelmRelease/web/private1: ", Fix: "secretRef"},
		{Detail: "Kustomization/flux-system/locked: ", Fix: "sops.keyFile"},
		{Detail: "Kustomization/flux-system/tenant: ", Fix: "preflux audit"},
		{Detail: "2 of 6 releases, 2 of 4 Kustomizations"},
	}
	if len(found) != len(want) {
		t.Fatalf("got %d diagnoses, want %d", len(found), len(want))
	}
	for i, got := range found {
		if got.Err != "" || !strings.HasPrefix(got.Detail, want[i].Detail) || !strings.Contains(got.Fix, want[i].Fix) || (got.Fix == "") != (want[i].Fix == "") {
			t.Errorf("got %+v, want %+v", got, want[i])
		}
	}
}
