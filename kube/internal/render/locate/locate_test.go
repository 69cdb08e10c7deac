package locate_test

import (
	"testing"

	"github.com/preflux/preflux/kube/internal/render/locate"
)

const manifests = `kind: Service
metadata: {name: shop}
---
kind: Deployment
metadata:
  name: shop
---
kind: Deployment
metadata:
  name: shop-api
  annotations:
    example.com/a.b: c
spec:
  containers:
  - name: proxy
  - name: api
    image: api:1
---
kind: Deployment
metadata: {name: "${APP}-worker"}
---
configMapGenerator:
- name: db
- name: db-admin
---
kind: List
items:
- {kind: Pod, metadata: {name: a}}
---
broken: [
`

func TestLine(t *testing.T) {
	for _, c := range []struct {
		kind, name, path string
		want             int
	}{
		{"Deployment", "shop", "", 4},
		{"Deployment", "eu-shop-api-v2", "", 8},
		{"Deployment", "mail-worker", "", 19},
		{"Deployment", "renamed", "", 4},
		{"Deployment", "shop-api", "spec.containers[1].image", 17},
		{"Deployment", "shop-api", "/spec/containers/1/image", 17},
		{"Deployment", "shop-api", `.spec.containers[name="api"].image`, 17},
		{"Deployment", "shop-api", "spec.containers[0].image", 15},
		{"Deployment", "shop-api", "spec.containers[7]", 14},
		{"Deployment", "shop-api", "specific", 8},
		{"Deployment", "shop-api", "metadata.annotations[example.com/a.b]", 12},
		{"Deployment", "shop-api", "/metadata/annotations/example.com~1a.b", 12},
		{"ConfigMap", "db-admin-5f8h2k", "data.a", 24},
		{"Pod", "a", "", 28},
		{"Secret", "db", "", 1},
	} {
		if got := locate.Line([]byte(manifests), c.kind, c.name, c.path); got != c.want {
			t.Errorf("Line(%s %s, %q) = %d, want %d", c.kind, c.name, c.path, got, c.want)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add(manifests, "spec.containers[1].image")
	f.Add("&a {kind: Deployment, metadata: *a, items: [*a], a: *a}", "a.a.a[0]")
	f.Add("&a {kind: List, items: [*a]}", "")
	f.Fuzz(func(t *testing.T, data, path string) {
		if line := locate.Line([]byte(data), "Deployment", "shop-api", path); line < 1 {
			t.Errorf("line = %d", line)
		}
	})
}

func TestText(t *testing.T) {
	for needle, want := range map[string]int{"api:1": 17, "kind": 1, "absent": 1} {
		if got := locate.Text([]byte(manifests), needle); got != want {
			t.Errorf("Text(%q) = %d, want %d", needle, got, want)
		}
	}
}

func TestNearest(t *testing.T) {
	candidates := []string{"replicas", "resources", "image", "images", "name"}
	for word, want := range map[string]string{
		"resorces": "resources", "replcias": "replicas", "Image": "image", "imagess": "images", "nmae": "name",
		"colour": "", "no": "", "": "",
	} {
		if got := locate.Nearest(word, candidates); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}
