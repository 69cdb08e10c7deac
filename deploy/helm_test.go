package deploy_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/action"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	helmkube "helm.sh/helm/v4/pkg/kube"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/kubetest"
)

// leastValues are those that every install needs. The id is one that Helm could spell 1.234567e+06.
const leastValues = `
config:
  github: {appID: 1234567}
  clusters: {production: {}}
  repositories: {acme/fleet: {clusters: [production]}}
credentials: {key.pem: the key}`

// valuesOf merges YAML texts over leastValues, as helm's -f does.
func valuesOf(t *testing.T, texts ...string) map[string]any {
	t.Helper()
	values, err := loader.LoadValues(strings.NewReader(leastValues + "\n---\n" + strings.Join(texts, "\n---\n")))
	must(t, err)
	return values
}

func loadChart(t *testing.T) *chartv2.Chart {
	t.Helper()
	chart, err := loader.LoadDir("chart")
	must(t, err)
	return chart
}

// A release is one of the chart, in a real cluster.
type release struct {
	t               *testing.T
	cluster         *kubetest.Cluster
	helm            *action.Configuration
	namespace, name string
}

// installChart does what helm install --create-namespace does.
func installChart(t *testing.T, cluster *kubetest.Cluster, namespace, name string, values ...string) *release {
	t.Helper()
	r := &release{t, cluster, action.NewConfiguration(), namespace, name}
	flags := &genericclioptions.ConfigFlags{KubeConfig: &cluster.Kubeconfig, Namespace: &namespace, CacheDir: new(t.TempDir())}
	must(t, r.helm.Init(flags.WithDiscoveryQPS(-1), namespace, "secret"))
	install := action.NewInstall(r.helm)
	install.Namespace, install.ReleaseName, install.CreateNamespace = namespace, name, true
	install.WaitStrategy = helmkube.HookOnlyStrategy // No Pod runs here.
	_, err := install.RunWithContext(t.Context(), loadChart(t), valuesOf(t, values...))
	must(t, err)
	return r
}

func (r *release) upgrade(values ...string) {
	r.t.Helper()
	upgrade := action.NewUpgrade(r.helm)
	upgrade.Namespace, upgrade.WaitStrategy = r.namespace, helmkube.HookOnlyStrategy
	_, err := upgrade.RunWithContext(r.t.Context(), r.name, loadChart(r.t), valuesOf(r.t, values...))
	must(r.t, err)
}

// uninstall leaves nothing to a garbage collector, since none runs here.
func (r *release) uninstall() {
	r.t.Helper()
	uninstall := action.NewUninstall(r.helm)
	uninstall.WaitStrategy, uninstall.DeletionPropagation = helmkube.HookOnlyStrategy, "background"
	_, err := uninstall.Run(r.name)
	must(r.t, err)
}

// kubeconfig returns an account's, once the server has taken in its role and refuses its real writes.
func (r *release) kubeconfig(account string) string {
	r.t.Helper()
	kubeconfig, err := r.cluster.KubeconfigFor(r.t.Context(), r.namespace, account)
	must(r.t, err)
	c := connect(r.t, kubeconfig)
	must(r.t, wait.PollUntilContextTimeout(r.t.Context(), 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		probe := &corev1.ConfigMap{}
		probe.Namespace, probe.GenerateName = r.namespace, "probe-"
		err := c.Create(ctx, probe)
		return err != nil && strings.Contains(err.Error(), guard), nil
	}))
	return kubeconfig
}

// get reads an object from the cluster. A cluster-wide one has no namespace.
func get[T any, P interface {
	*T
	client.Object
}](t *testing.T, cluster *kubetest.Cluster, namespace, name string) P {
	t.Helper()
	obj := P(new(T))
	must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, obj))
	return obj
}
