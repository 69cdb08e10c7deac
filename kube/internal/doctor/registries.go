package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/source/login"
)

// Registries checks that each login in the configuration can be had. It asks no registry to accept one.
func Registries(ctx context.Context, own login.Own) (all []Diagnosis) {
	own.Docker = false
	for _, host := range slices.Sorted(maps.Keys(own.Entries)) {
		d := Diagnosis{Check: "registry", Detail: "has a login for " + host}
		if _, err := own.For(ctx, host); err != nil {
			d.Detail, d.Err = "", "no login for "+host+": "+strings.Join(strings.Fields(err.Error()), " ")
			d.Fix = "Mend the entry under registries, or give preflux's Pod the identity that docs/clouds.md describes."
		}
		all = append(all, d)
	}
	return all
}
