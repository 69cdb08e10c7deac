package checks

import (
	"regexp"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// withoutValues returns a copy of a plan with no field value, version or
// manifest, so that no rule and no form of the report can show one.
func withoutValues(plan kube.Plan) kube.Plan {
	plan.Clusters = slices.Clone(plan.Clusters)
	for i := range plan.Clusters {
		cluster := &plan.Clusters[i]
		cluster.Changes, cluster.Held = namesOnly(cluster.Changes), namesOnly(cluster.Held)
		cluster.Versions = nil
		cluster.Facts = slices.Clone(cluster.Facts)
		for j, f := range cluster.Facts {
			cluster.Facts[j] = factWithoutValues(f)
		}
	}
	return plan
}

func namesOnly(changes []kube.Change) []kube.Change {
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Fields, changes[i].Manifest, changes[i].Summary = nil, nil, nil
	}
	return changes
}

func factWithoutValues(f kube.Fact) kube.Fact {
	f.Detail = detailWithoutValues(f)
	switch f.Kind {
	case fact.PrivilegeGained, fact.PodSecurityLowered, fact.RightsGained, fact.RoleGranted, fact.MajorVersion,
		fact.ImageMissing, fact.ImageMissingOrPrivate, fact.ImageInvalid:
		f.Subject, f.Items = "", nil
	default:
	}
	return f
}

var (
	// fieldError matches the field and the reason that start an API server's complaint.
	fieldError = regexp.MustCompile(`[\w./\[\]-]+: (Invalid value|Required value|Unsupported value|Duplicate value|Forbidden|Not found|Too long|Too many)` +
		`|field is immutable`)
	// quotation matches where a build error starts to quote its input: at a
	// quote mark or a dump, or after the place of a chart's own failure.
	quotation = regexp.MustCompile("(?s)(?:(execution error at \\([^)]*\\): |^|\\W)[\"'`{\\[]|(execution error at \\([^)]*\\): )|map\\[|\n).*")
)

// detailWithoutValues keeps what is safe of another program's words. A refusal
// is free text, so only its fields and reasons are kept.
func detailWithoutValues(f kube.Fact) string {
	const withheld = "(the rest may quote values; preflux plan without --config shows it)"
	switch f.Kind {
	case fact.Refused, fact.RefusedOnceStripped, fact.ForceDeletes:
		if f.Detail != "" {
			return strings.Join(append(fieldError.FindAllString(f.Detail, -1), withheld), "\n")
		}
	case fact.BuildFailed:
		if quotation.MatchString(f.Detail) {
			return quotation.ReplaceAllString(f.Detail, "$1$2…\n"+withheld)
		}
	default:
	}
	return f.Detail
}
