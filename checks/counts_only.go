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
		cluster.Versions, cluster.Runs = nil, nil
		cluster.Owners = slices.Clone(cluster.Owners)
		for j, o := range cluster.Owners {
			cluster.Owners[j].Release = withoutVersions(o.Release)
		}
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
		changes[i].Fields, changes[i].Manifest, changes[i].Summary, changes[i].Edits = nil, nil, nil, nil
	}
	return changes
}

func factWithoutValues(f kube.Fact) kube.Fact {
	f.Detail, f.Hint, f.Edits = detailWithoutValues(f), withoutVersions(f.Hint), nil
	switch f.Kind {
	case fact.PrivilegeGained, fact.PodSecurityLowered, fact.RightsGained, fact.RoleGranted, fact.MajorVersion,
		fact.ImageMissing, fact.ImageMissingOrPrivate, fact.ImageInvalid, fact.ImageForeign, fact.ImageForeignYet, fact.ImageUnmatched,
		fact.ReplicasDropped, fact.ReplicasReset, fact.TargetPortMissing, fact.ProbePortMissing:
		f.Subject, f.Items = "", nil
	case fact.ChartNotBumped, fact.SourcePinned:
		f.Subject = withoutVersions(f.Subject)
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

// version matches a version, and an image's tag or digest.
var version = regexp.MustCompile(`\bv?\d+\.\d+[\w.+-]*|@sha\d+:\w+`)

func withoutVersions(text string) string { return version.ReplaceAllString(text, "…") }

// detailWithoutValues keeps what is safe of a fact's detail. That is free text of another
// program's, of which only the fields and reasons are kept, unless its kind is known to start with preflux's own words.
func detailWithoutValues(f kube.Fact) string {
	const withheld = "(the rest may quote values; preflux plan without --config shows it)"
	detail := f.Detail
	switch f.Kind {
	case fact.NotVerified, fact.ReleaseRefused, fact.APIDeprecated:
		if own, _, quotes := strings.Cut(detail, ": "); quotes {
			detail = own + " " + withheld
		}
	case fact.BuildFailed, fact.UnreadBroken:
	default:
		if detail == "" {
			return ""
		}
		return strings.Join(append(fieldError.FindAllString(detail, -1), withheld), "\n")
	}
	return withoutVersions(quotation.ReplaceAllString(detail, "$1$2…\n"+withheld))
}
