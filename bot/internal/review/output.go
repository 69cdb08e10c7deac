package review

import (
	"fmt"
	"strings"

	"github.com/google/go-github/v66/github"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/checks"
)

const (
	// maxReport leaves room for an override with its reason, and for the lines after the merge.
	maxReport     = ghapp.MaxText - 6000
	maxAnnotation = 4000
	// willRetry ends the title of a run that waits for a temporary error to end.
	willRetry = "; preflux will try again"
)

var annotationLevels = map[checks.Level]string{checks.Error: "failure", checks.Warning: "warning", checks.Notice: "notice"}

func planningOutput(r revision) ghapp.Output {
	return ghapp.Output{
		Title:   "Checking",
		Summary: fmt.Sprintf("Working out what Flux will do once `%.7s` is merged into %s.", r.Head, checks.Code(r.Branch)),
	}
}

func waitingOutput(r revision) ghapp.Output {
	return ghapp.Output{
		Conclusion: "action_required",
		Title:      "Waiting for /recheck from someone with write access",
		Summary: fmt.Sprintf("`%.7s` comes from a fork. preflux uses the cluster's secrets to render a commit, "+
			"and even an exit code can confirm that someone has guessed one.\n\n"+
			"If you have write access, read the change, then comment `/recheck`. That approves this commit alone.", r.Head),
	}
}

// retryingOutput puts what a check waits for ahead of what it has found so far.
func retryingOutput(o outage, sofar ghapp.Output) ghapp.Output {
	sofar.Title = "Waiting for " + ghapp.Cut(o.For, 150) + willRetry
	sofar.Summary = "⏳ **Waiting for " + ghapp.Cut(o.For, 150) + ".** preflux will try again for as long as the error lasts, so there is no need for a `/recheck`.\n\n" + sofar.Summary
	return sofar
}

func cancelledOutput(superseded bool) ghapp.Output {
	if superseded {
		return ghapp.Output{Conclusion: "cancelled", Title: "Superseded", Summary: "A newer run has taken this one's place."}
	}
	return ghapp.Output{Conclusion: "cancelled", Title: "Closed", Summary: "The pull request was closed, or left the merge queue."}
}

// overriddenOutput keeps what was overridden in view.
func overriddenOutput(r revision, last result) ghapp.Output {
	summary := fmt.Sprintf("### ⚠️ preflux: overridden\n\n%s passed this check for `%.7s` by hand: %s\n\n"+
		"A new commit or `/recheck` ends the override.\n", checks.Code(r.Override.Author), r.Head, checks.Code(r.Override.Reason))
	if last.Head == r.Head {
		summary += "\n---\n\n" + last.Report
	}
	return ghapp.Output{Conclusion: "success", Title: "Overridden by " + r.Override.Author, Summary: summary}
}

// reportOutput never concludes neutral, which would pass a required check.
func reportOutput(r revision, report *checks.Report) ghapp.Output {
	output := ghapp.Output{Conclusion: string(report.Conclusion()), Title: report.Title(), Summary: report.Markdown(maxReport), Annotations: annotations(report.Findings())}
	switch by := r.Secrets.By; {
	case r.isGroup() && report.Conclusion() == checks.ActionRequired:
		output.Summary = "**A merge group takes no comments.** Accept each finding on the pull request that brings it, once its check shows it, " +
			"and add that to the queue again.\n\n" + output.Summary
	case r.isGroup():
		output.Summary += "\n<sub>A merge group takes no comments: run it again with GitHub's Re-run button.</sub>\n"
	case r.Secrets.Pushed:
		output.Summary += "\n<sub>This commit's new use of a secret did not wait, since only admins pushed to the pull request.</sub>\n"
	case by != "":
		output.Summary += "\nThis commit's new use of a secret was accepted by " + checks.Code(by) + ", so it is planned with the real values.\n"
	}
	return output
}

// verdictWords complete a sentence about a check.
var verdictWords = map[checks.Conclusion]string{
	checks.Success: "passes", undecided: "is under way", checks.ActionRequired: "waits for a person", checks.Failure: "fails",
}

var pastVerdictWords = map[checks.Conclusion]string{checks.Success: "passed", checks.ActionRequired: "waited for a person", checks.Failure: "failed"}

// revisedOutput puts why a verdict has changed without a push ahead of the report.
func revisedOutput(was checks.Conclusion, cause string, now ghapp.Output) ghapp.Output {
	now.Summary = fmt.Sprintf("> This check %s before. It now %s without a new commit, because %s.\n\n%s",
		pastVerdictWords[was], verdictWords[checks.Conclusion(now.Conclusion)], cause, now.Summary)
	return now
}

func bareOutput(full ghapp.Output) ghapp.Output {
	return ghapp.Output{Conclusion: full.Conclusion, Details: full.Details, Title: "See the comment", Summary: "GitHub refused this check's report."}
}

// annotations marks the places of the first findings, once for all clusters. Old warnings get none.
func annotations(findings []checks.Finding) []*github.CheckRunAnnotation {
	var marks []*github.CheckRunAnnotation
	marked := map[checks.Finding]bool{}
	for _, f := range findings {
		if f.Cluster = ""; f.File == "" || f.Old || marked[f] || len(marks) == ghapp.MaxAnnotations {
			continue
		}
		marked[f] = true
		line := max(f.Line, 1)
		marks = append(marks, &github.CheckRunAnnotation{
			Path: &f.File, StartLine: &line, EndLine: &line,
			AnnotationLevel: new(annotationLevels[f.Level]),
			Title:           &f.Rule,
			Message:         new(strings.TrimSpace(ghapp.Cut(f.Message, maxAnnotation) + "\n\n" + ghapp.Cut(f.Hint, maxAnnotation))),
		})
	}
	return marks
}
