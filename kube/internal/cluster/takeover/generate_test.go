package takeover_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const widgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                color: {type: string}
                size: {type: integer, default: 1}
                limits:
                  type: object
                  properties: {low: {type: integer}, high: {type: integer, default: 9}}
                selector: {type: object, additionalProperties: {type: string}, x-kubernetes-map-type: atomic}
                notes: {type: object, additionalProperties: {type: string}}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                steps: {type: array, items: {type: string}}
                tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
                parts:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties: {name: {type: string}, count: {type: integer}, grade: {type: string, default: plain}}
`

type fields = map[string]any

// A generator draws manifests from few names and values, so that managers often meet on a field.
type generator struct{ *rand.Rand }

// kinds each return a random manifest without metadata.
var kinds = []func(generator) fields{generator.configMap, generator.secret, generator.service, generator.deployment, generator.widget}

func (g generator) manifest(kind func(generator) fields, name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{Object: kind(g)}
	obj.Object["metadata"] = g.some(fields{
		"labels":      g.words("team", "app.kubernetes.io/name", "fluxcd.io/sync-gc-mark"),
		"annotations": g.words("note", "example.com/link", "fluxcd.io/sync-checksum"),
		"finalizers":  g.list(func(name string) any { return "example.com/" + name }),
	})
	obj.SetNamespace("default")
	obj.SetName(name)
	return obj
}

func (g generator) configMap() fields {
	return g.some(fields{"data": g.words("a", "b", "c.d")}, fields{"apiVersion": "v1", "kind": "ConfigMap"})
}

func (g generator) secret() fields {
	return g.some(fields{"stringData": g.words("a", "b"), "data": g.some(fields{"c": "b25l", "d": "dHdv"})},
		fields{"apiVersion": "v1", "kind": "Secret"})
}

func (g generator) service() fields {
	ports := g.list(func(name string) any {
		return g.some(fields{"targetPort": 8000 + g.number(), "protocol": "TCP"}, fields{"name": name, "port": int64(name[0])})
	})
	return fields{"apiVersion": "v1", "kind": "Service", "spec": g.some(fields{
		"selector":                 g.words("app", "tier"),
		"publishNotReadyAddresses": true,
		"internalTrafficPolicy":    "Local",
	}, fields{"ports": ports})}
}

func (g generator) deployment() fields {
	container := func(name string) any {
		return g.some(fields{
			"args":            g.list(func(name string) any { return name }),
			"env":             g.list(func(name string) any { return fields{"name": name, "value": g.word()} }),
			"imagePullPolicy": "Always",
			"resources":       fields{"limits": g.some(fields{"cpu": fmt.Sprint(g.number()), "memory": "1Gi"})},
			"securityContext": g.some(fields{"runAsUser": g.number(), "readOnlyRootFilesystem": true}),
		}, fields{"name": name, "image": "shop:" + g.word()})
	}
	pod := g.some(fields{
		"serviceAccountName": g.word(),
		"nodeSelector":       g.words("zone", "disk"),
		"tolerations":        g.list(func(name string) any { return fields{"key": name, "operator": "Exists"} }),
		"volumes":            g.list(func(name string) any { return fields{"name": name, "configMap": fields{"name": g.word()}} }),
	}, fields{"containers": g.list(container)})
	labels := fields{"app": "shop"}
	return fields{"apiVersion": "apps/v1", "kind": "Deployment", "spec": g.some(fields{
		"replicas": g.number(),
		"strategy": fields{"rollingUpdate": g.some(fields{"maxSurge": g.number(), "maxUnavailable": g.number()})},
	}, fields{
		"selector": fields{"matchLabels": labels},
		"template": fields{"metadata": g.some(fields{"annotations": g.words("restartedAt")}, fields{"labels": labels}), "spec": pod},
	})}
}

func (g generator) widget() fields {
	name := func(name string) any { return name }
	return fields{"apiVersion": "example.com/v1", "kind": "Widget", "spec": g.some(fields{
		"size":     1<<60 + g.number(), // too large to survive a trip through a float
		"limits":   g.some(fields{"low": g.number(), "high": g.number()}),
		"selector": g.words("app", "tier"),
		"notes":    g.words("a", "b/c", "d~e"),
		"free":     g.some(fields{"word": g.word(), "list": g.list(name), "nested": g.words("a", "b")}),
		"steps":    g.list(name),
		"tags":     g.list(name),
		"parts": g.list(func(name string) any {
			return g.some(fields{"count": g.number(), "grade": g.word()}, fields{"name": name})
		}),
	}, fields{"color": g.word()})}
}

// some returns the required fields, and each optional one that is not empty by the toss of a coin.
func (g generator) some(optional fields, required ...fields) fields {
	chosen := fields{}
	for _, name := range slices.Sorted(maps.Keys(optional)) {
		if inner, ok := optional[name].(fields); g.IntN(2) == 0 && (!ok || len(inner) > 0) {
			chosen[name] = optional[name]
		}
	}
	for _, more := range required {
		maps.Copy(chosen, more)
	}
	return chosen
}

func (g generator) words(keys ...string) fields {
	all := fields{}
	for _, key := range keys {
		all[key] = g.word()
	}
	return g.some(all)
}

// list returns one to three items with distinct names, in any order.
func (g generator) list(item func(name string) any) []any {
	var items []any
	for _, i := range g.Perm(3)[:1+g.IntN(3)] {
		items = append(items, item("abc"[i:i+1]))
	}
	return items
}

func (g generator) word() string  { return pick(g, "one", "two") }
func (g generator) number() int64 { return 1 + g.Int64N(2) }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }
