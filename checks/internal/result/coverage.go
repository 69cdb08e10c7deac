package result

import (
	"slices"
	"strings"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// A Share says how many of the things of one kind were checked in full.
type Share struct {
	// Kind is the kind of an owner, or [ImageKind].
	Kind    string `json:"kind"`
	Checked int    `json:"checked"`
	Total   int    `json:"total"`
}

// ImageKind is the [Share.Kind] of the new container images that registries were asked for.
const ImageKind = "Image"

// Coverage returns a share for each kind of owner that the change reaches, and then one for its new images.
func Coverage(plan kube.Plan) []Share {
	checked, total := map[string]int{}, map[string]int{}
	kindOf := func(ownerID string) string {
		kind, _, _ := strings.Cut(ownerID, "/")
		return kind
	}
	for _, c := range plan.Clusters {
		doubted := map[string]bool{}
		for _, f := range c.Facts {
			doubted[f.Owner] = doubted[f.Owner] || f.Kind == fact.NotVerified
		}
		for _, o := range c.Owners {
			if total[kindOf(o.ID)]++; o.Outcome != kube.Unverified && !doubted[o.ID] {
				checked[kindOf(o.ID)]++
			}
		}
		for _, id := range c.Unchecked {
			total[kindOf(id)]++
		}
		checked[ImageKind] += c.Images.Answered
		total[ImageKind] += c.Images.New
	}
	var shares []Share
	for _, kind := range []string{"HelmRelease", "Kustomization", "ResourceSet", "FluxInstance", ImageKind} {
		shares = append(shares, Share{kind, checked[kind], total[kind]})
	}
	return slices.DeleteFunc(shares, func(s Share) bool { return s.Total == 0 })
}
