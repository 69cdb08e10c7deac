package main

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	helmkube "helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/kube/kubetest"
)

// An installation follows docs/install.md, with the built program.
type installation struct {
	t       *testing.T
	program string
	hub     *githubtest.Server
	repo    *githubtest.Repo
	cluster *kubetest.Cluster
	// app is the folder that setup writes.
	app string
}

func newInstallation(t *testing.T) installation {
	t.Helper()
	in := installation{t: t, program: buildProgram(t), app: t.TempDir()}
	var err error
	in.hub, err = githubtest.Start()
	must(t, err)
	t.Cleanup(in.hub.Close)
	in.repo, err = in.hub.CreateRepo("acme/fleet")
	must(t, err)
	in.cluster, err = kubetest.Start(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, in.cluster.Stop()) })
	return in
}

func TestFromSetupToTheFirstComment(t *testing.T) {
	in := newInstallation(t)
	recorded := kubetest.Cases(t, "basic-create-update-delete")[0]
	for _, obj := range recorded.Live {
		if address, _, _ := unstructured.NestedString(obj.Object, "spec", "url"); address == kubetest.RepoURL {
			must(t, unstructured.SetNestedField(obj.Object, in.repo.URL, "spec", "url"))
		}
	}
	must(t, in.repo.Import(in.cluster.Load(t, recorded)))

	in.setup()
	in.helmInstall()
	in.finish("0 of 0 releases, 2 of 2 Kustomizations", kubetest.HeadBranch, "ConfigMap")
}

// setup runs the command, and confirms the App as a browser would.
func (in installation) setup(flags ...string) {
	in.t.Helper()
	p := start(in.t, exec.CommandContext(in.t.Context(), in.program, append([]string{
		"setup", "--github-url", in.hub.URL, "--org", "acme", "--repo", in.repo.Name, "--dir", in.app, "--image", "registry.example.com/preflux:v1",
	}, flags...)...))
	confirmApp(p)
}

func (in installation) chart() *chartv2.Chart {
	chart, err := loader.LoadDir(filepath.Join(kubetest.Root(), "deploy", "chart"))
	must(in.t, err)
	return chart
}

func (in installation) helmInstall() {
	in.t.Helper()
	values, err := common.ReadValuesFile(filepath.Join(in.app, "values.yaml"))
	must(in.t, err)
	helm := action.NewConfiguration()
	flags := &genericclioptions.ConfigFlags{KubeConfig: &in.cluster.Kubeconfig, Namespace: new("preflux"), CacheDir: new(in.t.TempDir())}
	must(in.t, helm.Init(flags, "preflux", "secret"))
	install := action.NewInstall(helm)
	install.Namespace, install.ReleaseName, install.CreateNamespace = "preflux", "preflux", true
	install.WaitStrategy, install.Timeout = helmkube.HookOnlyStrategy, time.Minute
	_, err = install.RunWithContext(in.t.Context(), in.chart(), values)
	must(in.t, err)
}

// finish starts the Pod, expects doctor to end with these counts, and a pull request from the branch to pass with a comment.
func (in installation) finish(counts, branch, mention string) {
	t := in.t
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), 10*time.Minute)
	defer stop()
	pod := newPod(t, in.cluster, in.program)
	if image := pod.spec.Containers[0].Image; image != "registry.example.com/preflux:v1" {
		t.Errorf("the Pod runs %s", image)
	}
	var doctor *process
	_ = wait.PollUntilContextTimeout(ctx, time.Second, time.Minute, true, func(context.Context) (bool, error) {
		doctor = pod.exec("doctor")
		return doctor.cmd.Wait() == nil, nil // The server takes a moment to honour the role.
	})
	if doctor.ends(0, "as system:serviceaccount:preflux:preflux"); !strings.HasSuffix(doctor.String(), "ok    verified: "+counts+"\n") {
		t.Errorf("doctor does not end with %s", counts)
	}

	pull, err := in.repo.Open(branch, "dev")
	must(t, err)
	service := pod.run()
	service.await(`"msg":"serving"`)
	check, err := in.repo.Await(ctx, pull.Head(), 0)
	must(t, err)
	must(t, in.hub.Until(ctx, func() bool { return check.Conclusion != "success" || len(pull.Comments(githubtest.BotLogin)) > 0 }))
	comments := pull.Comments(githubtest.BotLogin)
	if check.Conclusion != "success" || len(comments) != 1 || !strings.Contains(comments[0].Body, mention) || strings.Contains(service.String(), "write guard") {
		t.Errorf("the check is %+v, and the comments are %+v; the log:\n%s", check, comments, service)
	}
}
