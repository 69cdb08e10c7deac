package review

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/checks"
)

// A finding is one thing that the check of a revision has asked a person to look at.
type finding struct {
	Rule string
	// Shown is when the check first showed it, by GitHub's clock.
	Shown time.Time
	// By is who accepted it, if anyone has.
	By string `json:",omitzero"`
}

// A clearance lets a revision's new uses of secrets be planned with the real values.
type clearance struct {
	By string
	// Pushed says that By is an admin who pushed, as all who pushed are. Otherwise By accepted.
	Pushed bool `json:",omitzero"`
}

// acceptedBy returns who accepted each finding, by its key.
func (r revision) acceptedBy() map[string]string {
	by := map[string]string{}
	for key, f := range r.Findings {
		if f.By != "" {
			by[key] = f.By
		}
	}
	return by
}

// waitingSince returns when the oldest finding that nobody has accepted was shown, if there is one.
func (r revision) waitingSince() (since time.Time, waiting bool) {
	for _, f := range r.Findings {
		if f.By == "" && (!waiting || f.Shown.Before(since)) {
			since, waiting = f.Shown, true
		}
	}
	return since, waiting
}

// waitsOf returns what people may accept in a report. A new use of a secret is among
// that even where the operator has it hold up no check, since the real plan depends on it.
func waitsOf(report *checks.Report) []checks.Wait {
	waits := report.Waits()
	if usesSecret(report) && !slices.ContainsFunc(waits, func(w checks.Wait) bool { return w.Rule == checks.SecretUse }) {
		waits = append(waits, checks.Wait{Key: checks.SecretUse, Rule: checks.SecretUse})
	}
	return waits
}

func usesSecret(report *checks.Report) bool {
	return slices.ContainsFunc(report.Findings(), func(f checks.Finding) bool { return f.Rule == checks.SecretUse })
}

// noteShown records what the check shows from now on. What was accepted stays so, in case it comes back.
func (s *subject) noteShown(waits []checks.Wait, at time.Time) {
	findings := map[string]finding{}
	maps.Copy(findings, s.Findings)
	maps.DeleteFunc(findings, func(_ string, f finding) bool { return f.By == "" })
	for _, w := range waits {
		findings[w.Key] = cmp.Or(s.Findings[w.Key], finding{Rule: w.Rule, Shown: at})
	}
	s.Findings = findings
}

// A person is someone on GitHub, with their permission in the repository.
type person struct{ login, permission string }

func (j *job) person(ctx context.Context, login string) (person, error) {
	permission, err := j.github.Permission(ctx, login)
	return person{login, permission}, err
}

func (p person) isAdmin() bool  { return p.permission == "admin" }
func (p person) mayWrite() bool { return p.isAdmin() || p.permission == "write" }

func (p person) isAmong(logins ...string) bool {
	return slices.ContainsFunc(logins, func(login string) bool { return strings.EqualFold(login, p.login) })
}

// accept takes the word of someone with write access for the findings that were shown before they gave it.
// It reports whether there were any, and says why it left out others.
func (s *subject) accept(ctx context.Context, who person, at time.Time) (taken bool, refusal string, err error) {
	var keys, secretKeys []string
	for key, f := range s.Findings {
		switch {
		case f.By != "":
		case !f.Shown.Before(at):
			refusal = "The check has a finding that is newer than your comment. Read it, and comment `/preflux accept` again."
		case f.Rule == checks.SecretUse:
			secretKeys = append(secretKeys, key)
		default:
			keys = append(keys, key)
		}
	}
	if len(secretKeys) > 0 {
		objection, err := s.notSecondPerson(ctx, who)
		if err != nil {
			return false, "", err
		}
		if refusal = cmp.Or(objection, refusal); objection == "" {
			keys, s.Secrets = append(keys, secretKeys...), clearance{By: who.login}
		}
	}
	if len(keys) == 0 {
		return false, cmp.Or(refusal, s.nothingToAccept()), nil
	}
	var rules []string
	for _, key := range keys {
		f := s.Findings[key]
		f.By = who.login
		s.Findings[key], rules = f, append(rules, f.Rule)
	}
	slices.Sort(rules)
	s.log.InfoContext(ctx, "findings were accepted", "head", s.Head, "author", who.login, "rules", slices.Compact(rules))
	return true, refusal, nil
}

func (s *subject) nothingToAccept() string {
	switch {
	case s.mode() == waiting:
		return "This commit comes from a fork, and has not been planned. Read it, and comment `/recheck`."
	case !s.Run.Done:
		return "The check of this commit has not finished. If it then waits, comment `/preflux accept` again."
	case s.Run.Verdict == checks.Failure:
		return "An error cannot be accepted. Mend it, or ask an admin for `/preflux override REASON`."
	}
	return "The check of this commit has nothing that waits to be accepted."
}

// notSecondPerson says why someone may not accept a new use of a secret, or nothing if they may.
func (s *subject) notSecondPerson(ctx context.Context, who person) (string, error) {
	if who.isAdmin() {
		return "", nil
	}
	const other = ", so its new use of a secret needs someone else with write access, or an admin."
	switch authors, err := s.github.Authors(ctx, s.Number, s.Head); {
	case err != nil:
		return "", err
	case who.isAmong(authors.Opener):
		return "You opened this pull request" + other, nil
	case who.isAmong(authors.Pushers...):
		return "You pushed to this pull request" + other, nil
	case authors.Pushers == nil:
		return "GitHub does not tell preflux who pushed this commit, so only an admin can accept its new use of a secret.", nil
	}
	return "", nil
}

// adminsClearance returns the clearance of a pull request that only admins pushed to, and otherwise none.
// It asks GitHub only until the revision has waited for one, so that later plans cost no request.
func (j *job) adminsClearance(ctx context.Context, r revision) (clearance, error) {
	for _, f := range r.Findings {
		if f.Rule == checks.SecretUse {
			return clearance{}, nil
		}
	}
	authors, err := j.github.Authors(ctx, r.Number, r.Head)
	if err != nil || len(authors.Pushers) == 0 || slices.Contains(authors.Pushers, "") {
		return clearance{}, err
	}
	for _, login := range authors.Pushers {
		if who, err := j.person(ctx, login); err != nil || !who.isAdmin() {
			return clearance{}, err
		}
	}
	return clearance{By: authors.Pushers[0], Pushed: true}, nil
}

// readReviews takes approving reviews of the head as it takes /preflux accept. Each is weighed once.
func (s *subject) readReviews(ctx context.Context) error {
	since, waiting := s.waitingSince()
	if !s.Open || !waiting {
		return s.settleIfOpen(ctx)
	}
	approvals, err := s.github.Approvals(ctx, s.Number)
	if err != nil {
		return err
	}
	approvals = slices.DeleteFunc(approvals, func(a ghapp.Approval) bool {
		return a.Commit != s.Head || !since.Before(a.Submitted) || slices.Contains(s.Reviews, a.ID)
	})
	if len(approvals) == 0 {
		return s.settle(ctx)
	}
	var news bool
	for _, approval := range approvals {
		who, err := s.person(ctx, approval.Author)
		if err != nil {
			return err
		}
		taken, why := false, "They have no write access."
		if who.mayWrite() {
			if taken, why, err = s.accept(ctx, who, approval.Submitted); err != nil {
				return err
			}
		}
		if !taken {
			s.log.InfoContext(ctx, "an approving review ends no wait", "head", s.Head, "author", who.login, "why", why)
		}
		news, s.Reviews = news || taken, append(s.Reviews, approval.ID)
	}
	if news {
		return s.begin(ctx, forPeople)
	}
	return s.save(ctx)
}
