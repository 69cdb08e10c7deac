package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

const everyKey = `
github: {url: "https://git.example.com/", appID: 1234, privateKeyFile: key.pem, webhookSecretFile: secret}
checkName: flux-plan
database: state/queue.db
dataDir: /srv/preflux
listen: ":8000"
publicURL: https://preflux.example.com/
metricsListen: 127.0.0.1:9000
overriders: [octocat]
concurrency: 2
replanDelay: 1m
sweepInterval: 10m
refreshInterval: 1h
workers: 3
allowedHosts: [charts.internal]
offline: true
sops: {keyFile: age.key, addresses: ["https://vault.internal:8200"]}
limits: {treeFiles: 10, treeBytes: 1.5Gi, buildObjects: 20, buildTime: 30s, buildMemory: 512Mi, nesting: 4, planTime: 5m}
clusters:
  production:
  sandbox:
    kubeconfig: sandbox.yaml
    context: admin
    required: false
    concurrency: 8
    provides: [metrics.k8s.io]
    sources:
      OCIRepository/flux-system/fleet: {path: ./kubernetes/}
      GitRepository/flux-system/stable: {}
repositories:
  acme/fleet:
    clusters: [production, sandbox]
    detail: counts
    comments: ready
    showLiveValues: true
    checkImages: false
    rules: {data-loss: error, no-effect: off}
    review: [caution, ingress-team]
    policies:
      - {name: ingress-team, when: change.kind == 'Ingress', message: Ask the network team.}
`

// load writes a configuration, and files beside it, to a new folder.
func load(t *testing.T, text string, beside map[string]string) (file *File, dir string) {
	t.Helper()
	for _, variable := range []string{"PREFLUX_PRIVATE_KEY", "PREFLUX_WEBHOOK_SECRET", "PREFLUX_DATABASE"} {
		t.Setenv(variable, "")
	}
	dir = t.TempDir()
	write := func(name, content string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("preflux.yaml", text)
	for name, content := range beside {
		write(name, content)
	}
	file, err := Load(filepath.Join(dir, "preflux.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return file, dir
}

func TestEveryKey(t *testing.T) {
	for name, text := range map[string]string{"plain": everyKey, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(everyKey, "\n", "\r\n")} {
		t.Run(name, func(t *testing.T) {
			file, dir := load(t, text, map[string]string{"key.pem": "PEM\n", "secret": "hook\r\n"})
			wantSettings := kube.Settings{
				Workers: 3, AllowedHosts: []string{"charts.internal"}, Offline: true,
				KeyFile: filepath.Join(dir, "age.key"), KeyAddresses: []string{"https://vault.internal:8200"},
				Limits: kube.Limits{
					TreeFiles: 10, TreeBytes: 3 << 29, BuildObjects: 20, BuildTime: 30 * time.Second,
					BuildMemory: 512 << 20, Nesting: 4, PlanTime: 5 * time.Minute,
				},
			}
			if diff := cmp.Diff(wantSettings, file.Settings()); diff != "" {
				t.Errorf("settings (-want +got):\n%s", diff)
			}
			ingress, err := checks.NewCustom("ingress-team", "true", checks.Warning, "Ask.")
			if err != nil {
				t.Fatal(err)
			}
			want := bot.Config{
				GitHub:    bot.GitHub{URL: "https://git.example.com", AppID: 1234, PrivateKey: []byte("PEM"), WebhookSecret: []byte("hook")},
				CheckName: "flux-plan", Database: filepath.Join(dir, "state/queue.db"), DataDir: "/srv/preflux",
				Listen: ":8000", MetricsListen: "127.0.0.1:9000", PublicURL: "https://preflux.example.com", Overriders: []string{"octocat"},
				Concurrency: 2, ReplanDelay: time.Minute, SweepInterval: 10 * time.Minute, RefreshInterval: time.Hour,
				Repositories: []bot.Repository{{
					Name: "acme/fleet", ShowLiveValues: true, Comments: "ready",
					Policy: checks.Policy{
						CountsOnly: true, Levels: map[string]checks.Level{"data-loss": checks.Error, "no-effect": checks.Off},
						Review: []string{"caution", "ingress-team"}, Policies: []checks.Custom{ingress},
					},
					Clusters: []kube.Cluster{{Name: "production", Sources: map[string]string{}}, {
						Name: "sandbox", Kubeconfig: filepath.Join(dir, "sandbox.yaml"), Context: "admin", Optional: true, Concurrency: 8,
						Provides: []string{"metrics.k8s.io"},
						Sources:  map[string]string{"OCIRepository/flux-system/fleet": "kubernetes", "GitRepository/flux-system/stable": "."},
					}},
				}},
			}
			got, err := file.Bot()
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, got, cmp.Transformer("name", checks.Custom.Name)); diff != "" {
				t.Errorf("service (-want +got):\n%s", diff)
			}
		})
	}
}

func TestCredentials(t *testing.T) {
	file, _ := load(t, everyKey, nil) // loads, although the credentials' files are missing
	if _, err := file.Bot(); err == nil || !regexp.MustCompile(`(?s)github.privateKeyFile.*key.pem.*PREFLUX_PRIVATE_KEY.*PREFLUX_WEBHOOK_SECRET`).MatchString(err.Error()) {
		t.Errorf("error %v, want both files and their variables named", err)
	}

	t.Setenv("PREFLUX_PRIVATE_KEY", "PEM")
	t.Setenv("PREFLUX_WEBHOOK_SECRET", "hook\n")
	t.Setenv("PREFLUX_DATABASE", "postgres://db/preflux")
	got, err := file.Bot()
	if err != nil || string(got.GitHub.PrivateKey) != "PEM" || string(got.GitHub.WebhookSecret) != "hook" || got.Database != "postgres://db/preflux" {
		t.Errorf("got %+v, %v; want the environment's values", got, err)
	}
}

func TestRepositoryByURL(t *testing.T) {
	file, _ := load(t, everyKey, nil)
	for _, url := range []string{
		"https://github.com/acme/fleet", "https://user:token@github.com/Acme/Fleet.git/", "git@github.com:acme/fleet.git",
		"ssh://git@git.example.com:2222/acme/fleet", "acme/fleet",
	} {
		if repo, err := file.Repository(url); err != nil || repo.Name != "acme/fleet" {
			t.Errorf("%s gives %q, %v", url, repo.Name, err)
		}
	}
	_, err := file.Repository("https://user:hunter2@github.com/fleet")
	if err == nil || !strings.Contains(err.Error(), "lists acme/fleet") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("error %v, want the listed repositories and no password", err)
	}
}

var mistakes = map[string]string{
	"checkname: a":                                `1: unknown key "checkname"; did you mean "checkName"?`,
	"github:\n  privateKey: hunter2":              `2: github: unknown key "privateKey"; did you mean "privateKeyFile"?`,
	"sops:\n  colour: red":                        `2: sops: unknown key "colour"; use one of keyFile, addresses`,
	"github: {appID: hunter2}":                    `1: github.appID: want a whole number`,
	"github: {url: 'https://a:hunter2@b'}":        `1: github.url: want a web address without credentials`,
	"github: {privateKeyFile: BEGIN PRIVATE KEY}": `1: github.privateKeyFile: want a path`,
	"database: mysql://a:hunter2@b/c":             `1: database: want the path of a SQLite file`,
	"workers: -1":                                 `1: workers: want a whole number`,
	"workers: 1.5":                                `1: workers: want a whole number`,
	"workers: [1]":                                `1: workers: want a single value`,
	"workers: 1\n\nworkers: 2":                    `3: "workers" is set on line 1 already`,
	"offline: maybe":                              `1: offline: want true or false`,
	"listen: 8080":                                `1: listen: "8080" is not an address`,
	"overriders: octocat":                         `1: overriders: want a list`,
	"limits:\n  planTime: 10":                     `2: limits.planTime: "10" is not a positive duration`,
	"limits:\n  treeBytes: 1GB":                   `2: limits.treeBytes: "1GB" is not a positive size`,
	"limits:\n  treeBytes: 1e999999999":           `2: limits.treeBytes: "1e999999999" is not a positive size`,
	"clusters: [a]":                               `1: clusters: want keys with values`,
	"clusters: &a {<<: *a}":                       `1: clusters: want a plain name`,
	"clusters:\n  a: {sources: {fleet: {}}}":      `2: clusters.a.sources: "fleet" is not Kind/namespace/name`,
	"a: b\n  c: d":                                `2: not valid YAML: mapping values are not allowed`,
	"workers: 1\n---\nworkers: 2":                 `2: a second YAML document`,
	"- a":                                         `1: want keys with values`,
	"repositories:\n  fleet: {}":                  `2: repositories: "fleet" is not owner/name`,
	"repositories:\n  '*/b': {}":                  `"*/b" is not owner/name`,
	"repositories:\n  a/b: {}":                    `2: repositories.a/b: no cluster to plan on`,

	"clusters: {a: {sources: {OciRepository/a/b: {}}}}":                                `did you mean "OCIRepository"?`,
	"clusters: {a: {sources: {Bucket/a/b: {path: ../c}}}}":                             `"../c" is outside the repository`,
	"clusters: {staging: {}}\nrepositories:\n  a/b:\n    clusters:\n    - stagin":      `5: repositories.a/b.clusters[0]: unknown cluster "stagin"; did you mean "staging"?`,
	"clusters: {c: {sources: {Bucket/a/b: {}}}}\nrepositories: {a/*: {clusters: [c]}}": `name the repository in full`,
	"clusters: {c: {}}\nrepositories:\n  a/b: {clusters: [c, c]}":                      `3: repositories.a/b.clusters[1]: "c" is listed twice`,
	"clusters: {c: {}}\nrepositories:\n  A/b: {clusters: [c]}\n  a/b: {clusters: [c]}": `4: repositories.a/b: GitHub takes this for A/b`,
	"clusters: {c: {}}\nrepositories:\n  a/b: {clusters: [c], rules: {build: }}":       `3: repositories.a/b.rules.build: want error, warning`,
	"repositories:\n  a/b: {rules: {build: warn}}":                                     `unknown level "warn"; did you mean "warning"?`,
	"repositories:\n  a/b: {detail: count}":                                            `unknown detail "count"; did you mean "counts"?`,
	"worker: 1\nofline: true":                                                          "\"workers\"?\npreflux.yaml:2: unknown key \"ofline\"",

	oneRepository + "rules: {dataloss: error}":                                  `5: repositories.a/b.rules.dataloss: unknown rule "dataloss"; did you mean "data-loss"?`,
	oneRepository + "review:\n    - caution\n    - unverifed":                   `7: repositories.a/b.review[1]: unknown rule "unverifed"; did you mean "unverified"?`,
	oneRepository + "comments: no":                                              `5: repositories.a/b.comments: unknown choice "no"; use one of always, ready, never`,
	onePolicy + "when: change.kind = 'Ingress'":                                 `8: repositories.a/b.policies[0].when: `,
	onePolicy + "when: change.knd == 'Ingress'":                                 `8: repositories.a/b.policies[0].when: `,
	onePolicy + "when: change.kind":                                             `8: repositories.a/b.policies[0].when: `,
	onePolicy + "level: notice":                                                 `6: repositories.a/b.policies[0]: when is missing`,
	onePolicy + "when: 'true'\n      level: off":                                `6: repositories.a/b.policies[0]: the level must be`,
	onePolicy + "when: 'true'\n    - {name: team, when: 'true', message: Ask.}": `9: repositories.a/b.policies[1]: a policy named "team" is listed already`,
}

const (
	oneRepository = "clusters: {c: {}}\nrepositories:\n  a/b:\n    clusters: [c]\n    "
	onePolicy     = oneRepository + "policies:\n    - name: team\n      message: Ask.\n      "
)

func TestAnEmptyReviewListIsNotTheDefault(t *testing.T) {
	for text, want := range map[string][]string{"review: []": {}, "review:": nil} {
		file, _ := load(t, oneRepository+text, nil)
		if diff := cmp.Diff(want, file.Repositories()[0].Policy.Review); diff != "" {
			t.Errorf("%s (-want +got):\n%s", text, diff)
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range mistakes {
		_, err := parse("preflux.yaml", []byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

func TestAliasesAreBounded(t *testing.T) {
	text := "clusters:\n  a: &a {provides: [" + strings.Repeat("x, ", 1000) + "]}\n"
	for i := range 1000 {
		text += fmt.Sprintf("  c%d: *a\n", i)
	}
	if _, err := parse("preflux.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), "use fewer aliases") {
		t.Errorf("error %v, want the limit named", err)
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	docs, err := os.ReadFile("../../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		if typ.Kind() == reflect.Map || typ.Kind() == reflect.Slice {
			typ = typ.Elem()
		}
		if typ.Kind() != reflect.Struct {
			return
		}
		for field := range typ.Fields() {
			if key := field.Tag.Get("yaml"); !regexp.MustCompile("[`.]" + key + "[`.]").Match(docs) {
				t.Errorf("docs/configuration.md lacks the key %s", key)
			}
			visit(field.Type)
		}
	}
	visit(reflect.TypeFor[document]())

	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(docs, -1) {
		if _, err := parse("example", example[1]); err != nil {
			t.Error(err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyKey)
	f.Add("")
	for text := range mistakes {
		f.Add(text)
	}
	placed := regexp.MustCompile(`^preflux\.yaml:[1-9][0-9]*: \S`)
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := parse("preflux.yaml", []byte(text))
		if err != nil {
			if !placed.MatchString(err.Error()) {
				t.Errorf("the error names no line: %v", err)
			}
			return
		}
		file := &File{doc: doc}
		for _, repo := range file.Repositories() {
			if len(repo.Clusters) == 0 {
				t.Errorf("%s is accepted without a cluster", repo.Name)
			}
		}
	})
}
