package source

import (
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/source/git"
)

// FollowsBranch reports whether a source is a GitRepository whose revisions are the commits of that branch.
func FollowsBranch(object *unstructured.Unstructured, url, branch string) bool {
	if object.GetKind() != sourcev1.GitRepositoryKind {
		return false
	}
	spec, err := decodeSpec[sourcev1.GitRepositorySpec](object)
	return err == nil && SameRepository(spec.URL, url) && gitRef(spec.Reference) == git.Ref{Kind: git.Branch, Value: branch}
}
