package view

import (
	"context"
	"io/fs"
	"regexp"
	"slices"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
)

// OnlyBumped reports whether all that the change does to a live owner is to give it another version from
// the same publisher. What the owner then applies was written by that publisher, and not by the change's author.
func (v *View) OnlyBumped(ctx context.Context, id flux.ID) (bool, error) {
	owner := v.Env.Flux.Owners[id]
	changes := func(id flux.ID, matters func(diff.Path) bool) bool {
		return slices.ContainsFunc(v.Overlay.Changes(effect.OnLocal(id)), func(e *effect.Effect) bool { return !e.Drift && e.Alters(matters) })
	}
	if owner == nil || owner.Source.Name == "" ||
		changes(id, func(path diff.Path) bool {
			return path.Under("spec") && !path.Under("spec", "chart", "spec", "version") && !path.Under("spec", "chart", "spec", "ref")
		}) ||
		slices.ContainsFunc(owner.Inputs, func(input flux.ID) bool { return changes(input, func(diff.Path) bool { return true }) }) {
		return false, nil
	}
	before, err := OfLive(v.Env).Resolver().Publisher(ctx, owner.Source)
	if before == "" {
		return err == nil && v.Env.Revisions.bumpsOnlyAddresses(), err
	}
	after, err := New(v.Env, v.Overlay, Merge, id).Resolver().Publisher(ctx, owner.Source)
	return before == after, err
}

// bumpsOnlyAddresses reports whether the change is to nothing but the versions in the addresses of kustomizations' remote resources.
func (r *Revisions) bumpsOnlyAddresses() bool {
	return !slices.ContainsFunc(r.Changed, func(name string) bool {
		before, errBefore := fs.ReadFile(r.Base, name)
		after, errAfter := fs.ReadFile(r.Merge, name)
		return !kustfile.IsName(name) || errBefore != nil || errAfter != nil || withoutVersions(string(before)) != withoutVersions(string(after))
	})
}

var (
	// remoteResource matches an entry with an address. Its groups are the host, with a forge's owner and repository, and the rest.
	remoteResource = regexp.MustCompile(`(?m)^([ \t]*- ["']?(?:https://|github\.com/)[^/\s]+/[^/\s?]+(?:/[^/\s?]+)?)(\S+)`)
	version        = regexp.MustCompile(`\d+(\.\d+)+`)
)

func withoutVersions(kustomization string) string {
	return remoteResource.ReplaceAllStringFunc(kustomization, func(entry string) string {
		match := remoteResource.FindStringSubmatch(entry)
		return match[1] + version.ReplaceAllString(match[2], "")
	})
}
