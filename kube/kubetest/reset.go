package kubetest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// snapshot is a cluster's state: what etcd holds, and what discovery lists as a result.
type snapshot struct {
	stored map[string][]byte
	served sets.Set[string]
}

// entry is a key or range of keys in etcd's JSON API.
type entry struct {
	Key      []byte `json:"key"`
	RangeEnd []byte `json:"range_end,omitempty"`
	Value    []byte `json:"value,omitempty"`
}

// Reset puts the cluster back as Start left it. It works on etcd directly, since no controller
// runs that would empty a Namespace or clear a finalizer. Nothing else may use the cluster meanwhile.
func (c *Cluster) Reset(ctx context.Context) error {
	undone, err := c.rollBack(ctx)
	if err == nil {
		err = c.awaitRollBack(ctx, undone)
	}
	if err == nil {
		c.Client, err = client.New(c.Config, client.Options{}) // the old one remembers kinds that are gone
	}
	if err != nil {
		return fmt.Errorf("resetting the test cluster: %w", err)
	}
	return nil
}

// rollBack makes etcd hold the baseline, and returns the keys that it had to change.
func (c *Cluster) rollBack(ctx context.Context) ([]string, error) {
	stored, err := c.stored(ctx)
	if err != nil {
		return nil, err
	}
	var undone []string
	for key := range sets.KeySet(stored).Union(sets.KeySet(c.baseline.stored)) {
		switch value, keep := c.baseline.stored[key]; {
		case bytes.Equal(value, stored[key]):
			continue
		case keep:
			_, err = c.etcd(ctx, "put", entry{Key: []byte(key), Value: value})
		default:
			_, err = c.etcd(ctx, "deleterange", entry{Key: []byte(key)})
		}
		if err != nil {
			return nil, err
		}
		undone = append(undone, key)
	}
	return undone, nil
}

// awaitRollBack waits for the server's caches to notice that the keys have changed.
func (c *Cluster) awaitRollBack(ctx context.Context, undone []string) error {
	var crds, policies bool
	for _, key := range undone {
		resource, name, _ := strings.Cut(strings.TrimPrefix(key, "/registry/"), "/")
		crds = crds || resource == "apiextensions.k8s.io"
		policies = policies || strings.HasPrefix(resource, "validatingadmissionpolic")
		if resource == "namespaces" && c.baseline.stored[key] == nil {
			if err := c.awaitNoNamespace(ctx, name); err != nil {
				return err
			}
		}
	}
	if policies {
		if err := c.awaitPolicies(ctx); err != nil {
			return err
		}
	}
	if !crds {
		return nil
	}
	return await(ctx, "CRDs to go", func(context.Context) error {
		served, err := c.served()
		if err == nil && !served.Equal(c.baseline.served) {
			err = fmt.Errorf("discovery differs in %v", sets.List(served.SymmetricDifference(c.baseline.served)))
		}
		return err
	})
}

func (c *Cluster) awaitNoNamespace(ctx context.Context, name string) error {
	return await(ctx, "namespace "+name+" to go", func(ctx context.Context) error {
		probe := &corev1.ConfigMap{}
		probe.Namespace, probe.Name = name, "probe"
		err := c.Client.Create(ctx, probe, client.DryRunAll)
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(errors.New("admission still knows it"), err)
	})
}

func (c *Cluster) snapshot(ctx context.Context) (*snapshot, error) {
	stored, err := c.stored(ctx)
	if err != nil {
		return nil, err
	}
	served, err := c.served()
	return &snapshot{stored: stored, served: served}, err
}

// stored returns all that the server keeps in etcd, but for the lease that it keeps renewing.
func (c *Cluster) stored(ctx context.Context) (map[string][]byte, error) {
	entries, err := c.etcd(ctx, "range", entry{Key: []byte("/registry/"), RangeEnd: []byte("/registry0")})
	stored := map[string][]byte{}
	for _, e := range entries {
		if key := string(e.Key); !strings.HasPrefix(key, "/registry/leases/kube-system/apiserver-") {
			stored[key] = e.Value
		}
	}
	return stored, err
}

func (c *Cluster) etcd(ctx context.Context, verb string, argument entry) ([]entry, error) {
	body, err := json.Marshal(argument)
	if err != nil {
		return nil, err
	}
	address := c.env.ControlPlane.Etcd.URL.JoinPath("v3", "kv", verb)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("etcd answered %s to %s %s", response.Status, verb, argument.Key)
	}
	var answer struct {
		Entries []entry `json:"kvs"`
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer.Entries, err
}
