// Package versions picks tags and chart versions by semantic version, as Flux does.
package versions

import (
	"cmp"
	"slices"

	"github.com/Masterminds/semver/v3"
	"github.com/fluxcd/pkg/version"

	"github.com/preflux/preflux/kube/internal/fault"
)

// Parse returns the version that s spells out in full, or nil. It may have a "v" and leading zeros, as in v2026.01.0.
func Parse(s string) *semver.Version {
	v, err := version.ParseVersion(s)
	if err != nil {
		return nil
	}
	return v
}

// Highest returns the candidates with the highest version in a range, sorted.
// There are several if they differ only in spelling or build metadata. An empty range is "*".
func Highest(constraint string, candidates []string) ([]string, error) {
	allowed, err := semver.NewConstraint(cmp.Or(constraint, "*"))
	if err != nil {
		return nil, fault.Failf("%q is neither a version nor a range of versions", constraint).
			Fix("Write a version such as 1.2.3, or a range such as 1.x.")
	}
	var top *semver.Version
	var best []string
	for _, candidate := range candidates {
		switch v := Parse(candidate); {
		case v == nil || !allowed.Check(v):
		case top == nil || v.GreaterThan(top):
			top, best = v, []string{candidate}
		case v.Equal(top):
			best = append(best, candidate)
		}
	}
	slices.Sort(best)
	return best, nil
}
