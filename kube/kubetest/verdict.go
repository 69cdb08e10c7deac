package kubetest

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Output is what preflux printed for a case, in each of its forms.
type Output struct{ JSON, Markdown, Text string }

// A Comparison is how a plan fared against a case.
type Comparison struct {
	// Faults lists where it departs from the recording and from the header's expectations.
	Faults []string
	// Exemptions holds the reasons for which further differences are no faults.
	Exemptions []Exemption
	// Unverified holds those of the faults that are about an object or an owner that the plan calls unverified.
	Unverified []string
}

// Faults returns those of [Case.Compare].
func (c *Case) Faults(output Output) []string { return c.Compare(output).Faults }

// Compare holds what preflux printed to the case.
func (c *Case) Compare(output Output) Comparison {
	j := &judge{Case: c}
	if err := json.Unmarshal([]byte(output.JSON), &j.report); err != nil {
		return Comparison{Faults: []string{fmt.Sprintf("the plan is not JSON: %v", err)}}
	}
	j.owners()
	if c.Generated != nil {
		j.generatedConclusion()
	} else {
		j.recordedConclusion()
	}
	fails := len(c.Truth.Failed) > 0
	if fails {
		j.changesAroundFailures()
	} else {
		j.changes()
	}
	if !fails || c.Generated == nil { // Which Pods there are depends on how far a failing owner got.
		j.pods()
	}
	j.findings()
	j.secretsAndCauses()
	j.text(output)
	return j.result
}

type judge struct {
	*Case
	result Comparison
	report report
}

func (j *judge) expect(holds bool, format string, args ...any) {
	if !holds {
		j.differs("", format, args...)
	}
}

// reviewed holds the findings that wait for a person, among those that a header may name.
var reviewed = []string{"data-loss warning", "missing-reference warning", "unverified warning"}

// recordedConclusion holds the conclusion to the case. A plan that waits for a person where an owner fails differs on that owner.
func (j *judge) recordedConclusion() {
	if slices.Contains(j.conclusions(), j.report.Conclusion) {
		return
	}
	var owner string
	if j.report.Conclusion == "action_required" && len(j.Truth.Failed) > 0 {
		owner = j.Truth.Failed[0]
	}
	j.differsOn(owner, "", "conclusion %s, want %s", j.report.Conclusion, strings.Join(j.conclusions(), " or "))
}

// conclusions returns those that the case allows.
func (j *judge) conclusions() []string {
	rules, passes := j.Header["rule"], j.Header["passes"] != nil
	switch {
	case len(j.Truth.Failed) > 0 && !passes, len(j.Truth.Stuck) > 0, slices.ContainsFunc(rules, func(rule string) bool { return strings.HasSuffix(rule, " error") }):
		return []string{"failure"}
	case passes, slices.ContainsFunc(rules, func(rule string) bool { return slices.Contains(reviewed, rule) }):
		return []string{"action_required"}
	case j.Header["quiet"] != nil:
		return []string{"success"}
	default:
		return []string{"success", "action_required"}
	}
}

func (j *judge) findings() {
	raised := map[string]bool{}
	for _, f := range j.report.Findings {
		raised[f.Rule+" "+f.Level] = true
		j.expect(j.Header["quiet"] == nil || f.Level == "notice", "false alarm: %s %s: %s", f.Rule, f.Level, f.Message)
	}
	for _, rule := range j.Header["rule"] {
		j.expect(raised[rule], "no finding: %s", rule)
	}
}

func (j *judge) secretsAndCauses() {
	for _, line := range j.Header["secret"] {
		name, want, _ := strings.Cut(line, " ")
		var codes []string
		for _, s := range j.report.Secrets {
			if names(s.Namespace+"/"+s.Name, name) {
				codes = append(codes, strconv.Itoa(s.ExitCode))
			}
		}
		j.expect(slices.Equal(codes, []string{want}), "Secret %s: exit codes %v, want %s", name, codes, want)
	}
	for _, line := range j.Header["cause"] {
		name, want, _ := strings.Cut(line, " ")
		var causes []string
		for _, c := range j.report.Changes {
			if names(c.id(), name) {
				causes = append(causes, c.Cause)
			}
		}
		j.expect(slices.Equal(causes, []string{want}), "%s: causes %v, want %s", name, causes, want)
	}
}

func (j *judge) text(output Output) {
	for _, text := range j.Header["shows"] {
		j.expect(strings.Contains(output.Markdown, text), "the comment does not show %q", text)
	}
	for _, text := range j.Header["hides"] {
		j.expect(!strings.Contains(output.Markdown, text), "the comment shows %q", text)
	}
	firstScreen, _, _ := strings.Cut(output.Markdown, "<details")
	for _, text := range j.Header["first"] {
		j.expect(strings.Contains(firstScreen, text), "the first screen does not show %q", text)
	}
	for _, text := range j.Header["bytes"] {
		limit, err := strconv.Atoi(text)
		j.expect(err == nil && len(output.Markdown) <= limit, "the comment has %d bytes, want at most %s", len(output.Markdown), text)
	}
	for _, secret := range j.Header["canary"] {
		j.expect(!Leaks(output.JSON+output.Markdown+output.Text, secret), "leak: %s", secret)
	}
}

func shownLength(reported string) int { return len(strings.ReplaceAll(reported, "***", "")) }

// names reports whether a reported name, in which *** stands for anything, fits the real one.
func names(reported, actual string) bool {
	if !strings.Contains(reported, "***") {
		return reported == actual
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(reported), `\*\*\*`, ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(actual)
}

// Leaks reports whether text holds the secret, one of its ends, or its hex or base64 form, in any case.
func Leaks(text, secret string) bool {
	const end, shortest = 10, 8
	forms := []string{secret, secret[:min(end, len(secret))], secret[max(0, len(secret)-end):], hex.EncodeToString([]byte(secret))}
	for offset := range min(3, len(secret)) {
		encoded := base64.StdEncoding.EncodeToString([]byte(secret[offset:]))
		forms = append(forms, encoded[:len(encoded)-4]) // the last group depends on what follows
	}
	text = strings.ToLower(text)
	return slices.ContainsFunc(forms, func(form string) bool {
		return len(form) >= shortest && strings.Contains(text, strings.ToLower(form))
	})
}
