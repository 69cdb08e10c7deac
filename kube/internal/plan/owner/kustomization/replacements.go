package kustomization

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// shortestCopy is the length from which a value is taken for a Secret's, and twice it for a part of one.
const shortestCopy = 3

// hideCopiedSecrets marks the values that kustomize's replacements copy out of
// a Secret that is not encrypted. No stand-in took its place, so they are found by their text.
func hideCopiedSecrets(manifests []*build.Manifest, files *tree.Tree, read []string) {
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
	var scrubber mask.Scrubber
	scrubber.AddAtLeast(shortestCopy, plain...)
	for _, m := range manifests {
		var copied []diff.Path
		diff.Walk(dryrun.Content(m.Real), func(at diff.Path, leaf any) {
			if text, ok := leaf.(string); ok && (scrubber.Catches(text) || len(text) >= 2*shortestCopy && isPartOf(text, plain)) {
				copied = append(copied, at)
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
