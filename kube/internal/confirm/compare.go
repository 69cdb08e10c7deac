package confirm

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// A Match says how an object compares with its planned change.
type Match int

// The matches. An object is Unseen if preflux may not read it, or if it is in another cluster.
const (
	Unseen Match = iota
	Same
	Differs
)

const (
	concurrentReads = 8
	// clockSkew is by how much the cluster's clock may trail GitHub's.
	clockSkew = 5 * time.Second
)

func (c *checker) compareAll(ctx context.Context, changes []Change) ([]Match, error) {
	matches := make([]Match, len(changes))
	var reads errgroup.Group
	reads.SetLimit(concurrentReads)
	for i, change := range changes {
		reads.Go(func() (err error) {
			matches[i], err = c.compare(ctx, change)
			return err
		})
	}
	return matches, reads.Wait()
}

func (c *checker) compare(ctx context.Context, change Change) (Match, error) {
	owner, err := c.getIfAllowed(ctx, change.Owner)
	if err != nil {
		return Unseen, err
	}
	if owner != nil {
		if _, remote, _ := unstructured.NestedFieldNoCopy(owner.Object, "spec", "kubeConfig"); remote {
			return Unseen, nil
		}
	}
	object, err := c.cluster.Get(ctx, change.ID)
	switch {
	case fault.Is(err, fault.Unverified):
		return Unseen, nil
	case err != nil:
		return Unseen, err
	case c.holds(change, object), object == nil && goesByItself(change):
		return Same, nil
	case change.Deleted && c.changes[flux.ID{GroupKind: flux.NamespaceKind, Name: change.ID.Namespace}].Deleted:
		return Same, nil // It goes with its Namespace, in Kubernetes' own time.
	}
	return Differs, nil
}

// goesByItself reports whether the object is a Job that Kubernetes deletes once it has finished.
func goesByItself(change Change) bool {
	_, expires := diff.Resolve(decode(change.Manifest), "/spec/ttlSecondsAfterFinished")
	return expires
}

// holds reports whether an object, or nil, is as its change leaves it. Where the plan hides a value, any will do.
func (c *checker) holds(change Change, object *unstructured.Unstructured) bool {
	switch {
	case change.Deleted:
		return object == nil || object.GetDeletionTimestamp() != nil
	case object == nil:
		return false
	case change.Written && hidesAll(change) && !c.sinceMerge(lastWritten(object)):
		return false
	}
	return contains(object.Object, decode(change.Manifest)) &&
		!slices.ContainsFunc(change.Fields, func(field Field) bool { return !field.holds(object) })
}

// hidesAll reports whether the plan shows no value by which a change could be recognized.
func hidesAll(change Change) bool {
	return decode(change.Manifest) == nil &&
		!slices.ContainsFunc(change.Fields, func(field Field) bool { return !unknown(field.Pointer) && !unknown(string(field.After)) })
}

// unknown reports whether text is masked, or is Git's own text for a value that substitution makes.
func unknown(text string) bool {
	return strings.Contains(text, mask.Hidden) || strings.Contains(text, "${")
}

// assigned matches the fields that the server fills in anew, so that a dry run cannot foretell them.
var assigned = regexp.MustCompile(`(/nodePort|/healthCheckNodePort|/clusterIPs?(/\d+)?|controller-uid)$`)

func (f Field) holds(object *unstructured.Unstructured) bool {
	if unknown(f.Pointer) || assigned.MatchString(f.Pointer) {
		return true
	}
	path, found := diff.Resolve(object.Object, f.Pointer)
	var live any
	if found {
		live, _ = path.Get(object.Object)
	}
	if after := decode(f.After); after != nil {
		return contains(live, after) || inList(object, f.Pointer, after)
	}
	if live == nil {
		return true
	}
	// Another item may have moved up into the place of one that was taken out of a list.
	removed := decode(f.Before)
	before, _ := removed.(map[string]any)
	item, _ := live.(map[string]any)
	name, named := before["name"].(string)
	return path[len(path)-1].InList && !reflect.DeepEqual(live, removed) && (!named || item["name"] != name)
}

// inList reports whether the pointer leads to an item of a list, and the list has the value anywhere.
func inList(object *unstructured.Unstructured, pointer string, value any) bool {
	path, _ := diff.Resolve(object.Object, pointer[:max(strings.LastIndex(pointer, "/"), 0)])
	parent, _ := path.Get(object.Object)
	_, isList := parent.([]any)
	return isList && contains(parent, []any{value})
}

// contains reports whether a live value has all of a planned one. The server may have added defaults, and dropped empty values.
func contains(live, planned any) bool {
	switch planned := planned.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := live.(map[string]any)
		for key, value := range planned {
			if !unknown(key) && !contains(fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return !slices.ContainsFunc(planned, func(want any) bool {
			return !slices.ContainsFunc(items, func(item any) bool { return contains(item, want) })
		})
	}
	want := fmt.Sprint(planned)
	if live == nil {
		return planned == "" || planned == false || planned == int64(0) || unknown(want)
	}
	return unknown(want) || sameScalar(fmt.Sprint(live), want)
}

var (
	// chartCommit is the commit in the version of a chart that is built from Git, which is not known before the merge.
	chartCommit = regexp.MustCompile(`[+_][0-9a-f]{12}\b`)
	// quantity leaves out exponents, which can take minutes to parse.
	quantity = regexp.MustCompile(`^[0-9.]{1,20}(m|[kMGTP]|[KMGTP]i)?$`)
)

func sameScalar(live, planned string) bool {
	if chartCommit.ReplaceAllString(live, "") == chartCommit.ReplaceAllString(planned, "") {
		return true
	}
	if !quantity.MatchString(planned) {
		return false
	}
	parsed, err := resource.ParseQuantity(planned)
	return err == nil && parsed.String() == live // The server stores 1000m as 1.
}

func decode(text json.RawMessage) (value any) {
	_ = utiljson.Unmarshal(text, &value) // Empty text stands for no value.
	return value
}

// lastWritten returns the time of the last write to anything but the object's status.
func lastWritten(object *unstructured.Unstructured) time.Time {
	last := object.GetCreationTimestamp().Time
	for _, entry := range object.GetManagedFields() {
		if entry.Subresource == "" && entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}

func (c *checker) sinceMerge(event time.Time) bool { return event.After(c.At.Add(-clockSkew)) }
