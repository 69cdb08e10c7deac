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

// Faults lists where the output departs from the recording and from the header's expectations.
func (c *Case) Faults(output Output) []string {
	j := &judge{Case: c}
	if err := json.Unmarshal([]byte(output.JSON), &j.report); err != nil {
		return []string{fmt.Sprintf("the plan is not JSON: %v", err)}
	}
	j.owners()
	if len(c.Truth.Failed) == 0 && c.Header["racy"] == nil {
		j.changes()
	}
	j.pods()
	j.findings()
	j.secretsAndCauses()
	j.text(output)
	return j.faults
}

// report is the part of the JSON contract that a case judges.
type report struct {
	Conclusion string
	Owners     []struct{ ID, Outcome string }
	Findings   []struct {
		Rule, Level, Message, Object string
		Objects                      []string
	}
	Changes []reportedChange
	Secrets []struct {
		Namespace, Name string
		ExitCode        int
	}
}

type reportedChange struct {
	Kind, Namespace, Name, Action, Cause string
	Restarts                             bool
	Fields                               []struct{ Path string }
}

func (c reportedChange) id() string {
	return strings.ReplaceAll(c.Kind+"/"+c.Namespace+"/"+c.Name, "//", "/")
}

type judge struct {
	*Case
	report report
	faults []string
}

func (j *judge) expect(holds bool, format string, args ...any) {
	if !holds {
		j.faults = append(j.faults, fmt.Sprintf(format, args...))
	}
}

func (j *judge) owners() {
	var failed []string
	for _, owner := range j.report.Owners {
		if owner.Outcome == "failed" {
			failed = append(failed, owner.ID)
		}
	}
	slices.Sort(failed)
	failed = slices.Compact(failed)
	named := func(actual string) bool {
		return slices.ContainsFunc(failed, func(id string) bool { return names(id, actual) })
	}
	happened := func(id string) bool {
		return slices.ContainsFunc(j.Truth.Failed, func(actual string) bool { return names(id, actual) })
	}
	j.expect(all(failed, happened) && all(j.Truth.Failed, named), "predicted failures %v, but Flux had %v", failed, j.Truth.Failed)
	j.expect(slices.Contains(j.conclusions(), j.report.Conclusion), "conclusion %s, want %s", j.report.Conclusion, strings.Join(j.conclusions(), " or "))
}

// reviewed holds the findings that wait for a person, among those that a header may name.
var reviewed = []string{"data-loss warning", "missing-reference warning", "unverified warning"}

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

func (j *judge) changes() {
	left := slices.Clone(j.report.Changes)
	// The fuller names come first, so that a masked one does not take the place of another.
	slices.SortStableFunc(left, func(a, b reportedChange) int { return shownLength(b.id()) - shownLength(a.id()) })
	for _, want := range j.Truth.Changes {
		i := slices.IndexFunc(left, func(c reportedChange) bool { return c.Action == want.Action && names(c.id(), want.Object) })
		j.expect(i >= 0, "missing: %s %s", want.Action, want.Object)
		if i >= 0 {
			j.fields(left[i], want)
			left = slices.Delete(left, i, i+1)
		}
	}
	for _, c := range left {
		j.expect(false, "did not happen: %s %s", c.Action, c.id())
	}
}

func (j *judge) fields(got reportedChange, want Change) {
	if want.Fields == nil {
		return
	}
	seen := map[string]bool{}
	for _, field := range got.Fields {
		i := slices.IndexFunc(want.Fields, func(path string) bool { return strings.HasPrefix(field.Path+"/", path+"/") })
		j.expect(i >= 0, "%s: %s did not change", want.Object, field.Path)
		if i >= 0 {
			seen[want.Fields[i]] = true
		}
	}
	for _, path := range want.Fields {
		j.expect(seen[path], "%s: missing field %s", want.Object, path)
	}
}

func (j *judge) pods() {
	stuck, fragile := j.refused("error"), j.refused("warning")
	j.expect(j.Truth.Stuck == nil || slices.Equal(stuck, j.Truth.Stuck), "pod-refused error for %v, but stuck were %v", stuck, j.Truth.Stuck)
	j.expect(j.Truth.Fragile == nil || slices.Equal(fragile, j.Truth.Fragile), "pod-refused warning for %v, but fragile were %v", fragile, j.Truth.Fragile)
	if j.Truth.Restarted == nil || len(j.Truth.Stuck) > 0 {
		return
	}
	var restarts []string
	for _, c := range j.report.Changes {
		if c.Restarts {
			restarts = append(restarts, c.id())
		}
	}
	slices.Sort(restarts)
	j.expect(slices.Equal(restarts, j.Truth.Restarted), "restarts for %v, but Pods were replaced in %v", restarts, j.Truth.Restarted)
}

// refused returns the workloads that have a pod-refused finding of a level, sorted.
func (j *judge) refused(level string) []string {
	var workloads []string
	for _, f := range j.report.Findings {
		if f.Rule != "pod-refused" || f.Level != level {
			continue
		}
		if workloads = append(workloads, f.Objects...); len(f.Objects) == 0 {
			workloads = append(workloads, f.Object)
		}
	}
	slices.Sort(workloads)
	return slices.Compact(workloads)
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

func all(ids []string, holds func(string) bool) bool {
	return !slices.ContainsFunc(ids, func(id string) bool { return !holds(id) })
}

// names reports whether a reported name, in which *** stands for anything, fits the real one.
func names(reported, actual string) bool {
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
