package main

import (
	"bufio"
	"context"
	"io"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	helmkube "helm.sh/helm/v4/pkg/kube"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/kube/kubetest"
)

// An installation follows docs/install.md. No kubelet runs here, so it plays that part itself.
type installation struct {
	t       *testing.T
	ctx     context.Context
	cluster *kubetest.Cluster
	// app is the folder that setup writes.
	app string
}

func TestFromSetupToTheFirstComment(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), 10*time.Minute)
	defer stop()
	in := installation{t: t, ctx: ctx, app: t.TempDir()}
	hub, err := githubtest.Start()
	in.must(err)
	defer hub.Close()
	repo, err := hub.CreateRepo("acme/fleet")
	in.must(err)
	in.cluster, err = kubetest.Start(ctx)
	in.must(err)
	defer func() { in.must(in.cluster.Stop()) }()
	recorded := kubetest.Cases(t, "basic-image-bump")[0]
	for _, obj := range recorded.Live {
		if address, _, _ := unstructured.NestedString(obj.Object, "spec", "url"); address == kubetest.RepoURL {
			in.must(unstructured.SetNestedField(obj.Object, repo.URL, "spec", "url"))
		}
	}
	in.must(repo.Import(in.cluster.Load(t, recorded)))
	pull, err := repo.Open(kubetest.HeadBranch, "dev")
	in.must(err)

	in.setup("--github-url", hub.URL, "--org", "acme", "--repo", repo.Name, "--image", "registry.example.com/preflux:v1")
	values, err := common.ReadValuesFile(filepath.Join(in.app, "values.yaml"))
	in.must(err)
	in.helmInstall(values)
	inPod := in.pod()

	var report []byte
	if wait.PollUntilContextTimeout(ctx, time.Second, time.Minute, true, func(context.Context) (bool, error) {
		report, err = inPod("doctor").CombinedOutput() // The server takes a moment to honour the role.
		return err == nil, nil
	}) != nil {
		t.Fatalf("doctor: %v\n%s", err, report)
	}

	serve := inPod("serve")
	serve.Stderr = t.Output()
	in.must(serve.Start())
	defer func() {
		in.must(serve.Process.Signal(syscall.SIGTERM))
		in.must(serve.Wait())
	}()
	check, err := repo.Await(ctx, pull.Head(), 0)
	in.must(err)
	in.must(hub.Until(ctx, func() bool { return check.Conclusion != "success" || len(pull.Comments(githubtest.BotLogin)) > 0 }))
	if comments := pull.Comments(githubtest.BotLogin); check.Conclusion != "success" || len(comments) != 1 || !strings.Contains(comments[0].Body, "1.1") {
		t.Errorf("the check is %+v, and the comments are %+v", check, comments)
	}

	if diff := cmp.Diff(values, in.fluxValues()); diff != "" {
		t.Errorf("Flux would install other values (-helm +flux):\n%s", diff)
	}
}

func (in installation) must(err error) {
	in.t.Helper()
	if err != nil {
		in.t.Fatal(err)
	}
}

// setup runs the command, and confirms the App as a browser would.
func (in installation) setup(flags ...string) {
	messages, stderr := io.Pipe()
	exit := make(chan int, 1)
	go func() {
		exit <- run(in.ctx, append([]string{"setup", "--dir", in.app}, flags...), in.t.Output(), stderr)
		_ = stderr.Close()
	}()
	for lines := bufio.NewScanner(messages); lines.Scan(); {
		in.t.Log(lines.Text())
		if address := strings.TrimSpace(lines.Text()); strings.HasPrefix(address, "http://") {
			offer := visitPage(in.t, address, nil)
			confirmation := visitPage(in.t, offer("action"), url.Values{"manifest": {offer("value")}})
			visitPage(in.t, confirmation("href"), nil)
		}
	}
	if code := <-exit; code != 0 {
		in.t.Fatalf("setup exits with %d", code)
	}
}

func (in installation) helmInstall(values common.Values) {
	chart, err := loader.LoadDir(filepath.Join(kubetest.Root(), "deploy", "chart"))
	in.must(err)
	helm := action.NewConfiguration()
	in.must(helm.Init(&genericclioptions.ConfigFlags{KubeConfig: &in.cluster.Kubeconfig, Namespace: new("preflux"), CacheDir: new(in.t.TempDir())}, "preflux", "secret"))
	install := action.NewInstall(helm)
	install.Namespace, install.ReleaseName, install.CreateNamespace, install.WaitStrategy = "preflux", "preflux", true, helmkube.HookOnlyStrategy
	_, err = install.RunWithContext(in.ctx, chart, values)
	in.must(err)
}

// pod returns a function that runs the program with the files and the identity of the Deployment's Pod.
func (in installation) pod() func(command string) *exec.Cmd {
	get := func(name string, into client.Object) {
		in.must(in.cluster.Client.Get(in.ctx, client.ObjectKey{Namespace: "preflux", Name: name}, into))
	}
	var deployment appsv1.Deployment
	get("preflux", &deployment)
	spec, dir := deployment.Spec.Template.Spec, in.t.TempDir()
	if image := spec.Containers[0].Image; image != "registry.example.com/preflux:v1" {
		in.t.Errorf("the Pod runs %s", image)
	}
	files := map[string][]byte{}
	for _, source := range spec.Volumes[0].Projected.Sources {
		var secret corev1.Secret
		var configMap corev1.ConfigMap
		if source.Secret != nil {
			get(source.Secret.Name, &secret)
		} else {
			get(source.ConfigMap.Name, &configMap)
		}
		maps.Copy(files, secret.Data)
		for name, text := range configMap.Data {
			files[name] = []byte(text)
		}
	}
	// A Pod has ports and a volume of its own.
	files["config.yaml"] = append(files["config.yaml"], "listen: 127.0.0.1:0\nmetricsListen: 127.0.0.1:0\ndataDir: .\n"...)
	for name, contents := range files {
		in.must(os.WriteFile(filepath.Join(dir, name), contents, 0o600))
	}
	kubeconfig, err := in.cluster.KubeconfigFor(in.ctx, "preflux", spec.ServiceAccountName)
	in.must(err)
	return func(command string) *exec.Cmd {
		cmd := exec.CommandContext(in.ctx, "preflux", command, "--config", filepath.Join(dir, "config.yaml"))
		cmd.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig)
		return cmd
	}
}

// fluxValues applies the manifests for Flux, and returns the values that helm-controller would compose.
func (in installation) fluxValues() common.Values {
	var release helmv2.HelmRelease
	for _, name := range []string{"flux.yaml", "flux-secret.yaml"} {
		text, err := os.ReadFile(filepath.Join(in.app, name))
		in.must(err)
		objects, err := kubetest.Objects(string(text))
		in.must(err)
		in.must(in.cluster.ApplyObjects(in.ctx, "kustomize-controller", objects...))
		for _, obj := range objects {
			if obj.GetKind() == helmv2.HelmReleaseKind {
				in.must(runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &release))
			}
		}
	}
	values, err := chartutil.ChartValuesFromReferences(in.ctx, logr.Discard(), in.cluster.Client, release.Namespace, release.GetValues(), release.Spec.ValuesFrom...)
	in.must(err)
	return values
}
