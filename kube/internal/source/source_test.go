package source_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/git/gittest"
	"github.com/preflux/preflux/kube/internal/source/remote"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

type files = map[string]string

// A world is a repository, the objects on one side of a change, and the live ones. All are in one namespace.
type world struct {
	*source.Resolver
	t          testing.TB
	repo       *gittest.Repo
	server     *remotetest.Server
	side, live map[flux.ID]*unstructured.Unstructured
	secret     map[flux.ID]bool
}

// newWorld has the GitRepository fleet, which follows the repository's main branch.
func newWorld(t testing.TB, content files, options remotetest.Options) *world {
	w := &world{
		t: t, repo: gittest.New(t, content), server: remotetest.Start(options),
		side:   map[flux.ID]*unstructured.Unstructured{},
		live:   map[flux.ID]*unstructured.Unstructured{},
		secret: map[flux.ID]bool{},
	}
	t.Cleanup(w.server.Close)
	repo, err := git.Open(t.Context(), w.repo.Dir, git.Limits{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(repo.Close)
	client := remote.New(remote.Options{AllowedHosts: []string{"127.0.0.1"}})
	t.Cleanup(client.Close)
	w.Resolver = &source.Resolver{
		Repo: repo, URL: w.server.URL + "/acme/fleet", Branch: "main",
		Objects: w, Absent: w.absent, Remote: client.Session(nil), Cache: source.NewCache(), DigestTracking: true,
	}
	w.reload()
	w.apply("GitRepository/fleet", "url: $FLEET, ref: {branch: main}")
	return w
}

func (w *world) reload() {
	var err error
	w.Commit = w.repo.Git("rev-parse", "HEAD")
	if w.Tree, err = w.Repo.Tree(w.t.Context(), w.Commit); err != nil {
		w.t.Fatal(err)
	}
}

func ref(kindAndName string) flux.ID {
	kind, name, _ := strings.Cut(kindAndName, "/")
	id := flux.NewID(schema.GroupKind{Group: flux.SourceGroup, Kind: kind}, "flux", name)
	if kind == flux.SecretKind.Kind || kind == flux.AccountKind.Kind {
		id.Group = ""
	}
	return id
}

// object parses the members of a spec, in which $FLEET, $SERVER and $REGISTRY are addresses.
func (w *world) object(id, spec string) *unstructured.Unstructured {
	spec = strings.NewReplacer("$FLEET", "'"+w.URL+".git'", "$SERVER", w.server.URL, "$REGISTRY", w.server.Registry).Replace(spec)
	var object unstructured.Unstructured
	text := fmt.Sprintf("kind: %s\nmetadata: {namespace: flux, name: %s}\nspec: {%s}", ref(id).Kind, ref(id).Name, spec)
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		w.t.Fatal(err)
	}
	return &object
}

// propose puts an object on this side of the change only.
func (w *world) propose(id, spec string) { w.side[ref(id)] = w.object(id, spec) }

// apply puts an object into the cluster too, and returns the live one.
func (w *world) apply(id, spec string) *unstructured.Unstructured {
	w.propose(id, spec)
	w.live[ref(id)] = w.object(id, spec)
	return w.live[ref(id)]
}

func (w *world) addSecret(name string, entries files) {
	data := map[string]any{}
	for key, value := range entries {
		data[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	secret := &unstructured.Unstructured{Object: map[string]any{"data": data}}
	if entries[".dockerconfigjson"] != "" {
		secret.Object["type"] = "kubernetes.io/dockerconfigjson"
	}
	w.live[ref("Secret/"+name)], w.side[ref("Secret/"+name)] = secret, secret
}

func (w *world) addAccount(name, pullSecret string) {
	account := &unstructured.Unstructured{Object: map[string]any{"imagePullSecrets": []any{map[string]any{"name": pullSecret}}}}
	w.live[ref("ServiceAccount/"+name)], w.side[ref("ServiceAccount/"+name)] = account, account
}

func (w *world) absent(_ context.Context, ref flux.ID) (bool, error) {
	return w.side[ref] == nil && ref.Name != "forbidden", nil
}

func (w *world) Get(_ context.Context, ref flux.ID) (source.Object, error) {
	return source.Object{Unstructured: w.side[ref], SecretAddress: w.secret[ref]}, nil
}

func (w *world) Live(_ context.Context, ref flux.ID) (*unstructured.Unstructured, error) {
	if ref.Name == "forbidden" {
		return nil, fault.Unverifiedf("forbidden")
	}
	return w.live[ref], nil
}

func (w *world) Generators(context.Context) ([]*unstructured.Unstructured, error) {
	return ofKind(w.side, "ArtifactGenerator"), nil
}

func ofKind(objects map[flux.ID]*unstructured.Unstructured, kind string) (list []*unstructured.Unstructured) {
	for ref, object := range objects {
		if ref.Kind == kind {
			list = append(list, object)
		}
	}
	return list
}

func (w *world) artifact(id string) *source.Artifact {
	w.t.Helper()
	a, err := w.Artifact(w.t.Context(), ref(id))
	if err != nil {
		w.t.Fatal(err)
	}
	return a
}

func (w *world) wantError(id string, class fault.Class, words string) {
	w.t.Helper()
	_, err := w.Artifact(w.t.Context(), ref(id))
	treetest.WantError(w.t, err, class, words)
}

func wantRepoPaths(t *testing.T, a *source.Artifact, want files) {
	t.Helper()
	for name, inRepo := range want {
		if got := a.RepoPath(name); got != inRepo {
			t.Errorf("RepoPath(%q) = %q, want %q", name, got, inRepo)
		}
	}
}

func TestRelate(t *testing.T) {
	w := newWorld(t, nil, remotetest.Options{})
	follows := source.Relation{Follows: true, Names: true}
	pinned := func(pin string) source.Relation { return source.Relation{Names: true, Pin: pin} }
	w.Mapped = files{"OCIRepository/flux/mapped": "."}
	w.secret[ref("GitRepository/hidden")] = true
	w.propose("ArtifactGenerator/g", `sources: [{alias: a, kind: GitRepository, name: fleet}, {alias: b, kind: GitRepository, name: foreign}],
 artifacts: [{name: ours, copy: [{from: "@a/**"}]}, {name: theirs, copy: [{from: "@b/**"}]}]`)
	cases := []struct {
		id, spec string
		want     source.Relation
	}{
		{"GitRepository/ssh", "url: 'ssh://git@127.0.0.1/Acme/fleet/', ref: {name: refs/heads/main}", follows},
		{"GitRepository/default", "url: $FLEET", pinned("branch master")},
		{"GitRepository/tag", "url: $FLEET, ref: {branch: main, semver: 1.x, tag: v1}", pinned("tag v1")},
		{"GitRepository/commit", "url: $FLEET, ref: {branch: main, commit: abc}", pinned("commit abc")},
		{"GitRepository/paused", "url: $FLEET, ref: {branch: main}, suspend: true", pinned("suspended")},
		{"GitRepository/hidden", "url: $FLEET, ref: {tag: s3cret}", pinned("tag ***")},
		{"GitRepository/foreign", "url: '$SERVER/acme/lib', ref: {branch: main}", source.Relation{}},
		{"GitRepository/includer", "url: '$SERVER/acme/lib', include: [{repository: {name: tag}}, {repository: {name: fleet}}]", follows},
		{"GitRepository/frozen", "url: '$SERVER/acme/lib', suspend: true, include: [{repository: {name: fleet}}]", pinned("suspended")},
		{"GitRepository/diamond", "url: '$SERVER/acme/lib', include: [{repository: {name: frozen}}, {repository: {name: fleet}}]", follows},
		{"GitRepository/cycle", "url: '$SERVER/acme/lib', include: [{repository: {name: cycle}}, {repository: {name: absent}}]", source.Relation{}},
		{"GitRepository/malformed", "url: [1]", source.Relation{}},
		{"HelmChart/chart", "sourceRef: {kind: GitRepository, name: fleet}", follows},
		{"OCIRepository/mapped", "url: '$REGISTRY/fleet'", follows},
		{"ExternalArtifact/ours", "", follows},
		{"ExternalArtifact/theirs", "", source.Relation{}},
	}
	for _, c := range cases {
		w.propose(c.id, c.spec)
	}
	for _, c := range cases {
		if got, err := w.Relate(t.Context(), ref(c.id)); got != c.want || err != nil {
			t.Errorf("%s: got %+v, %v, want %+v", c.id, got, err, c.want)
		}
	}
	if got := w.server.Requests(); len(got) > 0 {
		t.Errorf("Relate fetched %v", got)
	}
}
