package kube_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"k8s.io/klog/v2"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
)

var (
	secrecySeed   = flag.Uint64("secrecy.seed", 1, "the seed of TestNoStringOfAFleetLetsASecretThrough")
	secrecyRounds = flag.Int("secrecy.rounds", 1, "how many forms and situations each string is tried in; 15 tries all")
)

// forms are the ways in which the secret takes a string's place: whole, cut, and cut and joined to the string.
var forms = []func(text string) string{
	func(string) string { return "${TOKEN}" },
	func(string) string { return "${TOKEN:0:12}" },
	func(text string) string { return text + "-${TOKEN:2:10}" },
}

// A situation says what becomes of the manifests that hold the secret.
type situation struct {
	name            string
	onBase, onHead  bool
	others, limited bool
}

var situations = []situation{
	{name: "created", onHead: true},
	{name: "updated", onBase: true, onHead: true},
	{name: "deleted", onBase: true},
	{name: "created beside failures", onHead: true, others: true},
	{name: "deleted under a limited role", onBase: true, limited: true},
}

// The secret goes into each key and value of each subject in turn. What a plan tells must not depend on it.
func TestNoStringOfAFleetLetsASecretThrough(t *testing.T) {
	charts := remotetest.Start(remotetest.Options{})
	t.Cleanup(charts.Close)
	charts.AddChart("shop", "1.0.0", map[string]string{"templates/all.yaml": shopTemplates})
	offline, online := newPlanner(t, kube.Settings{Offline: true}), newPlanner(t, kube.Settings{AllowedHosts: []string{charts.Host}})
	logs := captureLogs(t)

	random := rand.New(rand.NewPCG(*secrecySeed, 0)) //nolint:gosec // The test must repeat.
	for _, subject := range secrecySubjects(charts.URL) {
		planner := offline
		if subject.online {
			planner = online
		}
		for _, spot := range spotsIn(t, subject.manifest) {
			for _, pick := range random.Perm(len(forms) * len(situations))[:*secrecyRounds] {
				form, situation := forms[pick%len(forms)], situations[pick/len(forms)]
				manifests, tokens := spot.replace(form)+"---\n"+subject.companions, [2]string{drawToken(random, 16), drawToken(random, 21)}
				t.Run(fmt.Sprintf("%s/%s/%s/%s", subject.name, spot.path, form("…"), situation.name), func(t *testing.T) {
					var told [2]string
					for i, token := range tokens {
						t.Run("", func(t *testing.T) { told[i] = situation.plan(t, planner, manifests, token) + logs.take() })
					}
					if diff := cmp.Diff(told[0], told[1]); diff != "" {
						t.Errorf("the plan depends on the secret:\n%s\n%s", diff, manifests)
					}
				})
			}
		}
	}
}

// plan returns all that leaves the planner. The service stores and logs nothing else of a cluster.
func (s situation) plan(t *testing.T, planner *kube.Planner, manifests, token string) string {
	t.Helper()
	f := newFleet(t, secrecyFleet(), secret("flux-system/vars", "TOKEN: "+token), limitedRole)
	change := files{"apps/a.yaml": configMap("web/a", "mode: open-to-all"), "child/a.yaml": configMap("web/child", "mode: b, site: '${SITE}'")}
	if s.onBase {
		f.advance(files{"apps/subject.yaml": manifests})
		_ = f.tryToReconcile("flux-system", "apps") // If Flux cannot apply it either, the cluster stays behind.
		change["apps/subject.yaml"] = ""
	}
	if s.onHead {
		change["apps/subject.yaml"] = strings.ReplaceAll(manifests, "MODE", "changed")
	}
	if s.others {
		maps.Copy(change, failingOwners)
	}
	request := f.propose(change)
	request.CheckImages = true
	if s.limited {
		var err error
		request.Clusters[0].Kubeconfig, err = f.cluster.KubeconfigFor(t.Context(), "flux-system", "limited")
		must(t, err)
	}
	r := planWith(t, planner, request)
	if !slices.ContainsFunc(r.Owners, func(o kube.Owner) bool { return o.ID == apps }) || len(r.Changes)+len(r.Held)+len(r.Facts) == 0 {
		t.Fatalf("the plan is empty:\n%s", r.Text)
	}
	r.hides(token, token[:12], token[2:12])
	clear(r.Marks) // Each is a hash of an owner's UID, which is new in every fleet. Only their number can be compared.
	whole, err := json.MarshalIndent(r.ClusterPlan, "", " ")
	must(t, err)
	return strings.Join(append(r.inputs, string(whole), r.JSON, r.Markdown, r.Text), "\n")
}

// drawToken returns a word that may stand in any name. Its first letter varies, so that a sorted list would show it.
func drawToken(random *rand.Rand, length int) string {
	token := []byte{byte('a' + random.IntN(26))}
	for len(token) < length {
		token = append(token, "abcdefghijklmnopqrstuvwxyz0123456789"[random.IntN(36)])
	}
	return string(token)
}

// A spot is a key or a value of a manifest.
type spot struct {
	path    string
	replace func(form func(string) string) (manifest string)
}

// spotsIn returns each string value of a manifest, and each key that is quoted.
func spotsIn(t *testing.T, manifest string) []spot {
	t.Helper()
	var document yaml.Node
	must(t, yaml.Unmarshal([]byte(manifest), &document))
	var spots []spot
	var walk func(path string, node *yaml.Node)
	walk = func(path string, node *yaml.Node) {
		if node.Kind == yaml.ScalarNode && node.ShortTag() == "!!str" {
			spots = append(spots, spot{path, func(form func(string) string) string {
				defer func(was yaml.Node) { *node = was }(*node)
				node.Value, node.Style = form(node.Value), yaml.SingleQuotedStyle
				text, err := yaml.Marshal(&document)
				must(t, err)
				return string(text)
			}})
		}
		for i, child := range node.Content {
			switch {
			case node.Kind != yaml.MappingNode:
				walk(fmt.Sprintf("%s[%d]", path, i), child)
			case i%2 == 1:
				walk(path+"."+node.Content[i-1].Value, child)
			case child.Style == yaml.DoubleQuotedStyle:
				walk(path+"."+child.Value+" (key)", child)
			}
		}
	}
	walk("", document.Content[0])
	return spots
}

// A logBook collects what the process logs, whichever library writes it.
type logBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func captureLogs(t *testing.T) *logBook {
	book, writer, flags := &logBook{}, log.Writer(), log.Flags()
	log.SetOutput(book) // The default slog logger writes here too.
	log.SetFlags(0)
	klog.SetSlogLogger(slog.Default())
	t.Cleanup(func() {
		klog.ClearLogger()
		log.SetOutput(writer)
		log.SetFlags(flags)
	})
	return book
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBook) take() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.text.Reset()
	return b.text.String()
}
