package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// pageSize is large, since each further page costs a round trip.
const pageSize = "5000"

// decode keeps whole numbers as int64, as unstructured objects need.
func decode(data []byte, into any) error {
	if utiljson.Unmarshal(data, into) != nil {
		return errors.New("the API server's answer is not the JSON that was asked for") // The cause may quote a secret.
	}
	return nil
}

// list returns the items that match, and the version of the list.
func list[T any](ctx context.Context, c *Client, r Resource, selector Selector) (items []T, version string, err error) {
	for next := ""; ; {
		answer, err := c.do(ctx, func() *rest.Request {
			request := c.request(http.MethodGet, r, selector.Namespace).Param("limit", pageSize).Param("continue", next).
				Param("labelSelector", selector.Labels).Param("fieldSelector", selector.Fields)
			if selector.fromWatchCache && next == "" {
				request.Param("resourceVersion", "0")
			}
			return request
		})
		if err != nil {
			return nil, "", fmt.Errorf("listing %s: %w", r.Name, err)
		}
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []T             `json:"items"`
		}
		if err := decode(answer.body, &page); err != nil {
			return nil, "", err
		}
		items = append(items, page.Items...)
		if next = page.Metadata.Continue; next == "" {
			return items, page.Metadata.ResourceVersion, nil
		}
	}
}

// An Index lists objects of one kind, each decoded into a T.
// Its zero value asks the server every time. It is safe for concurrent use.
type Index[T interface{ Key() string }] struct {
	// Lifetime, if set, lets the index follow a watch until that context ends.
	// Whenever the watch breaks, the next call lists again, so the index is never left behind.
	Lifetime context.Context
	// Fields, if set, selects the objects.
	Fields string

	listing sync.Mutex // held for the whole of All, so that one caller lists for all
	mu      sync.Mutex
	items   map[string]T // nil while no watch runs
}

// All returns the objects, in no order.
func (x *Index[T]) All(ctx context.Context, c *Client, r Resource) ([]T, error) {
	x.listing.Lock()
	defer x.listing.Unlock()
	x.mu.Lock()
	watched, items := x.items != nil, slices.Collect(maps.Values(x.items))
	x.mu.Unlock()
	if watched {
		return items, nil
	}
	items, version, err := list[T](ctx, c, r, Selector{Fields: x.Fields, fromWatchCache: c.FromWatchCache})
	if err != nil || x.Lifetime == nil {
		return items, err
	}
	watchCtx, stop := context.WithCancel(x.Lifetime)
	ctx, end := c.pulse.attend(ctx)
	defer end()
	detach := context.AfterFunc(ctx, stop) // The caller's deadline holds until the watch has begun.
	events, err := c.request(http.MethodGet, r, "").Param("watch", "true").
		Param("resourceVersion", version).Param("fieldSelector", x.Fields).Stream(watchCtx)
	detach()
	if err != nil {
		stop()
		return items, nil //nolint:nilerr // Without a watch, every call lists.
	}
	byKey := make(map[string]T, len(items))
	for _, item := range items {
		byKey[item.Key()] = item
	}
	x.set(byKey)
	go func() {
		defer stop()
		defer x.set(nil)
		x.follow(events)
		_ = events.Close()
	}()
	return items, nil
}

func (x *Index[T]) set(items map[string]T) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.items = items
}

func (x *Index[T]) follow(events io.Reader) {
	for stream := json.NewDecoder(events); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object T               `json:"object"`
		}
		if stream.Decode(&event) != nil || event.Type == watch.Error {
			return
		}
		x.mu.Lock()
		if event.Type == watch.Deleted {
			delete(x.items, event.Object.Key())
		} else {
			x.items[event.Object.Key()] = event.Object
		}
		x.mu.Unlock()
	}
}
