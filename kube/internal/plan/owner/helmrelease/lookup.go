package helmrelease

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/rights"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
	"github.com/preflux/preflux/kube/internal/secrecy/standin"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// lookups answers a chart's lookup function under the release's identity, and
// gives all renders of one build the same answers. It serves one render at a time.
type lookups struct {
	view     *view.View
	gate     *secretuse.Gate
	chart    *tree.Tree
	identity live.Identity
	roles    rights.Cache
	// finds reports whether the chart finds what an effect has done, because the release waits for that.
	finds   func(*effect.Effect) bool
	public  func() mask.Words
	answers map[question][]*unstructured.Unstructured
	// any is set once something was found.
	any bool
}

type question struct{ apiVersion, kind, namespace, name string }

func (l *lookups) real(ctx context.Context, apiVersion, kind, namespace, name string) ([]byte, error) {
	return l.answer(ctx, question{apiVersion, kind, namespace, name}, func(object *unstructured.Unstructured) any { return object.Object })
}

// standIn gives stand-ins for all that the cluster holds, but for the objects' names.
func (l *lookups) standIn(ctx context.Context, apiVersion, kind, namespace, name string) ([]byte, error) {
	return l.answer(ctx, question{apiVersion, kind, namespace, name}, func(object *unstructured.Unstructured) any {
		fields, _ := standin.Value(object.Object).(map[string]any)
		standIn := &unstructured.Unstructured{Object: fields}
		standIn.SetGroupVersionKind(object.GroupVersionKind())
		standIn.SetNamespace(object.GetNamespace())
		standIn.SetName(object.GetName())
		if kind == flux.SecretKind.Kind {
			data := map[string]any{}
			for key, value := range flux.Data(object) {
				data[l.public().Only(key)] = base64.StdEncoding.EncodeToString([]byte(standin.Text(value)))
			}
			fields["data"] = data
		}
		return fields
	})
}

func (l *lookups) answer(ctx context.Context, q question, show func(*unstructured.Unstructured) any) ([]byte, error) {
	objects, asked := l.answers[q]
	if !asked {
		var err error
		if objects, err = l.ask(ctx, q); err != nil {
			return nil, err
		}
		objects = l.pass(q, objects)
		if l.answers == nil {
			l.answers = map[question][]*unstructured.Unstructured{}
		}
		l.answers[q], l.any = objects, l.any || len(objects) > 0
	}
	items := make([]any, len(objects))
	for i, object := range objects {
		items[i] = show(object)
	}
	switch {
	case q.name == "":
		return json.Marshal(map[string]any{"apiVersion": q.apiVersion, "kind": q.kind + "List", "items": items})
	case len(items) == 0:
		return nil, nil
	default:
		return json.Marshal(items[0])
	}
}

// pass takes what a lookup has found through the gate. What is withheld is found with its name alone, and a list is empty.
func (l *lookups) pass(q question, found []*unstructured.Unstructured) []*unstructured.Unstructured {
	if len(found) == 0 {
		return nil
	}
	id := flux.IDOf(found[0])
	name := redact.Sprintf("the looked-up %s", secretuse.Name(id))
	if q.name == "" {
		name = redact.Sprintf("a looked-up list of the kind %s", redact.Kind(id.GroupKind))
	}
	if !l.gate.Withholds(name) {
		return found
	}
	if q.name == "" {
		return nil
	}
	value := standin.Withheld
	if id.GroupKind == flux.SecretKind {
		value = base64.StdEncoding.EncodeToString([]byte(value))
	}
	data := map[string]any{}
	for _, key := range dataKeysIn(l.chart) {
		data[key] = value
	}
	madeUp := &unstructured.Unstructured{Object: map[string]any{"data": data}}
	madeUp.SetGroupVersionKind(found[0].GroupVersionKind())
	madeUp.SetNamespace(id.Namespace)
	madeUp.SetName(id.Name)
	return []*unstructured.Unstructured{madeUp}
}

var dataKey = regexp.MustCompile(`\.data\.(\w+)|\bdata["\s)]+"([\w.-]+)"`)

// dataKeysIn returns the keys that a chart's templates ask of some object's data, so that a made-up object can have them.
func dataKeysIn(chart *tree.Tree) (keys []string) {
	for name, e := range chart.Files() {
		if strings.Contains(name, "templates/") {
			text, _ := e.Read() // The render has read it.
			for _, match := range dataKey.FindAllStringSubmatch(string(text), -1) {
				keys = append(keys, match[1]+match[2])
			}
		}
	}
	return keys
}

func (l *lookups) ask(ctx context.Context, q question) ([]*unstructured.Unstructured, error) {
	target := l.identity.Cluster
	resource, served := target.Catalog.Find(schema.FromAPIVersionAndKind(q.apiVersion, q.kind))
	if !served {
		return nil, target.Catalog.Available(schema.FromAPIVersionAndKind(q.apiVersion, q.kind).GroupVersion())
	}
	objects, err := l.read(ctx, resource, q)
	if err != nil {
		return nil, err
	}
	objects = effect.LayOver(objects, slices.DeleteFunc(slices.Clone(l.view.Lookup(effect.AllOf(target.Host, resource.GroupKind()))), func(e *effect.Effect) bool {
		return !l.finds(e) || q.name != "" && e.Name != q.name || resource.Namespaced && q.namespace != "" && e.Namespace != q.namespace
	}))
	for _, object := range objects {
		if resource.GroupKind() == flux.SecretKind {
			l.view.Env.Ledger.AddSecrets(slices.Collect(maps.Values(flux.Data(object)))...)
		}
	}
	return objects, nil
}

// read asks the server, as Helm would.
func (l *lookups) read(ctx context.Context, resource cluster.Resource, q question) (objects []*unstructured.Unstructured, err error) {
	client, err := l.client(ctx, resource, q)
	if err != nil {
		return nil, err
	}
	if q.name == "" {
		objects, err = client.List(ctx, resource, cluster.Selector{Namespace: q.namespace})
	} else if object, getErr := client.Get(ctx, resource, q.namespace, q.name); object != nil {
		objects = append(objects, object)
	} else {
		err = getErr
	}
	switch {
	case cluster.Denied(err) && client == l.view.Env.Flux.Local.Client:
		return nil, live.UnlessDenied(err, resource)
	case cluster.Refusal(err):
		return nil, l.refused(resource)
	}
	return objects, err
}

// client returns the release's own client or, if its roles allow the lookup and preflux may not impersonate it, preflux's.
func (l *lookups) client(ctx context.Context, resource cluster.Resource, q question) (*cluster.Client, error) {
	if l.identity.Account.Name == "" {
		return l.identity.Cluster.Client, nil
	}
	if impersonates, err := l.identity.CanImpersonate(ctx); impersonates || err != nil {
		return l.identity.Client(), err
	}
	verb := "get"
	if q.name == "" {
		verb = "list"
	}
	if allowed, err := l.roles.May(ctx, l.identity, verb, resource, q.namespace, q.name); !allowed {
		return nil, cmp.Or(err, l.refused(resource))
	}
	return l.identity.Cluster.Client, nil
}

func (l *lookups) refused(resource cluster.Resource) error {
	if len(rights.Changed(l.view, l.identity.Cluster)) > 0 {
		return fault.Unverifiedf("the chart looks up %s with rights that arrive with this change", resource.Name)
	}
	return fault.Failf("the server refuses the chart's lookup of %s", resource.Name).Fix("Let the release's service account read them.")
}
