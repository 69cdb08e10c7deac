package main

import (
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/kubetest"
)

// A pod plays the kubelet for the Deployment preflux/preflux. bubblewrap gives the built program the
// container's user, environment, volumes and token, on a read-only root with this machine's /usr.
type pod struct {
	t       *testing.T
	cluster *kubetest.Cluster
	spec    corev1.PodSpec
	// sandbox holds bubblewrap's arguments.
	sandbox []string
}

// buildProgram builds preflux as the Dockerfile does, but for -trimpath, which would compile every dependency again.
func buildProgram(t *testing.T) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "preflux")
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", program, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

func newPod(t *testing.T, cluster *kubetest.Cluster, program string) *pod {
	t.Helper()
	p := &pod{t: t, cluster: cluster}
	var deployment appsv1.Deployment
	p.get("preflux", &deployment)
	p.spec = deployment.Spec.Template.Spec
	server, err := url.Parse(cluster.Config.Host)
	must(t, err)
	id := func(n *int64) string { return strconv.FormatInt(*n, 10) }

	p.sandbox = []string{
		"--die-with-parent", "--unshare-user", "--uid", id(p.spec.SecurityContext.RunAsUser), "--gid", id(p.spec.SecurityContext.RunAsGroup), "--cap-drop", "ALL",
		"--ro-bind", "/usr", "/usr", "--ro-bind-try", "/lib", "/lib", "--ro-bind-try", "/lib64", "/lib64", "--dev", "/dev", "--ro-bind", "/proc", "/proc",
		"--tmpfs", "/usr/local", "--ro-bind", program, "/usr/local/bin/preflux",
		"--ro-bind", p.folder(p.token()), "/var/run/secrets/kubernetes.io/serviceaccount",
		"--clearenv", "--setenv", "PATH", "/usr/local/bin:/usr/bin", "--setenv", "HOME", "/tmp",
		"--setenv", "KUBERNETES_SERVICE_HOST", server.Hostname(), "--setenv", "KUBERNETES_SERVICE_PORT", server.Port(),
	}
	for _, variable := range p.spec.Containers[0].Env {
		p.sandbox = append(p.sandbox, "--setenv", variable.Name, variable.Value)
	}
	for _, mount := range p.spec.Containers[0].VolumeMounts {
		volume := p.spec.Volumes[slices.IndexFunc(p.spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		bind := "--bind"
		if mount.ReadOnly {
			bind = "--ro-bind"
		}
		p.sandbox = append(p.sandbox, bind, p.folder(p.files(volume)), mount.MountPath)
	}
	p.sandbox = append(p.sandbox, "--remount-ro", "/", "--chdir", "/")
	return p
}

func (p *pod) get(name string, into client.Object) {
	p.t.Helper()
	must(p.t, p.cluster.Client.Get(p.t.Context(), client.ObjectKey{Namespace: "preflux", Name: name}, into))
}

func (p *pod) token() map[string][]byte {
	path, err := p.cluster.KubeconfigFor(p.t.Context(), "preflux", p.spec.ServiceAccountName)
	must(p.t, err)
	config, err := clientcmd.BuildConfigFromFlags("", path)
	must(p.t, err)
	return map[string][]byte{"token": []byte(config.BearerToken), "ca.crt": config.CAData, "namespace": []byte("preflux")}
}

func (p *pod) files(volume corev1.Volume) map[string][]byte {
	if volume.Projected == nil {
		return nil
	}
	files := map[string][]byte{}
	for _, source := range volume.Projected.Sources {
		var secret corev1.Secret
		var configMap corev1.ConfigMap
		if source.Secret != nil {
			p.get(source.Secret.Name, &secret)
		} else {
			p.get(source.ConfigMap.Name, &configMap)
		}
		maps.Copy(files, secret.Data)
		for name, text := range configMap.Data {
			files[name] = []byte(text)
		}
	}
	// A Pod has ports of its own, and this one shares the machine's.
	files["config.yaml"] = append(files["config.yaml"], "\nlisten: 127.0.0.1:0\nmetricsListen: 127.0.0.1:0\n"...)
	return files
}

func (p *pod) folder(files map[string][]byte) string {
	dir := p.t.TempDir()
	for name, contents := range files {
		must(p.t, os.WriteFile(filepath.Join(dir, name), contents, 0o440))
	}
	return dir
}

// run starts the container. It is killed when the test ends.
func (p *pod) run() *process { return p.exec(p.spec.Containers[0].Args...) }

// exec runs preflux as kubectl exec does.
func (p *pod) exec(args ...string) *process {
	p.t.Helper()
	bwrap, err := kubetest.Program("bwrap")
	must(p.t, err)
	running := start(p.t, exec.CommandContext(p.t.Context(), bwrap, slices.Concat(p.sandbox, []string{"preflux"}, args)...))
	p.t.Cleanup(func() { _ = running.cmd.Wait() })
	return running
}
