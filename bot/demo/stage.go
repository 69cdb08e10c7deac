package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/kube/kubetest"
)

const configuration = `github: {url: %q, appID: %d, privateKeyFile: key.pem, webhookSecretFile: secret}
database: queue.db
listen: %[3]q
publicURL: http://%[3]s
metricsListen: "127.0.0.1:0"
clusters:
  production: {kubeconfig: %[4]q}
repositories:
  acme/fleet: {clusters: [production], checkImages: false} # The demo asks no registry.
`

// A stage is everything that the demo starts.
type stage struct {
	// files are those of testdata/demo, by path.
	files   map[string]string
	dir     string
	hub     *githubtest.Server
	repo    *githubtest.Repo
	cluster *kubetest.Cluster
	cleanup []func()
}

func (s *stage) strike() {
	for _, clean := range slices.Backward(s.cleanup) {
		clean()
	}
}

func (s *stage) build(ctx context.Context, program string) (err error) {
	if err := s.readFiles(); err != nil {
		return err
	}
	if s.hub, err = githubtest.Start(); err != nil {
		return err
	}
	s.cleanup = append(s.cleanup, s.hub.Close)
	if s.repo, err = s.hub.CreateRepo("acme/fleet"); err != nil {
		return err
	}
	if err := s.push("main", "main"); err != nil {
		return err
	}
	cluster, err := kubetest.Start(ctx)
	if err != nil {
		return err
	}
	s.cluster, s.cleanup = cluster, append(s.cleanup, func() { _ = cluster.Stop() })
	// No controller runs, so the demo applies main as kustomize-controller would.
	if err := errors.Join(
		cluster.Apply(ctx, "kubectl", strings.ReplaceAll(s.files["by-hand.yaml"], kubetest.RepoURL, s.repo.URL)),
		cluster.Reconcile(ctx, "flux-system", "flux-system", s.manifests("main/cluster")),
		cluster.Reconcile(ctx, "flux-system", "apps", s.manifests("main/apps")),
		cluster.Apply(ctx, "kubectl", s.files["hotfix.yaml"]),
	); err != nil {
		return err
	}
	return s.serve(ctx, program, cluster.Kubeconfig)
}

// applyChange leaves the cluster as kustomize-controller would at the commit that merges the change.
func (s *stage) applyChange(ctx context.Context, commit string) error {
	files := s.under("main/apps")
	maps.Copy(files, s.under("change/apps"))
	manifests := strings.ReplaceAll(strings.Join(slices.Collect(maps.Values(files)), "---\n"), "${DB_PASSWORD}", "correct-horse-battery-staple")
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "web", Name: "settings"}}
	apps := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(s.files["main/cluster/apps.yaml"]), apps); err != nil {
		return err
	}
	return errors.Join(
		s.cluster.Reconcile(ctx, "flux-system", "apps", manifests),
		s.cluster.Client.Patch(ctx, settings, client.RawPatch(types.MergePatchType, []byte(`{"data": {"hotfix": null}}`))),
		s.cluster.Client.Status().Patch(ctx, apps, client.RawPatch(types.MergePatchType,
			fmt.Appendf(nil, `{"status": {"lastAppliedRevision": "main@sha1:%s"}}`, commit))),
	)
}

func (s *stage) readFiles() error {
	root := os.DirFS(filepath.Join(kubetest.Root(), "testdata", "demo"))
	s.files = map[string]string{}
	return fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(root, path)
		s.files[path] = string(text)
		return err
	})
}

// under returns the files in a folder, by their paths within it.
func (s *stage) under(folder string) map[string]string {
	files := map[string]string{}
	for path, text := range s.files {
		if rest, ok := strings.CutPrefix(path, folder+"/"); ok {
			files[rest] = text
		}
	}
	return files
}

func (s *stage) manifests(folder string) (stream string) {
	for _, text := range s.under(folder) {
		stream += "---\n" + text
	}
	return stream
}

func (s *stage) push(branch, folder string) error {
	_, err := s.repo.Push(branch, s.under(folder))
	return err
}

func (s *stage) serve(ctx context.Context, program, kubeconfig string) (err error) {
	if s.dir, err = os.MkdirTemp("", "preflux-demo-"); err != nil {
		return err
	}
	s.cleanup = append(s.cleanup, func() { _ = os.RemoveAll(s.dir) })
	free, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address, config := free.Addr().String(), filepath.Join(s.dir, "config.yaml")
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err := errors.Join(err, free.Close(),
		os.WriteFile(filepath.Join(s.dir, "key.pem"), s.hub.PrivateKey, 0o600),
		os.WriteFile(filepath.Join(s.dir, "secret"), s.hub.WebhookSecret, 0o600),
		os.WriteFile(config, fmt.Appendf(nil, configuration, s.hub.URL, githubtest.AppID, address, kubeconfig), 0o600),
	); err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	server := exec.CommandContext(ctx, program, "serve", "--config", config)
	// A user's own PREFLUX_DATABASE or credentials must not reach the demo.
	server.Env, server.Stderr = []string{"PATH=" + os.Getenv("PATH")}, log
	if err := server.Start(); err != nil {
		return fmt.Errorf("run `make build` first: %w", err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = server.Wait()
	}()
	s.cleanup = append(s.cleanup, func() {
		_ = server.Process.Signal(syscall.SIGTERM)
		<-exited
	})
	s.hub.SetWebhook("http://" + address + "/webhook")
	for !ready(ctx, address) {
		select {
		case <-exited:
			return fmt.Errorf("preflux serve stopped:\n%s", s.log())
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

func ready(ctx context.Context, address string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/readyz", nil)
	if err != nil {
		return false
	}
	resp, err := http.DefaultClient.Do(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}

func (s *stage) log() []byte {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return text
}
