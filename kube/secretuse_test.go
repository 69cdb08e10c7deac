package kube_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/render/sops/sopstest"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
)

var (
	useSeed   = flag.Uint64("secretuse.seed", 1, "the seed of TestNoReportDependsOnASecretThatAChangeAsksAbout")
	useRounds = flag.Int("secretuse.rounds", 1, "how often each way of asking is tried, with other questions and secrets")
	useOpen   = flag.Bool("secretuse.open", false, "plan as if a second person had accepted, to see that the test then fails")
)

// An asker writes a pull request that asks something of a secret. All questions are answered
// with yes for the first secret, which is short and starts with "aa", and with no for the second.
type asker struct {
	t      *testing.T
	random *rand.Rand
	key    sopstest.Key
	charts *remotetest.Server
	secret string
}

func (a asker) pick(options ...string) string { return options[a.random.IntN(len(options))] }

// test returns a template's condition on a value.
func (a asker) test(value string) string {
	return fmt.Sprintf(a.pick(`hasPrefix "a" (%s)`, `lt (len (%s)) 18`, `contains "aa" (%s)`, `regexMatch "^a" (%s)`, `eq (trunc 1 (%s)) "a"`), value)
}

// template returns a manifest whose fields, objects, validity or rendering depend on a value.
func (a asker) template(value string) string {
	condition := "{{ if " + a.test(value) + " }}"
	return configMap("answer", "kept: kept") + strings.Replace(a.pick(
		"IF\nimmutable: true\n{{ end }}\n",
		"IF\n---\n"+configMap("extra", "a: b")+"{{ end }}\n",
		"IF\n---\n"+invalidService+"{{ end }}\n",
		`IF{{ fail "yes" }}{{ end }}`+"\n",
	), "IF", condition, 1)
}

// route returns a value in a template, and the members of a release's spec that put the secret there.
func (a asker) route() (value, spec string) {
	routes := [][2]string{
		{".Values.token", "values: {token: '${TOKEN}'}"},
		{`trimPrefix "x-" .Values.db.url`, "values: {db: {url: 'x-${TOKEN}'}}"},
		{".Values.token", "valuesFrom: [{kind: Secret, name: login, valuesKey: TOKEN, targetPath: token}]"},
		{`default "" .Values.token`, "valuesFrom: [{kind: Secret, name: login}]"},
		{`default "" .Values.token`, "valuesFrom: [{kind: ConfigMap, name: by-hand}]"},
		{".Values.token", "valuesFrom: [{kind: ConfigMap, name: filled}]"},
		{".Release.Name", "releaseName: '${TOKEN}'"},
		{`(lookup "v1" "Secret" "web" "login").data.TOKEN | b64dec`, ""},
		{`dig "data" "TOKEN" "" (default dict (first (lookup "v1" "Secret" "flux-system" "").items)) | b64dec`, ""},
		{`index (lookup "v1" "ConfigMap" "web" "by-hand").data "values.yaml" | trimPrefix "token: "`, ""},
	}
	picked := routes[a.random.IntN(len(routes))]
	return picked[0], picked[1]
}

func gitChart(name, template string) files {
	return files{"charts/" + name + "/Chart.yaml": "{apiVersion: v2, name: " + name + ", version: 1.0.0}\n", "charts/" + name + "/templates/all.yaml": template}
}

// nextShop has Flux package the chart shop again.
var nextShop = files{"charts/shop/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.1}\n"}

func gitRelease(name, spec string) string {
	return object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web/"+name,
		"spec: {interval: 1h, chart: {spec: {chart: charts/"+name+", sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}, "+spec+"}")
}

func denies(resource, expression string) string {
	return stream(
		object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "asks", fmt.Sprintf(`spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [%s]}]}
  validations: [{expression: %q}]`, resource, expression)),
		object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "asks", "spec: {policyName: asks, validationActions: [Deny]}"))
}

// sealed returns a kustomization file, with further members, that makes a Secret of an encrypted file.
func (a asker) sealed(members string) files {
	return files{
		"vault/kustomization.yaml": "namespace: web\nresources: [a.yaml]\nsecretGenerator: [{name: gen, envs: [gen.env]}]\n" + members,
		"vault/gen.env":            string(a.key.Encrypt(a.t, "gen.env", "PASSWORD="+a.secret+"\n", "")),
		"vault/a.yaml":             configMap("vault", "copy: x"),
		"cluster/vault.yaml":       kustomization("vault", "vault", decrypts),
	}
}

// waysOfAsking each return what the base has beside [askedFleet], and the change.
var waysOfAsking = map[string]func(asker) (base, change files){
	"a new chart in Git": func(a asker) (_, _ files) {
		value, spec := a.route()
		return nil, gitChart("shop", a.template(value)).with(files{"apps/shop.yaml": gitRelease("shop", spec)})
	},
	"an altered chart in Git": func(a asker) (_, _ files) {
		value, spec := a.route()
		return gitChart("shop", configMap("answer", "kept: kept")).with(files{"apps/shop.yaml": gitRelease("shop", spec)}),
			gitChart("shop", a.template(value)).with(nextShop)
	},
	"a chart from a new address": func(a asker) (_, _ files) {
		value, spec := a.route()
		name := fmt.Sprint("asks", a.random.Uint32())
		a.charts.AddChart(name, "1.0.0", templates(a.template(value)))
		return files{"apps/known.yaml": helmRelease("known", "runs", "1.0.0", "")}, files{"apps/shop.yaml": helmRelease("shop", name, "1.0.0", spec)}
	},
	"a template in values": func(a asker) (_, _ files) {
		value, spec := a.route()
		values := configMap("web/more", fmt.Sprintf("values.yaml: %q", fmt.Sprintf("text: %q", a.template(value))))
		if strings.HasPrefix(spec, "valuesFrom") {
			spec = strings.Replace(spec, "[", "[{kind: ConfigMap, name: more}, ", 1)
		} else {
			spec = "valuesFrom: [{kind: ConfigMap, name: more}], " + spec
		}
		return files{"apps/known.yaml": helmRelease("known", "runs", "1.0.0", "")}, files{"apps/shop.yaml": stream(values, helmRelease("shop", "runs", "1.0.0", spec))}
	},
	"a secret within an action": func(asker) (_, _ files) {
		return files{"apps/known.yaml": helmRelease("known", "runs", "1.0.0", "")},
			files{"apps/shop.yaml": helmRelease("shop", "runs", "1.0.0", "values: {text: '# {{ .${TOKEN} }}'}")}
	},
	"a chart's schema": func(a asker) (_, _ files) {
		base := gitChart("shop", configMap("answer", "kept: kept")).with(files{"apps/shop.yaml": gitRelease("shop", "values: {token: '${TOKEN}'}")})
		return base, files{"charts/shop/values.schema.json": `{"properties": {"token": {` + a.pick(`"pattern": "^a"`, `"maxLength": 18`) + "}}}"}.with(nextShop)
	},
	"a post-renderer": func(asker) (_, _ files) {
		release := func(more string) files {
			return files{"apps/shop.yaml": gitRelease("shop", "values: {token: '${TOKEN}'}, "+more)}
		}
		return gitChart("shop", configMap("{{ .Values.token }}", "kept: kept")).with(release("")),
			release(`postRenderers: [{kustomize: {patches: [{target: {name: "a.*"}, patch: '[{"op": "add", "path": "/immutable", "value": true}]'}]}}]`)
	},
	"a ResourceSet": func(a asker) (_, _ files) {
		value := a.pick("inputs.token", `"${TOKEN}"`)
		template := strings.NewReplacer("{{", "<<", "}}", ">>", `name: "`, "namespace: web\n  name: \"").Replace(
			configMap("answer", "kept: kept") + "{{ if " + a.test(value) + " }}\nimmutable: true\n{{ end }}\n")
		return nil, files{"apps/set.yaml": object("fluxcd.controlplane.io/v1", "ResourceSet", "flux-system/asks",
			"spec:\n  inputs: [{token: '${TOKEN}'}]\n  resourcesTemplate: |\n    "+strings.ReplaceAll(template, "\n", "\n    "))}
	},
	"an operator": func(a asker) (_, _ files) {
		expression := a.pick("${TOKEN:0:1}", "${TOKEN/aa/-}", "${TOKEN//9/-}", "x${TOKEN#9}x${TOKEN:16}${TOKEN:16}${TOKEN:16}", "${TOKEN%%[0-9]*}", "${NONE:=${TOKEN:0:1}}")
		return nil, files{"apps/port.yaml": object("v1", "Service", "web/port", "spec: {clusterIP: None, ports: [{port: 80, targetPort: '"+expression+"-1'}]}")}
	},
	"an operator of the base, on another variable": func(asker) (_, _ files) {
		port := object("v1", "Service", "web/port", "spec: {clusterIP: None, ports: [{port: 80, targetPort: '${STAGE:0:1}-1'}]}")
		return files{"apps/child.yaml": kustomization("child", "child", "postBuild: {substitute: {STAGE: blue}}"), "child/port.yaml": port},
			files{"apps/child.yaml": kustomization("child", "child", "postBuild: {substitute: {STAGE: '${TOKEN}'}}")}
	},
	"a CRD": func(a asker) (_, _ files) {
		base := files{"cluster/crd.yaml": widgets("note: {type: string}"), "apps/w.yaml": widget("web/w", "note: '${TOKEN}'")}
		constraint := a.pick("pattern: '^a'", "maxLength: 18", `x-kubernetes-validations: [{rule: "self.startsWith('a')"}]`)
		return base, files{"cluster/crd.yaml": widgets("size: {type: integer}, note: {type: string, " + constraint + "}"), "apps/w2.yaml": widget("web/w2", "note: '${TOKEN}'")}
	},
	"a policy": func(a asker) (_, _ files) {
		name := a.pick("filled", "by-hand")
		policy := denies("configmaps", "object.metadata.name != '"+name+"' || object.data['values.yaml'].startsWith('token: a')")
		return nil, files{"apps/policy.yaml": policy, "apps/adopted.yaml": object("v1", "ConfigMap", "web/by-hand", "")}
	},
	"a policy on Pods": func(asker) (_, _ files) {
		runner := podRunner("shop", 1, "containers: [{name: app, image: shop, env: [{name: T, value: '${TOKEN}'}]}]")
		return files{"apps/shop.yaml": runner}, files{"cluster/policy.yaml": denies("pods", "object.spec.containers[0].env[0].value.startsWith('a')")}
	},
	"a replacement": func(a asker) (_, _ files) {
		const head = "replacements: [{source: {kind: Secret, name: gen, fieldPath: data.PASSWORD, options: {delimiter: YW, index: 1}}, "
		base := a.sealed("")
		return base, files{"vault/kustomization.yaml": base["vault/kustomization.yaml"] + head + "targets: [{select: {kind: ConfigMap}, fieldPaths: [data.copy]}]}]\n"}
	},
	"a replacement of what a parent patches in": func(asker) (_, _ files) {
		const patches = `patches: [{target: {kind: ConfigMap}, patch: '[{"op": "add", "path": "/data/t", "value": "${TOKEN}"}]'}]`
		return files{"apps/child.yaml": kustomization("child", "child", patches), "child/a.yaml": configMap("web/child", "copy: x"), "child/kustomization.yaml": "resources: [a.yaml]\n"},
			files{"child/kustomization.yaml": "resources: [a.yaml]\nreplacements: [{source: {kind: ConfigMap, fieldPath: data.t, options: {delimiter: aa, index: 1}}, " +
				"targets: [{select: {kind: ConfigMap}, fieldPaths: [data.copy]}]}]\n"}
	},
}

// askedFleet returns a fleet that has a secret in each place where one can be had.
func askedFleet(t *testing.T, a asker, base files) *fleet {
	t.Helper()
	base = oneApp(fromVars).with(files{"apps/filled.yaml": configMap("web/filled", "values.yaml: 'token: ${TOKEN}'")}).with(base)
	vault := base["cluster/vault.yaml"]
	delete(base, "cluster/vault.yaml") // The test's Flux does not decrypt.
	f := newFleet(t, base, setKinds, helmRepository(a.charts.URL, ""), secret("flux-system/a-vars", "TOKEN: "+a.secret), secret("flux-system/vars", "TOKEN: "+a.secret), keySecret(a.key),
		secret("web/login", "TOKEN: "+a.secret+", values.yaml: 'token: "+a.secret+"'"), configMap("web/by-hand", "values.yaml: 'token: "+a.secret+"'"))
	if vault != "" {
		f.advance(files{"cluster/vault.yaml": vault})
		f.cluster.MustApply(t, "admin", vault)
	}
	return f
}

func chartServer(t *testing.T) *remotetest.Server {
	charts := remotetest.Start(remotetest.Options{})
	t.Cleanup(charts.Close)
	for _, version := range []string{"1.0.0", "1.1.0"} {
		charts.AddChart("runs", version, templates(`{{ tpl (default "" .Values.text) . }}`, configMap("runs-{{ .Release.Name | sha1sum | trunc 4 }}", "version: '"+version+"'")))
	}
	return charts
}

// unaccepted plans a change as the service does before a second person has accepted it.
func (f *fleet) unaccepted(change files) result {
	f.t.Helper()
	request := f.propose(change)
	request.WithholdNewSecretUses = !*useOpen
	return f.run(request)
}

func (r result) usesASecret() bool {
	return slices.ContainsFunc(r.Facts, func(f kube.Fact) bool { return f.Kind == fact.SecretUsed })
}

func TestNoReportDependsOnASecretThatAChangeAsksAbout(t *testing.T) {
	key, charts := sopstest.Age(t), chartServer(t)
	for i, name := range slices.Sorted(maps.Keys(waysOfAsking)) {
		rounds := *useRounds
		if strings.Contains(name, "chart") || strings.Contains(name, "values") || name == "an operator" {
			rounds *= 3 // These have many forms.
		}
		for round := range rounds {
			t.Run(name, func(t *testing.T) {
				seed := uint64(i*1000 + round)                   //nolint:gosec // It is not negative.
				values := rand.New(rand.NewPCG(*useSeed, ^seed)) //nolint:gosec // The test must repeat.
				var told [2]string
				for world, secret := range []string{"aa" + drawToken(values, 12), "9z" + strings.ReplaceAll(drawToken(values, 23), "a", "b")} {
					t.Run("", func(t *testing.T) {
						a := asker{t, rand.New(rand.NewPCG(*useSeed, seed)), key, charts, secret} //nolint:gosec // So must its questions.
						base, change := waysOfAsking[name](a)
						r := askedFleet(t, a, base).unaccepted(change).hides(secret)
						if told[world] = r.Text + r.Markdown + r.JSON; !r.usesASecret() && !*useOpen {
							t.Errorf("no new use is reported:\n%s\n%s", r.Text, change)
						}
						t.Log(r.Text)
					})
				}
				if diff := cmp.Diff(told[0], told[1]); diff != "" {
					t.Errorf("the report depends on the secret:\n%s", diff)
				}
			})
		}
	}
}

func TestEverydayChangesDoNotWaitForASecondPerson(t *testing.T) {
	a := asker{t: t, key: sopstest.Age(t), charts: chartServer(t), secret: oldSecret}
	const (
		values  = `values: {token: '${TOKEN}', alert: '{{ if .Values.token }}on{{ end }}'}, valuesFrom: [{kind: Secret, name: login}]`
		cutting = "name: '${TOKEN/w/-}'"
	)
	set := func(image string) string {
		return resourceSet("inputs: [{team: red, token: '${TOKEN}'}],", configMap("web/<< inputs.team >>", "token: '<< inputs.token >>', image: "+image))
	}
	base := a.sealed("replacements: [{source: {kind: Secret, name: gen, fieldPath: data.PASSWORD}, targets: [{select: {kind: ConfigMap}, fieldPaths: [data.copy]}]}]\n").
		with(gitChart("local", configMap("local", `token: '{{ .Values.token | trunc 4 }}', tag: '{{ .Values.tag }}'`))).with(files{
		"charts/local/values.yaml": "tag: one\n",
		"apps/local.yaml":          gitRelease("local", values),
		"apps/shop.yaml":           helmRelease("shop", "runs", "1.0.0", values),
		"apps/cut.yaml":            configMap("web/cut", cutting),
		"apps/set.yaml":            set("one"),
		"cluster/crd.yaml":         widgets("note: {type: string, maxLength: 100}"),
		"apps/w.yaml":              widget("web/w", "note: '${TOKEN}'"),
	})
	f := askedFleet(t, a, base)
	for name, change := range map[string]files{
		"a chart's bump":            {"apps/shop.yaml": helmRelease("shop", "runs", "1.1.0", values)},
		"other plain values":        {"apps/shop.yaml": helmRelease("shop", "runs", "1.0.0", strings.Replace(values, "{token", "{size: 2, token", 1))},
		"a bump in a chart in Git":  {"charts/local/values.yaml": "tag: two\n", "charts/local/Chart.yaml": "{apiVersion: v2, name: local, version: 1.0.1}\n"},
		"a chart without secrets":   gitChart("plain", configMap("plain", `a: '{{ upper "b" }}{{ lookup "v1" "Secret" "web" "none" }}'`)).with(files{"apps/plain.yaml": gitRelease("plain", "")}),
		"a new app of a used chart": {"apps/new.yaml": helmRelease("new", "runs", "1.1.0", "values: {host: '{{ .Release.Name }}.${TOKEN}'}")},
		"a new app with whole variables": {
			"cluster/new.yaml": kustomization("new", "new", fromVars), "new/a.yaml": configMap("web/new", "url: 'https://${TOKEN}@${HOST:=db}', other: '${TOKEN:-x}'"),
		},
		"a new app with an operator of the base": {"cluster/new.yaml": kustomization("new", "new", fromVars), "new/a.yaml": configMap("web/new", cutting)},
		"a new app that is handed the secret of such an operator": {
			"apps/new.yaml": kustomization("new", "new", "postBuild: {substitute: {TOKEN: '${TOKEN}'}}"), "new/a.yaml": configMap("web/new", cutting),
		},
		"an edit beside an operator":          {"apps/cut.yaml": configMap("web/cut", cutting+", mode: b")},
		"a script that escapes its operators": {"apps/script.yaml": configMap("web/script", "run: 'echo $${TOKEN:0:4}'")},
		"a bump in a ResourceSet":             {"apps/set.yaml": set("two")},
		"a CRD's new field":                   {"cluster/crd.yaml": widgets("note: {type: string, maxLength: 100}, size: {type: integer, minimum: 1}"), "apps/w.yaml": widget("web/w", "note: '${TOKEN}', size: 2")},
		"a new SOPS file": {
			"vault/db.yaml": encrypted(t, a.key, secret("db", "password: "+newSecret)), "vault/kustomization.yaml": strings.Replace(base["vault/kustomization.yaml"], "a.yaml", "a.yaml, db.yaml", 1),
		},
		"a changed SOPS file": {"vault/gen.env": string(a.key.Encrypt(t, "gen.env", "PASSWORD="+newSecret+"\n", ""))},
		"a patch that writes": {"vault/kustomization.yaml": base["vault/kustomization.yaml"] + `patches: [{target: {kind: ConfigMap, name: ".*"}, patch: '[{"op": "add", "path": "/data/b", "value": "c"}]'}]` + "\n"},
	} {
		request := f.propose(change)
		accepted := f.run(request)
		request.WithholdNewSecretUses = true
		if r := f.run(request); r.usesASecret() || len(r.Changes) == 0 || r.Output != accepted.Output {
			t.Errorf("%s is not planned as it is once accepted:\n%s", name, r.Text)
		}
	}
}

func TestANewUseSaysWhichSecretWouldGoWhereAndShowsTheRest(t *testing.T) {
	f := askedFleet(t, asker{key: sopstest.Age(t), charts: chartServer(t), secret: oldSecret}, nil)
	f.unaccepted(gitChart("shop", configMap("answer", `mode: open-to-all, token: '{{ required "set it" .Values.token }}'`)).with(files{
		"apps/shop.yaml": gitRelease("shop", "values: {token: '${TOKEN}'}, valuesFrom: [{kind: Secret, name: login}]"),
	})).wantFacts(fact.SecretUsed).shows("web/login", "the variable TOKEN in spec.values.token", "charts/shop/Chart.yaml", "open-to-all")

	// What the stand-in may have caused is no error, and any other fault stays one.
	port := func(name, port string) string {
		return object("v1", "Service", "web/"+name, "spec:\n  clusterIP: None\n  ports:\n  - port: "+port)
	}
	f.unaccepted(files{"apps/b.yaml": port("b", "${TOKEN:0:4}")}).wantOwners("unverified "+apps).wantFacts(fact.SecretUsed, fact.NotVerified).
		shows("the variable TOKEN of Secret", "apps/b.yaml:9")
	f.unaccepted(files{"apps/b.yaml": port("b", "${TOKEN:0:4}"), "apps/c.yaml": port("c", "70000")}).wantOwners("failed " + apps)

	image := podRunner("shop", 1, "containers: [{name: app, image: 'shop:{{ if not (contains \"wr\" .Values.token) }}not a tag{{ end }}1'}]")
	request := f.propose(gitChart("shop", image).with(files{"apps/shop.yaml": gitRelease("shop", "values: {token: '${TOKEN}'}")}))
	request.WithholdNewSecretUses, request.CheckImages = true, true
	f.settings.Offline = true
	f.run(request).wantFacts(fact.SecretUsed)

	copies := object("v1", "Secret", "web/copy", "  annotations: {fluxcd.controlplane.io/copyFrom: flux-system/vars}")
	f.unaccepted(files{"apps/set.yaml": resourceSet("", copies)}).wantFacts(fact.SecretUsed).wantSecrets("web/copy 2").shows("flux-system/vars", "copyFrom")
}

func TestACRDFromAnotherVersionOfTheSameChartDoesNotWait(t *testing.T) {
	a := asker{key: sopstest.Age(t), charts: chartServer(t), secret: oldSecret}
	for version, length := range map[string]string{"1.0.0": "100", "1.1.0": "99"} {
		a.charts.AddChart("operator", version, map[string]string{"crds/widgets.yaml": widgets("note: {type: string, maxLength: " + length + "}")})
	}
	const replaces = "install: {crds: CreateReplace}, "
	f := askedFleet(t, a, files{"apps/operator.yaml": helmRelease("operator", "operator", "1.0.0", replaces), "widgets/w.yaml": widget("web/w", "note: '${TOKEN}'")})
	f.cluster.MustApply(t, "helm-controller", widgets("note: {type: string, maxLength: 100}"))
	f.advance(files{"cluster/widgets.yaml": kustomization("widgets", "widgets", fromVars)})
	f.reconcile("flux-system", "flux-system")

	bump := func(spec string) files {
		return files{"apps/operator.yaml": helmRelease("operator", "operator", "1.1.0", replaces+spec)}
	}
	if r := f.unaccepted(bump("")).shows("widgets.example.com"); r.usesASecret() {
		t.Errorf("a bump waits:\n%s", r.Text)
	}
	// Values can put a CRD of the author's own into many charts.
	if r := f.unaccepted(bump("values: {extra: true}")); !r.usesASecret() {
		t.Errorf("a CRD that the change may have shaped does not wait:\n%s", r.Text)
	}
}
