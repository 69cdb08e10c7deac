package merges

import (
	"fmt"
	"strings"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

// maxNamed is how many owners or objects one line names.
const maxNamed = 5

// afterMerge returns the end of a merged pull request's comment. If that takes
// more than room, each line is cut down to the words before its first name.
func afterMerge(lines []string, room int) string {
	const rule = "\n\n---\n\n"
	if text := rule + strings.Join(lines, "\n\n") + "\n"; len(text) <= room {
		return text
	}
	text := rule
	for _, line := range lines {
		words, _, _ := strings.Cut(line, "`")
		text += words + "…\n\n"
	}
	return ghapp.Cut(text, room)
}

func appliedLine(cluster string, c confirmation, found kube.Confirmation, later string) string {
	line := "Applied on " + cluster
	if len(found.Differing) == 0 {
		line += " as planned. ✅"
	} else {
		line += ", but differs from the plan: " + named(found.Differing, objectName) + ". ⚠️"
	}
	if c.Outcome == superseded {
		line += fmt.Sprintf(" Flux was already at the later commit `%.7s`, which may be the cause.", later)
	}
	if c.Failure != "" {
		line += " It had failed at first, with " + checks.Code(c.Failure) + "."
	}
	if found.Uncompared > 0 {
		line += fmt.Sprintf(" preflux could not see %d of the objects.", found.Uncompared)
	}
	return line
}

func failedLine(cluster string, owners []kube.OwnerStatus) string {
	return "Failed on " + cluster + ": " + named(owners, ownerStatus) + ". ❌ `flux get all -A --status-selector ready=false` shows Flux's message."
}

func notAppliedLine(cluster string, owners []kube.OwnerStatus) string {
	return "Not applied on " + cluster + " within an hour, by " + named(owners, ownerStatus) + ". ⏳ Look at `flux get all -A`."
}

func unknownLine(cluster, commit string) string {
	return fmt.Sprintf("Not applied on %s within an hour, as far as preflux can tell: it could not find out whether Flux has reached `%.7s`. ⏳ Its log says why.", cluster, commit)
}

func objectName(o kube.Object) string {
	return checks.Code(strings.Replace(o.String(), "/", " ", 1))
}

func ownerStatus(o kube.OwnerStatus) string {
	name := checks.Code(strings.Replace(o.ID, "/", " ", 1))
	if o.Reason == "" {
		return name
	}
	return name + " (" + checks.Code(o.Reason) + ")"
}

func named[T any](all []T, name func(T) string) string {
	var names []string
	for _, item := range all[:min(len(all), maxNamed)] {
		names = append(names, name(item))
	}
	if more := len(all) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
