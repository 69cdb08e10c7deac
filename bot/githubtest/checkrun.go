package githubtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/google/go-github/v66/github"
)

// A CheckRun is one of the App's. Its Conclusion is empty until it is completed.
type CheckRun struct {
	ID                      int64
	Name, Head, ExternalID  string
	Status, Conclusion      string
	Title, Summary, Details string
	Annotations             []*github.CheckRunAnnotation

	started, completed time.Time
}

// Runs returns the check runs of a commit, or with "" of every commit, oldest first.
func (r *Repo) Runs(commit string) []CheckRun {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	var runs []CheckRun
	for _, run := range r.runs {
		if commit == "" || run.Head == commit {
			runs = append(runs, *run)
		}
	}
	return runs
}

// Await waits until a commit's newest check run is completed and has an id above after.
func (r *Repo) Await(ctx context.Context, commit string, after int64) (CheckRun, error) {
	var newest CheckRun
	err := r.server.Until(ctx, func() bool {
		if runs := r.Runs(commit); len(runs) > 0 {
			newest = runs[len(runs)-1]
		}
		return newest.ID > after && newest.Conclusion != ""
	})
	if err != nil {
		return newest, fmt.Errorf("waiting for a finished check on %.7s, whose newest run is %+v: %w", commit, newest, err)
	}
	return newest, nil
}

// Rerun presses a check run's re-run button.
func (r *Repo) Rerun(run CheckRun) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.emit("check_run", "rerequested", "dev", map[string]any{"check_run": run.json()})
}

// RerunAll presses the button that re-runs all checks of a commit.
func (r *Repo) RerunAll(commit string) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.emit("check_suite", "rerequested", "dev", map[string]any{"check_suite": github.CheckSuite{HeadSHA: &commit}})
}

func (run CheckRun) json() *github.CheckRun {
	out := &github.CheckRun{
		ID: &run.ID, Name: &run.Name, HeadSHA: &run.Head, ExternalID: &run.ExternalID, Status: &run.Status,
		StartedAt: &github.Timestamp{Time: run.started}, App: &github.App{ID: new(int64(AppID))},
		Output: &github.CheckRunOutput{Title: &run.Title, Summary: &run.Summary},
	}
	if run.Conclusion != "" {
		out.Conclusion, out.CompletedAt = &run.Conclusion, &github.Timestamp{Time: run.completed}
	}
	return out
}

// apply takes over a request's fields. A completed run stays so, and annotations are appended.
func (run *CheckRun) apply(sent *github.CheckRun, now time.Time) {
	run.Name = cmp.Or(sent.GetName(), run.Name)
	run.ExternalID = cmp.Or(sent.GetExternalID(), run.ExternalID)
	run.Details = cmp.Or(sent.GetDetailsURL(), run.Details)
	run.Conclusion = cmp.Or(sent.GetConclusion(), run.Conclusion)
	run.Status = cmp.Or(sent.GetStatus(), run.Status, "queued")
	if run.Conclusion != "" {
		run.Status, run.completed = "completed", cmp.Or(run.completed, now)
	}
	if out := sent.Output; out != nil {
		run.Title, run.Summary = out.GetTitle(), out.GetSummary()
		run.Annotations = append(run.Annotations, out.Annotations...)
	}
}

// checkRun decodes the request's body, and holds it to GitHub's limits.
func (c call) checkRun() (*github.CheckRun, error) {
	var sent github.CheckRun
	if err := c.decode(&sent); err != nil {
		return nil, err
	}
	out := sent.Output
	switch {
	case sent.GetName() == "" || len(sent.GetName()) > 255 || len(sent.GetExternalID()) > 255:
		return nil, errors.New("name or external_id is out of bounds")
	case sent.GetStatus() == "completed" && sent.Conclusion == nil:
		return nil, errors.New("completed without a conclusion")
	case out == nil:
		return &sent, nil
	case out.GetTitle() == "" || out.Summary == nil || len(out.GetTitle()) > 255:
		return nil, errors.New("output needs a summary, and a title of at most 255 bytes")
	case len(out.GetSummary()) > 65535 || len(out.GetText()) > 65535:
		return nil, errors.New("summary or text is longer than 65535 bytes")
	case len(out.Annotations) > 50:
		return nil, errors.New("more than 50 annotations")
	}
	for _, a := range out.Annotations {
		if a.GetPath() == "" || a.GetStartLine() < 1 || a.GetEndLine() < a.GetStartLine() ||
			!slices.Contains([]string{"notice", "warning", "failure"}, a.GetAnnotationLevel()) ||
			a.GetMessage() == "" || len(a.GetMessage()) > 64<<10 || len(a.GetTitle()) > 255 {
			return nil, fmt.Errorf("invalid annotation %.200s", github.Stringify(a))
		}
	}
	return &sent, nil
}

func (s *Server) createRun(c call) (int, any) {
	sent, err := c.checkRun()
	if err != nil {
		return s.invalid(c.Request, "%v", err)
	}
	run := &CheckRun{ID: s.newID(), Head: sent.GetHeadSHA(), started: s.now()}
	run.apply(sent, s.now())
	c.repo.runs = append(c.repo.runs, run)
	return http.StatusCreated, run.json()
}

func (s *Server) updateRun(c call) (int, any) {
	sent, err := c.checkRun()
	if err != nil {
		return s.invalid(c.Request, "%v", err)
	}
	for _, run := range c.repo.runs {
		if run.ID == c.number("check_run_id") {
			run.apply(sent, s.now())
			return http.StatusOK, run.json()
		}
	}
	return notFound()
}

func (s *Server) listRuns(c call) (int, any) {
	var runs []*github.CheckRun
	listed := map[string]bool{}
	for _, run := range slices.Backward(c.repo.runs) {
		if run.Head != c.PathValue("ref") || run.Name != cmp.Or(c.FormValue("check_name"), run.Name) {
			continue
		}
		if !listed[run.Name] || c.FormValue("filter") == "all" {
			runs = append(runs, run.json())
		}
		listed[run.Name] = true
	}
	return http.StatusOK, github.ListCheckRunsResults{Total: new(len(runs)), CheckRuns: page(c, "page", runs)}
}
