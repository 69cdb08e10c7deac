package bot_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

// Each case plants secrets in the cluster or the repository. A mishap is one more commit to its pull request.
func TestNoSecretLeavesTheService(t *testing.T) {
	type mishap struct {
		files map[string]string
		says  string
	}
	// Substitution makes this an alias, and the parser's error quotes its name.
	failingBuild := mishap{says: "build", files: map[string]string{
		"apps/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: web}\ndata:\n  a: ${STAR:=*}${TOKEN}\n",
	}}
	panickingWorker := mishap{says: "panics", files: map[string]string{
		"apps/kustomization.yaml": "openapi: {path: schema.yaml}\nresources: [thing.yaml]\n",
		"apps/schema.yaml":        "*unknown\n",
		"apps/thing.yaml":         "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}}\n",
	}}
	for name, mishaps := range map[string][]mishap{
		"secret-substituted-into-configmap": {failingBuild, panickingWorker},
		"secret-value-changes":              {panickingWorker},
		"secret-encrypted-configmap":        nil,
		"secret-in-server-error":            nil,
		"secret-passed-to-child":            nil,
		"helm-secret-values":                nil,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			recorded, pull := w.load(t, name)
			home := w.config.DataDir
			w.spawn(w.config, &kube.Settings{Watch: true}, "HOME="+home, "TMPDIR="+home, "XDG_CACHE_HOME="+home)
			conclusion := "success"
			if len(recorded.Truth.Failed) > 0 {
				conclusion = "failure"
			}
			w.expectWithRealValues(pull, conclusion)
			contains(t, w.comment(pull).Body, recorded.Header["shows"]...)
			for _, m := range mishaps {
				must(w.repo.Push(kubetest.HeadBranch, m.files))
				contains(t, w.expectWithRealValues(pull, "failure").Summary, m.says)
			}
			w.idle()

			outputs := w.outputs()
			contains(t, outputs["file queue.db"]+outputs["file queue.db-wal"], pull.Head(), "merged into")
			secrets := recorded.Header["canary"]
			if len(secrets) == 0 {
				t.Fatal("the case plants no secret")
			}
			secrets = append(secrets, "AGE-SECRET-KEY-", string(w.hub.WebhookSecret), strings.Split(string(w.hub.PrivateKey), "\n")[5])
			for where, text := range outputs {
				for _, secret := range secrets {
					if kubetest.Leaks(text, secret) && !strings.HasPrefix(where, "file mirrors") {
						t.Errorf("%s holds a form of %q", where, secret)
					}
				}
				for _, token := range w.hub.Tokens() {
					if kubetest.Leaks(text, token[len(token)-26:]) && !strings.HasPrefix(where, "request") {
						t.Errorf("%s holds a token", where)
					}
				}
			}
		})
	}
}

// expectWithRealValues is expect for the head's real plan. An admin accepts a new use of a secret first.
func (w *world) expectWithRealValues(pull *githubtest.Pull, conclusion string) githubtest.CheckRun {
	w.t.Helper()
	w.deliver()
	var withheld int64
	if run := must(w.repo.Await(w.ctx, pull.Head(), 0)); strings.Contains(run.Summary, checks.SecretUse) {
		withheld = run.ID
		pull.Comment("ada", "/preflux accept")
	}
	return w.expect(pull.Head(), withheld, conclusion)
}

// outputs returns, by name, all that the service has sent, logged, counted or written.
func (w *world) outputs() map[string]string {
	outputs := map[string]string{"the log": w.log.String(), "the metrics": w.metrics()}
	for i, r := range w.hub.Requests() {
		outputs[fmt.Sprint("request ", i, " to ", r.URL)] = fmt.Sprint(r.URL, r.Header, string(r.Body))
	}
	root := os.DirFS(w.config.DataDir)
	check(fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			outputs["file "+path] = path + "\n" + string(must(os.ReadFile(filepath.Join(w.config.DataDir, path))))
		}
		return err
	}))
	return outputs
}
