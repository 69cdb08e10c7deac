package view

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// QuoteOn returns another program's words about an object, once the ledger knows the Secrets that the object names.
// A webhook may have read such a Secret, and may quote it.
func (env *Env) QuoteOn(ctx context.Context, on *live.Cluster, object *unstructured.Unstructured, words redact.Text) redact.Text {
	for _, id := range namedSecrets(object) {
		secret, err := on.Get(ctx, id)
		if fault.Is(err, fault.Temporary) && !cluster.Refusal(err) {
			return redact.Const("the cluster's words are left out, since they may quote a secret")
		}
		if secret != nil {
			env.Ledger.AddNamedSecrets(slices.Collect(maps.Values(flux.Data(secret)))...)
		}
	}
	return words
}

// namesSecret matches the paths at which objects of any kind commonly name a Secret.
var namesSecret = regexp.MustCompile(`(?i)secret|credential|certificate|auth|password|token|tls|keyRef|(values|substitute)From`)

// namedSecrets returns the Secrets that an object may name, as name or as namespace/name.
func namedSecrets(object *unstructured.Unstructured) (named []flux.ID) {
	if flux.IDOf(object).GroupKind == flux.SecretKind {
		return nil
	}
	diff.Walk(object.Object, func(path diff.Path, leaf any) {
		name, _ := leaf.(string)
		if last := path[len(path)-1].Key; last == "key" || last == "namespace" || !namesSecret.MatchString(path.String()) {
			return
		}
		namespace := object.GetNamespace()
		if beside, _ := path[:len(path)-1].To(diff.Step{Key: "namespace"}).Get(object.Object); beside != nil {
			namespace, _ = beside.(string)
		}
		if first, rest, qualified := strings.Cut(name, "/"); qualified {
			namespace, name = first, rest
		}
		id := flux.NewID(flux.SecretKind, namespace, name)
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) == 0 && !slices.Contains(named, id) {
			named = append(named, id)
		}
	})
	return named
}
