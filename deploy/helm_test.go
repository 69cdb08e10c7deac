package deploy_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	helmkube "helm.sh/helm/v4/pkg/kube"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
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
	// notes is what the install printed.
	notes string
}

// newRelease returns one that is not installed yet, and that Helm manages with this kubeconfig.
func newRelease(t *testing.T, cluster *kubetest.Cluster, kubeconfig, namespace, name string) *release {
	t.Helper()
	r := &release{t: t, cluster: cluster, helm: action.NewConfiguration(), namespace: namespace, name: name}
	flags := &genericclioptions.ConfigFlags{KubeConfig: &kubeconfig, Namespace: &namespace, CacheDir: new(t.TempDir())}
	must(t, r.helm.Init(flags.WithDiscoveryQPS(-1), namespace, "secret"))
	return r
}

// byProgram has the chart see Helm's own program, and not Helm as a library, which is what helm-controller has.
func (r *release) byProgram() *release {
	r.helm.Capabilities = common.DefaultCapabilities.Copy()
	r.helm.Capabilities.KubeVersion, r.helm.Capabilities.HelmVersion.GitCommit = *kubernetes, "0123abc"
	return r
}

// install does what helm install --create-namespace does.
func (r *release) install(values ...string) error {
	r.t.Helper()
	install := action.NewInstall(r.helm)
	install.Namespace, install.ReleaseName, install.CreateNamespace = r.namespace, r.name, true
	install.WaitStrategy, install.Timeout = helmkube.HookOnlyStrategy, time.Minute // No Pod runs here.
	installed, err := install.RunWithContext(r.t.Context(), loadChart(r.t), valuesOf(r.t, values...))
	if err == nil {
		r.notes = installed.(*releasev1.Release).Info.Notes
	}
	return err
}

func installChart(t *testing.T, cluster *kubetest.Cluster, namespace, name string, values ...string) *release {
	t.Helper()
	r := newRelease(t, cluster, cluster.Kubeconfig, namespace, name).byProgram()
	must(t, r.install(values...))
	return r
}

func (r *release) upgrade(values ...string) {
	r.t.Helper()
	upgrade := action.NewUpgrade(r.helm)
	upgrade.Namespace, upgrade.WaitStrategy, upgrade.Timeout = r.namespace, helmkube.HookOnlyStrategy, time.Minute
	_, err := upgrade.RunWithContext(r.t.Context(), r.name, loadChart(r.t), valuesOf(r.t, values...))
	must(r.t, err)
}

// uninstall leaves nothing to a garbage collector, since none runs here.
func (r *release) uninstall() {
	r.t.Helper()
	uninstall := action.NewUninstall(r.helm)
	uninstall.WaitStrategy, uninstall.DeletionPropagation = helmkube.HookOnlyStrategy, "background"
	uninstall.Timeout = time.Minute
	_, err := uninstall.Run(r.name)
	must(r.t, err)
}

// kubeconfig returns an account's, once the server has taken in its role and refuses its real writes.
func (r *release) kubeconfig(account string) string {
	r.t.Helper()
	kubeconfig, err := r.cluster.KubeconfigFor(r.t.Context(), r.namespace, account)
	must(r.t, err)
	r.awaitGuard(kubeconfig)
	return kubeconfig
}

func (r *release) awaitGuard(kubeconfig string) {
	r.t.Helper()
	c := connect(r.t, kubeconfig)
	must(r.t, wait.PollUntilContextTimeout(r.t.Context(), 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		probe := &corev1.ConfigMap{}
		probe.Namespace, probe.GenerateName = r.namespace, "probe-"
		err := c.Create(ctx, probe)
		return err != nil && strings.Contains(err.Error(), guard), nil
	}))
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
