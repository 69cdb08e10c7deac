// Package owner says what the planner needs of a kind of owner. Each kind is a package below this one.
package owner

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A Kind follows one controller. A value serves one cluster's plan, and is safe for concurrent use.
//
// An error of class [fault.Failed] or [fault.Unverified] becomes a note on the owner.
// Any other error leaves it unchecked.
type Kind interface {
	// Describe returns what the packages below this one know of the kind.
	Describe() *flux.Kind
	// Reads returns what an owner reads of its source, on either side. files is the source on the merge.
	Reads(ctx context.Context, base, merge *view.View, o *flux.Owner, files *tree.Tree) (Files, error)
	// Build renders an owner as a view has it.
	Build(ctx context.Context, v *view.View, id flux.ID) (*build.Build, error)
	// Reconcile builds, applies and prunes, as the controller does.
	Reconcile(ctx context.Context, a *apply.Applier) error
	// Finalize returns what the controller deletes along with a live owner. It
	// sets the verdict's identity, for which account names the service account.
	Finalize(ctx context.Context, a *apply.Applier, object *unstructured.Unstructured, account string) (apply.Pruning, error)
}

// Files are what an owner reads of its source.
type Files struct {
	// Touches reports whether a change to a file may change the owner's build.
	Touches func(name string) bool
	// Paths, if set, returns the files, and the folders, which end in a slash.
	Paths func() []string
}

// Sourceless is embedded by a kind whose owners have no source.
type Sourceless struct{}

// Reads implements [Kind].
func (Sourceless) Reads(context.Context, *view.View, *view.View, *flux.Owner, *tree.Tree) (Files, error) {
	return Files{Touches: func(string) bool { return false }}, nil
}

// Kinds has an entry for each of [flux.OwnerKinds].
type Kinds []Kind

// Of returns the kind of an owner.
func (kinds Kinds) Of(id flux.ID) Kind {
	return kinds[slices.IndexFunc(kinds, func(k Kind) bool { return k.Describe().GroupKind == id.GroupKind })]
}

// Build renders an owner of any kind.
func (kinds Kinds) Build(ctx context.Context, v *view.View, id flux.ID) (*build.Build, error) {
	return kinds.Of(id).Build(ctx, v, id)
}
