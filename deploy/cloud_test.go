package deploy_test

import (
	"path/filepath"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/preflux/preflux/kube/kubetest"
)

func TestTheRoleAndTheGuardCanBeBoundToACloudsIdentity(t *testing.T) {
	const user, policy = "serviceAccount:acme.svc.id.goog[preflux/preflux]", guard + ".remote-preflux.tools"
	cluster := kubetest.Shared(t)
	cluster.MustApply(t, "kubectl", crd("widgets", "Widget", "example.com"))
	r := installChart(t, cluster, "tools", "remote", "{accessOnly: true, user: '"+user+"', config: null, credentials: null}")
	if kinds := kindsOf(t, cluster, "remote"); len(kinds) > 0 {
		t.Errorf("the release has %v, although no token is to last", kinds)
	}

	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
	must(t, err)
	for _, login := range config.AuthInfos {
		login.Impersonate = user
	}
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(*config, kubeconfig))
	diagnosed(t, kubeconfig, "write guard", "the policy "+policy+" denies")
	r.awaitGuard(kubeconfig)
	checkOnlyDryRuns(t, kubeconfig, policy)
}

func TestThePodReachesOnlyItsOwnCloudsIdentityService(t *testing.T) {
	cluster := kubetest.Shared(t)
	r := installChart(t, cluster, "preflux", "preflux")
	marks := map[string]string{"aws": "169.254.170.23/32", "gcp": "169.254.169.254/32", "azure": "azure.workload.identity/use"}
	for _, cloud := range []string{"aws", "gcp", "azure", ""} {
		r.upgrade("workloadIdentity: '" + cloud + "'")
		pod := yamlOf(t, get[networkingv1.NetworkPolicy](t, cluster, "preflux", "preflux").Spec) + yamlOf(t, deployment(t, cluster, "preflux").Spec.Template.Labels)
		for other, mark := range marks {
			if strings.Contains(pod, mark) != (other == cloud) {
				t.Errorf("with workloadIdentity %q, %s is wrongly there or missing:\n%s", cloud, mark, pod)
			}
		}
	}
}
