package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source"
)

// An address says how a cluster is found.
type address struct{ kubeconfig, context string }

// A connection is what is kept of a cluster between plans.
type connection struct {
	name   string
	client *cluster.Client
	// owners and controllers have an entry for each of ownerKinds.
	owners      [2]cluster.Index[*flux.Owner]
	controllers [2]cluster.Index[*deployment]
}

var ownerKinds = [2]schema.GroupKind{flux.KustomizationKind, flux.HelmReleaseKind}

// A deployment is that of a controller.
type deployment struct{ flux.Controller }

func (d *deployment) Key() string { return d.Namespace }

func (d *deployment) UnmarshalJSON(data []byte) error {
	d.Controller = flux.ReadController(parseObject(data))
	return nil
}

func (p *Planner) connect(c Cluster) (*connection, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := address{c.Kubeconfig, c.Context}
	if known := p.connections[at]; known != nil {
		return known, nil
	}
	config, name, err := cluster.Config(c.Kubeconfig, c.Context)
	if err != nil {
		return nil, err
	}
	client, err := cluster.New(config, c.Concurrency)
	if err != nil {
		return nil, err
	}
	conn := &connection{name: name, client: client}
	for i, kind := range ownerKinds {
		conn.controllers[i].Fields = "metadata.name=" + flux.ControllerOf(kind)
		if p.settings.Watch {
			conn.owners[i].Lifetime, conn.controllers[i].Lifetime = p.lifetime, p.lifetime
		}
	}
	p.connections[at] = conn
	return conn, nil
}

// A site is a cluster that objects are applied to.
type site struct {
	// host is empty for the cluster that Flux runs in.
	host    string
	client  *cluster.Client
	catalog *cluster.Catalog
}

// list returns the objects of a kind, or none if the kind is not served.
func (s *site) list(ctx context.Context, kind schema.GroupKind, selector cluster.Selector) ([]*unstructured.Unstructured, error) {
	resource, served := s.catalog.Preferred(kind)
	if !served {
		return nil, nil
	}
	return s.client.List(ctx, resource, selector)
}

// An installation is Flux as a cluster has it now.
type installation struct {
	home   *site
	owners map[flux.ID]*flux.Owner
	// controllers holds those that were found, by name.
	controllers map[string]flux.Controller
	// sources holds the objects that have an address, by kind.
	sources map[string][]*unstructured.Unstructured
}

var sourceKinds = [...]string{"GitRepository", "HelmRepository", "OCIRepository"}

func (c *connection) discover(ctx context.Context) (installation, error) {
	catalog, err := c.client.Catalog(ctx)
	if err != nil {
		return installation{}, fmt.Errorf("the cluster cannot be reached: %w; check its kubeconfig, its credentials and the network", err)
	}
	found := installation{
		home:        &site{client: c.client, catalog: catalog},
		owners:      map[flux.ID]*flux.Owner{},
		controllers: map[string]flux.Controller{},
		sources:     map[string][]*unstructured.Unstructured{},
	}
	var (
		owners      [2][]*flux.Owner
		controllers [2][]*deployment
		sources     [len(sourceKinds)][]*unstructured.Unstructured
		tasks       errgroup.Group
	)
	for i, kind := range ownerKinds {
		if resource, served := catalog.Preferred(kind); served {
			tasks.Go(func() (err error) {
				owners[i], err = c.owners[i].All(ctx, c.client, resource)
				return err
			})
		}
		tasks.Go(func() (err error) {
			resource, _ := catalog.Preferred(flux.DeploymentKind)
			controllers[i], err = c.controllers[i].All(ctx, c.client, resource)
			return err
		})
	}
	for i, kind := range sourceKinds {
		tasks.Go(func() (err error) {
			sources[i], err = found.home.list(ctx, schema.GroupKind{Group: flux.SourceGroup, Kind: kind}, cluster.Selector{})
			return err
		})
	}
	if err := tasks.Wait(); err != nil {
		return installation{}, fmt.Errorf("Flux's objects cannot be read: %w; `preflux doctor` checks the access", err) //nolint:staticcheck // A name.
	}
	for i, kind := range sourceKinds {
		found.sources[kind] = sources[i]
	}
	for _, owner := range slices.Concat(owners[:]...) {
		found.owners[owner.ID] = owner
	}
	for i, kind := range ownerKinds {
		slices.SortFunc(controllers[i], func(a, b *deployment) int { return strings.Compare(a.Namespace, b.Namespace) })
		for j, d := range controllers[i] {
			if j == 0 || d.Namespace == fluxNamespace {
				found.controllers[flux.ControllerOf(kind)] = d.Controller
			}
		}
	}
	return found, nil
}

// allSources returns the live sources that have an address.
func (in installation) allSources() []*unstructured.Unstructured {
	return slices.Concat(slices.Collect(maps.Values(in.sources))...)
}

// follows returns an error unless a source of the cluster names the repository, or is mapped to it.
func (in installation) follows(url string, mapped map[string]string) error {
	known := map[string]bool{}
	for _, object := range in.allSources() {
		known[flux.IDOf(object).String()] = true
	}
	for _, owner := range in.owners {
		known[owner.Source.String()] = true
	}
	for _, name := range slices.Sorted(maps.Keys(mapped)) {
		if !known[name] {
			return fmt.Errorf("the sources setting names %s, which the cluster does not have; correct it, as Kind/namespace/name", name)
		}
	}
	repositories := in.sources[flux.GitRepositoryKind.Kind]
	if len(mapped) > 0 || slices.ContainsFunc(repositories, func(r *unstructured.Unstructured) bool {
		return source.SameRepository(url, stringAt(r, "spec", "url"))
	}) {
		return nil
	}
	if _, served := in.home.catalog.Preferred(flux.GitRepositoryKind); !served {
		return fmt.Errorf("the cluster does not run Flux, so it does not follow %s; choose another cluster, or plan a bootstrap with --root", url)
	}
	return fmt.Errorf("the cluster does not follow %s, since no GitRepository there names it; check the cluster and --repo-url, "+
		"map a source to the repository with the sources setting, or plan a bootstrap with --root", url)
}

func stringAt(object *unstructured.Unstructured, keys ...string) string {
	text, _, _ := unstructured.NestedString(object.Object, keys...)
	return text
}
