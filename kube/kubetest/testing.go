package kubetest

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// pool holds the clusters that no test is using.
var pool struct {
	sync.Mutex
	open bool
	idle []*Cluster
}

// Main runs a package's tests, and then stops the clusters that Shared started. Call it from TestMain.
func Main(m *testing.M) {
	pool.open = true
	m.Run()
	for _, c := range pool.idle {
		if err := c.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stopping a test cluster:", err)
		}
	}
}

// Shared lends the test a cluster in its first state, for the test's sole use. It starts one only
// when all are lent out, so tests that run in turn share a server. TestMain must call [Main].
func Shared(t testing.TB) *Cluster {
	t.Helper()
	return Options{}.Shared(t)
}

// Shared is like the function [Shared].
func (o Options) Shared(t testing.TB) *Cluster {
	t.Helper()
	if !pool.open {
		t.Fatal("kubetest.Shared needs: func TestMain(m *testing.M) { kubetest.Main(m) }")
	}
	c, err := o.borrow(t.Context())
	must(t, err)
	t.Cleanup(func() {
		pool.Lock()
		defer pool.Unlock()
		pool.idle = append(pool.idle, c)
	})
	return c
}

func (o Options) borrow(ctx context.Context) (*Cluster, error) {
	pool.Lock()
	i := slices.IndexFunc(pool.idle, func(c *Cluster) bool { return c.options == o })
	if i < 0 {
		pool.Unlock()
		return o.Start(ctx)
	}
	c := pool.idle[i]
	pool.idle = slices.Delete(pool.idle, i, i+1)
	pool.Unlock()
	return c, c.Reset(ctx)
}

// MustApply is Apply for tests.
func (c *Cluster) MustApply(t testing.TB, manager, manifests string) {
	t.Helper()
	must(t, c.Apply(t.Context(), manager, manifests))
}

// Object parses a manifest of one object.
func Object(t testing.TB, manifest string) *unstructured.Unstructured {
	t.Helper()
	objects, err := Objects(manifest)
	must(t, err)
	if len(objects) != 1 {
		t.Fatalf("the manifest has %d objects, want 1", len(objects))
	}
	return objects[0]
}

// Cases reads the recorded cases whose names match any of the patterns, such as "helm-*".
func Cases(t testing.TB, patterns ...string) []*Case {
	t.Helper()
	var cases []*Case
	for _, pattern := range patterns {
		matched, err := readCases(pattern)
		must(t, err)
		cases = append(cases, matched...)
	}
	return cases
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
