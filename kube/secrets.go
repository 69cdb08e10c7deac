package kube

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A secretState is all that is told of a Secret.
type secretState struct {
	code   int
	reason string
}

// These are the only reasons there are.
var (
	secretUnchanged      = &secretState{0, "unchanged"}
	secretSkipped        = &secretState{0, "not applied, because of a marker"}
	secretAdopted        = &secretState{0, "adopted; gains only Flux's owner labels"}
	secretAdoptedApplied = &secretState{0, "adopted; loses only the last-applied annotation"}
	secretCreated        = &secretState{1, "created"}
	secretChanged        = &secretState{1, "changed"}
	secretRecreated      = &secretState{1, "deleted and made again"}
	secretDeleted        = &secretState{1, "deleted"}
	secretRefused        = &secretState{2, "refused"}
	secretEncrypted      = &secretState{2, "would be applied still encrypted"}
	secretWrongKey       = &secretState{2, "Flux's key does not decrypt it"}
	secretNoKey          = &secretState{2, "preflux has no key for it"}
	secretUnbuilt        = &secretState{2, "its owner cannot be built"}
	secretUnverified     = &secretState{2, "could not be checked"}
)

// secretState returns the state of a Secret, or nil if the change does not touch it.
func (e *evaluation) secretState(ef *effect, live *unstructured.Unstructured) *secretState {
	m := ef.manifest
	switch {
	case m.blind && e.merge.wrongKey():
		return secretWrongKey
	case m.blind:
		return secretNoKey
	case m.err != nil:
		return secretUnbuilt
	case !ef.skipped && (m.encrypted && !flux.NoDecrypt.On(m.Real) || holdsCiphertext(m)):
		return secretEncrypted
	case ef.refused:
		return secretRefused
	case ef.unjudged:
		return secretUnverified
	case ef.action == Adopt && live.GetAnnotations()[dryrun.LastApplied] != "" && e.owner.ID.GroupKind == flux.KustomizationKind && !flux.Merge.On(m.Real, live):
		return secretAdoptedApplied
	case ef.action != "":
		return map[Action]*secretState{Create: secretCreated, Update: secretChanged, Recreate: secretRecreated, Adopt: secretAdopted}[ef.action]
	case e.owner.ID.GroupKind == flux.KustomizationKind && !e.request.Audit && !e.touches(e.merge, m) && sameContent(e.baseOf(ef), m):
		return nil
	case ef.skipped:
		return secretSkipped
	default:
		return secretUnchanged
	}
}

// touches reports whether the change edits a file that a manifest is written in.
func (r *run) touches(b *build, m *manifest) bool {
	files := m.inputs
	if len(files) == 0 { // Otherwise file is the kustomization with the generator.
		files = []string{m.file}
	}
	return slices.ContainsFunc(files, func(name string) bool {
		_, found := slices.BinarySearch(r.revisions.changed, b.inRepo(name))
		return found
	})
}

// unreadSecrets lists the Secrets whose files change, when their owner cannot be built any more.
func (e *evaluation) unreadSecrets() {
	if e.merge != nil || e.outcome == Removed {
		return
	}
	for _, m := range e.base().all() {
		if id := flux.IDOf(m.Real); id.GroupKind == flux.SecretKind && e.touches(e.base(), m) {
			e.effects = append(e.effects, &effect{key: key{e.site.host, id}, owner: e.owner.ID, unjudged: true, secret: secretUnbuilt})
		}
	}
}

// hideCopiedSecrets marks the values that kustomize's replacements copy out of
// a Secret that is not encrypted. No stand-in took its place, so they are found by their text.
func hideCopiedSecrets(manifests []*manifest, files *tree.Tree, read []string) {
	var plain []string
	for _, m := range manifests {
		if m.Real.GetKind() == flux.SecretKind.Kind {
			for _, value := range flux.Data(m.Real) {
				plain = append(plain, value, base64.StdEncoding.EncodeToString([]byte(value)))
			}
		}
	}
	if len(plain) == 0 || !slices.ContainsFunc(read, func(name string) bool { return copiesValues(files, name) }) {
		return
	}
	var net mask.Net
	net.AddAtLeast(shortestDerived, plain...)
	for _, m := range manifests {
		var copied []diff.Path
		diff.Walk(dryrun.Content(m.Real), func(path diff.Path, leaf any) {
			if text, ok := leaf.(string); ok && (net.Catches(text) || len(text) >= 2*shortestDerived && isPartOf(text, plain)) {
				copied = append(copied, path)
			}
		})
		if len(copied) > 0 && m.Real.GetKind() != flux.SecretKind.Kind {
			m.Object = m.Taint(copied)
		}
	}
}

func isPartOf(text string, values []string) bool {
	return slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, text) })
}

// copiesValues reports whether a file is a kustomization, or a transformer, that copies values between objects.
func copiesValues(files *tree.Tree, name string) bool {
	data, err := fs.ReadFile(files, path.Clean(name))
	return err == nil && (bytes.Contains(data, []byte("replacements")) || bytes.Contains(data, []byte("objref")))
}
