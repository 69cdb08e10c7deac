package kube

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"runtime"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/crd"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/source"
	"github.com/preflux/preflux/kube/internal/source/remote"
)

// ownersAtOnce is enough evaluations to keep both the workers and the server busy.
const ownersAtOnce = 8

// A run makes the plan for one cluster. All that it holds, secrets included, ends with it.
type run struct {
	planner  *Planner
	request  Request
	cluster  Cluster
	progress *progress

	installation
	revisions *revisions
	fetcher   *remote.Session
	// seeds are the objects that a bootstrap would make.
	seeds []*effect

	// net knows the secrets, and references the names and paths in owners' specs that are made of them.
	net, references mask.Net
	names           names

	objects   memo.Group[key, *unstructured.Unstructured]
	lists     memo.Group[key, []*unstructured.Unstructured]
	snapshots memo.Group[cluster.Resource, cluster.Snapshot]
	remotes   memo.Group[digest, *site]
	keys      memo.Group[digest, *keyring]
	builds    memo.Group[digest, *build]
	schemas   memo.Group[schemaKey, *crd.Schema]

	mu       sync.Mutex
	verdicts map[flux.ID]*verdict
	// unchecked holds the owners that a passing fault kept from being judged.
	unchecked map[flux.ID]interruption
	inputs    map[string]bool
	// untouched holds, by owner, the state of its source in which its files were found not to change.
	untouched     map[flux.ID]*sourceChange
	sourceChanges map[flux.ID]*sourceChange
	// pinned holds the owners that would be reached if their source followed the branch.
	pinned map[flux.ID]Fact
	// listed holds the kinds whose live objects are read from one list.
	listed map[schema.GroupKind]bool
	// tooDeep is set once owners nest past the limit.
	tooDeep bool
	sites   []*site
}

// An interruption is a passing fault, with what the owner had seen of the world. In another world it may not recur.
type interruption struct {
	err  error
	seen map[key]digest
}

func newRun(p *Planner, request Request, c Cluster, progress *progress) *run {
	r := &run{
		planner: p, request: request, cluster: c, progress: progress,
		verdicts: map[flux.ID]*verdict{}, unchecked: map[flux.ID]interruption{}, inputs: map[string]bool{},
		untouched: map[flux.ID]*sourceChange{}, sourceChanges: map[flux.ID]*sourceChange{}, pinned: map[flux.ID]Fact{}, listed: map[schema.GroupKind]bool{},
	}
	r.names.net = &r.net
	return r
}

// plan returns the cluster's plan, and the repository's paths that it rests on.
func (r *run) plan(ctx context.Context, merged func() (*revisions, error)) (ClusterPlan, []string) {
	plan := ClusterPlan{Name: r.cluster.Name, Optional: r.cluster.Optional}
	conn, err := r.planner.connect(r.cluster)
	if err == nil {
		plan.Name = cmp.Or(plan.Name, conn.name)
		r.installation, err = conn.discover(ctx)
	}
	if err == nil {
		r.revisions, err = merged()
	}
	if err == nil {
		r.progress.begin("discover")
		err = contained(func() error { return r.predict(ctx, &plan) })
	}
	if err != nil {
		plan.Err = r.scrub(cmp.Or(context.Cause(ctx), err).Error())
	}
	plan.Name = cmp.Or(plan.Name, r.cluster.Context, "cluster")
	return plan, r.shownInputs()
}

// contained turns a panic into a passing fault, so that one plan cannot end the
// service. It tells the place and not the value, which may be a secret.
func contained(work func() error) (err error) {
	defer func() {
		if recover() != nil {
			callers := make([]uintptr, 8)
			frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
			frame, more := frames.Next()
			for more && strings.HasPrefix(frame.Function, "runtime.") {
				frame, more = frames.Next()
			}
			err = fmt.Errorf("preflux has a bug at %s:%d; please report it", path.Base(frame.File), frame.Line)
		}
	}()
	return work()
}

func (r *run) predict(ctx context.Context, plan *ClusterPlan) error {
	var hosts []string
	for _, repository := range r.allSources() {
		hosts = append(hosts, source.Host(stringAt(repository, "spec", "url")))
	}
	r.fetcher = r.planner.remote.Session(hosts)
	defer r.close()

	var err error
	if r.request.Root != "" {
		err = r.bootstrap(ctx)
	} else {
		err = r.follows(r.revisions.URL, r.cluster.Sources)
	}
	if err != nil {
		return err
	}
	w, err := r.converge(ctx)
	return cmp.Or(err, r.conclude(ctx, w, plan))
}

func (r *run) close() {
	r.fetcher.Close()
	for _, s := range r.sites {
		s.client.Close()
	}
}

// get returns a live object at its preferred version, or nil. It asks once in a run.
func (r *run) get(ctx context.Context, s *site, id flux.ID) (*unstructured.Unstructured, error) {
	resource, served := s.catalog.Preferred(id.GroupKind)
	if !served {
		return nil, nil
	}
	return r.objects.Do(ctx, key{s.host, id}, func() (*unstructured.Unstructured, error) {
		object, err := s.client.Get(ctx, resource, id.Namespace, id.Name)
		return object, unlessDenied(err, resource)
	})
}

// listOnce returns the live objects of a kind, in one namespace or in all. It asks once in a run.
func (r *run) listOnce(ctx context.Context, s *site, kind schema.GroupKind, namespace string) ([]*unstructured.Unstructured, error) {
	return r.lists.Do(ctx, key{s.host, flux.NewID(kind, namespace, "")}, func() ([]*unstructured.Unstructured, error) {
		resource, _ := s.catalog.Preferred(kind)
		objects, err := s.list(ctx, kind, cluster.Selector{Namespace: namespace})
		return objects, unlessDenied(err, resource)
	})
}

// restsOn records that the plan rests on a path of the repository.
func (r *run) restsOn(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if name != "" {
		r.inputs[name] = true
	}
}
