package kube_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/render/sops/sopstest"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/kubetest"
)

const (
	oldSecret = "wr7kq2zp9xlm4tv8"
	newSecret = "hn3sb6yd1cfj5gu0"
	decrypts  = "decryption: {provider: sops, secretRef: {name: keys}}, "
	fromVars  = "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}, "
)

func keySecret(key sopstest.Key) string {
	return object("v1", "Secret", "flux-system/keys", fmt.Sprintf("data: {%s: %s}", key.Entry, base64.StdEncoding.EncodeToString(key.Private)))
}

func encrypted(t *testing.T, key sopstest.Key, manifest string) string {
	return string(key.Encrypt(t, "file.yaml", manifest, sopstest.SecretData))
}

// appsHasApplied makes these objects the inventory of the Kustomization apps, as if it had decrypted them.
func (f *fleet) appsHasApplied(manifests string) {
	objects, err := kubetest.Objects(manifests)
	must(f.t, err)
	must(f.t, f.cluster.ReconcileObjects(f.t.Context(), "flux-system", "apps", objects...))
}

// secretValues are the secrets of one world. Those that the pattern leaves unchanged are equal.
type secretValues struct{ applied, live, before, after, port string }

func drawSecrets(values *rand.Rand, rotated, edited bool) secretValues {
	draw := func() string {
		text := []byte{byte('a' + values.IntN(26))}
		for range 11 + values.IntN(14) {
			text = append(text, "abcdefghijklmnopqrstuvwxyz0123456789"[values.IntN(36)])
		}
		return string(text)
	}
	s := secretValues{applied: draw(), before: draw(), port: fmt.Sprint(2000 + values.IntN(60000))}
	if s.live = s.applied; rotated {
		s.live = draw()
	}
	if s.after = s.before; edited {
		s.after = draw()
	}
	return s
}

// uses are the ways in which a manifest may use the variables TOKEN and PORT.
var uses = []string{
	configMap("web/whole", "url: 'https://u:${TOKEN}@db', mode: MODE"),
	configMap("web/cut", "start: 'x${TOKEN:0:4}', end: 'x${TOKEN: -3}', loud: '${TOKEN^^}', size: 'n${#TOKEN}', mode: MODE"),
	configMap("web/key", "'${TOKEN}': a, 'b-${TOKEN}': b, mode: MODE"),
	configMap("web/name-${TOKEN}", "mode: MODE"),
	secret("web/copy", "token: '${TOKEN}', mode: MODE"),
	object("v1", "Service", "web/port", "  labels: {mode: MODE}\nspec:\n  clusterIP: None\n  ports:\n  - port: ${PORT}"),
	object("v1", "ConfigMap", "web/label", "  labels: {token: '${TOKEN}', mode: MODE}"),
}

func TestOutputDoesNotDependOnSecretValues(t *testing.T) {
	key := sopstest.Age(t)
	charts := remotetest.Start(remotetest.Options{})
	t.Cleanup(charts.Close)
	charts.AddChart("shop", "1.0.0", map[string]string{"templates/all.yaml": stream(
		object("v1", "ConfigMap", "shop-{{ .Values.token | trunc 6 }}", `data:
  sum: {{ .Values.token | sha256sum | quote }}
  coded: {{ .Values.token | b32enc | quote }}
  found: {{ dig "data" "TOKEN" "" (lookup "v1" "Secret" "flux-system" "vars") | quote }}
  open: {{ .Values.open }}`),
		secret("shop", "token: '{{ .Values.token }}'"))})

	for seed := range uint64(6) {
		var outputs [2]kubetest.Output
		for world := range outputs {
			t.Run(fmt.Sprintf("seed %d world %d", seed, world), func(t *testing.T) {
				pattern := rand.New(rand.NewPCG(seed, 0))              //nolint:gosec // The test must repeat.
				values := rand.New(rand.NewPCG(seed, uint64(world+1))) //nolint:gosec // So must its secrets.
				s := drawSecrets(values, pattern.IntN(2) == 0, pattern.IntN(2) == 0)
				vars := func(token string) string {
					return secret("flux-system/vars", fmt.Sprintf("TOKEN: %s, PORT: %q", token, s.port))
				}

				// TOKEN reaches the app through its parent, as an inline variable.
				base := files{
					"cluster/parent.yaml": kustomization("parent", "parent", fromVars),
					"parent/apps.yaml":    kustomization("apps", "apps", "postBuild: {substitute: {TOKEN: '${TOKEN}'}, substituteFrom: [{kind: Secret, name: vars}]}"),
					"apps/keep.yaml":      configMap("web/keep", "mode: a"),
				}
				change := files{}
				for i, use := range uses {
					name := fmt.Sprintf("apps/%d.yaml", i)
					switch pattern.IntN(4) {
					case 0:
						change[name] = strings.ReplaceAll(use, "MODE", "b")
					case 1:
						base[name], change[name] = strings.ReplaceAll(use, "MODE", "a"), ""
					default:
						base[name], change[name] = strings.ReplaceAll(use, "MODE", "a"), strings.ReplaceAll(use, "MODE", "b")
					}
				}
				if pattern.IntN(3) == 0 {
					change["apps/refused.yaml"] = object("v1", "ConfigMap", "web/refused", "  labels: {bad: '${TOKEN} !'}")
				}
				change["cluster/vault.yaml"] = kustomization("vault", "vault", decrypts)
				change["vault/kustomization.yaml"] = "namespace: web\nresources: [db.yaml, values.yaml, release.yaml]\nsecretGenerator: [{name: gen, envs: [gen.env]}]\n"
				change["vault/db.yaml"] = encrypted(t, key, secret("db", "password: "+s.after))
				change["vault/gen.env"] = string(key.Encrypt(t, "gen.env", "PASSWORD="+s.after+"\n", ""))
				change["vault/values.yaml"] = encrypted(t, key, secret("values", "values.yaml: 'token: "+s.after+"'"))
				change["vault/release.yaml"] = stream(helmRepository(charts.URL, ""),
					helmRelease("shop", "shop", "1.0.0", "values: {open: for-all}, valuesFrom: [{kind: Secret, name: values}]"))

				f := newFleet(t, base, vars(s.applied), keySecret(key), secret("web/db", "password: "+s.before))
				f.cluster.MustApply(t, "admin", vars(s.live))
				f.settings.AllowedHosts = []string{charts.Host}
				r := f.plan(change).hides(s.applied, s.live, s.before, s.after).shows("for-all", "gen-***")
				outputs[world] = r.Output
			})
		}
		if diff := cmp.Diff(outputs[0], outputs[1]); diff != "" {
			t.Errorf("seed %d: the outputs differ:\n%s", seed, diff)
		}
	}
}

func TestWithoutAKeyNothingIsCalledUnchanged(t *testing.T) {
	key := sopstest.PGP(t)
	f := newFleet(t, oneApp("decryption: {provider: sops}"))
	f.appsHasApplied(stream(configMap("web/a", "mode: a"), secret("web/db", "password: "+oldSecret)))
	change := files{"apps/db.yaml": encrypted(t, key, secret("web/db", "password: "+oldSecret)), "apps/a.yaml": configMap("web/a", "mode: b")}

	f.plan(change).wantOwners("unverified " + apps).wantSecrets("web/db 2").wantChanges("update ConfigMap/web/a").wantFacts(fact.NotVerified).hides(oldSecret)

	f.settings.KeyFile = filepath.Join(t.TempDir(), "key.asc")
	must(t, os.WriteFile(f.settings.KeyFile, key.Private, 0o600))
	f.plan(change).wantOwners("applied " + apps).wantSecrets("web/db 0").wantFacts().hides(oldSecret)
}

func TestWithoutAKeyAGeneratedSecretGoesOnlyWithItsGenerator(t *testing.T) {
	key := sopstest.Age(t)
	f := newFleet(t, oneApp("decryption: {provider: sops}"))
	f.appsHasApplied(stream(configMap("web/a", "mode: a"), secret("web/gen-7h5k2m9f4d", "PASSWORD: "+oldSecret)))
	f.advance(files{
		"apps/kustomization.yaml": "resources: [a.yaml]\nsecretGenerator: [{name: gen, namespace: web, envs: [gen.env]}]\n",
		"apps/gen.env":            string(key.Encrypt(t, "gen.env", "PASSWORD="+oldSecret+"\n", "")),
	})
	f.plan(editA).wantChanges("update ConfigMap/web/a").wantSecrets()
	f.plan(files{"apps/kustomization.yaml": "resources: [a.yaml]\n"}).wantChanges("delete Secret/web/gen-***").wantSecrets("web/gen-*** 1")
}

func TestValuesCopiedFromAPlainSecretAreHidden(t *testing.T) {
	newFleet(t, oneApp("")).plan(files{
		"apps/db.yaml": secret("web/db", "password: "+newSecret),
		"apps/a.yaml":  configMap("web/a", "mode: open-to-all, copy: x"),
		"apps/hook.yaml": object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hook", "  annotations: {copy: x}\n"+
			"webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: gone, namespace: web}}}]"),
		"apps/kustomization.yaml": `resources: [a.yaml, db.yaml, hook.yaml]
replacements:
- source: {kind: Secret, name: db, fieldPath: stringData.password}
  targets: [{select: {kind: ConfigMap}, fieldPaths: [data.copy]}, {select: {name: hook}, fieldPaths: [metadata.annotations.copy]}]
`,
	}).wantFacts(fact.FreshServiceMissing).shows("open-to-all", "web/gone").hides(newSecret)
}

func TestShowLiveValuesLiftsOneRuleAlone(t *testing.T) {
	f := newFleet(t, oneApp(fromVars).with(files{"apps/a.yaml": configMap("web/a", "mode: a, token: '${TOKEN}'")}),
		secret("flux-system/vars", "TOKEN: "+oldSecret))
	f.cluster.MustApply(t, "admin", secret("flux-system/vars", "TOKEN: "+newSecret))
	f.cluster.MustApply(t, "kubectl", configMap("web/a", "hotfix: set-by-hand-at-night"))
	request := f.propose(files{"apps/a.yaml": configMap("web/a", "mode: b, token: '${TOKEN}'")})

	f.run(request).hides(oldSecret, newSecret, "set-by-hand-at-night").shows("data.hotfix")
	request.ShowLiveValues = true
	f.run(request).hides(oldSecret, newSecret).shows("set-by-hand-at-night")
}

func TestErrorsAreToldWholeUnlessTheyMayQuoteASecret(t *testing.T) {
	f := newFleet(t, oneApp(fromVars), secret("flux-system/vars", "TOKEN: "+oldSecret))
	f.plan(files{"apps/kustomization.yaml": "resources: [gone.yaml]\n"}).shows("gone.yaml does not exist")
	f.plan(files{"apps/a.yaml": configMap("web/a", "mode: '${TOKEN}'") + "immutable: ${TOKEN^^}\n"}).wantOwners("failed " + apps).hides(oldSecret)
	f.plan(files{"apps/b.yaml": object("v1", "Service", "web/b", "  annotations: {token: '${TOKEN}'}\nspec: {ports: [{port: 70000}]}")}).
		shows("must be between 1 and 65535").hides(oldSecret)
	f.plan(files{"apps/b.yaml": configMap("${TOKEN}/b", "mode: a")}).wantFacts(fact.NamespaceMissing).hides(oldSecret)
	f.plan(files{"apps/b.yaml": kustomization("child", "${TOKEN}/x", "dependsOn: [{name: 'x${TOKEN:2:12}'}]")}).
		wantFacts(fact.BuildFailed, fact.DependencyMissing).hides(oldSecret, oldSecret[2:14])
}
