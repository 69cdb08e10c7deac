package ghapp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/go-github/v66/github"
)

// MaxAnnotations is how many fit in one request. A second could not be repeated safely, since GitHub appends.
const MaxAnnotations = 50

// ErrNoRun says that there is no run to update.
var ErrNoRun = errors.New("GitHub has no such check run")

// A Run is a check run of the App's.
type Run struct {
	Head string
	// Tag is the run's external id, by which it is found again. It must be unique.
	Tag string
	// ID is 0 unless GitHub is known to have exactly one run with the tag.
	ID int64
	// Started is by GitHub's clock. It is zero until the run is created.
	Started time.Time
	// Conclusion and Title are set only by [Repo.Runs].
	Conclusion, Title string `json:"-"`
}

// An Output is what a run shows. Without a conclusion, it is in progress.
type Output struct {
	Conclusion     string
	Title, Summary string
	Annotations    []*github.CheckRunAnnotation
	// Details is the address that the run links to. If it is empty, the link stays as it is.
	Details string
}

func (o Output) details() *string {
	if o.Details == "" {
		return nil
	}
	return &o.Details
}

func (o Output) request() (status, conclusion *string, output *github.CheckRunOutput) {
	output = &github.CheckRunOutput{Title: &o.Title, Summary: &o.Summary, Annotations: o.Annotations}
	if o.Conclusion == "" {
		return new("in_progress"), nil, output
	}
	return new("completed"), &o.Conclusion, output
}

// Runs lists the runs on a commit, oldest first.
func (r *Repo) Runs(ctx context.Context, head string) ([]Run, error) {
	listed, err := list(ctx, func(page github.ListOptions) ([]*github.CheckRun, *github.Response, error) {
		result, resp, err := r.api.Checks.ListCheckRunsForRef(ctx, r.owner, r.name, head, &github.ListCheckRunsOptions{
			CheckName: &r.app.options.CheckName, AppID: &r.app.options.ID, Filter: new("all"), ListOptions: page,
		})
		if err != nil {
			return nil, resp, err
		}
		return result.CheckRuns, resp, nil
	})
	runs := make([]Run, len(listed))
	for i, run := range listed {
		runs[i] = Run{head, run.GetExternalID(), run.GetID(), run.GetStartedAt().Time, run.GetConclusion(), run.GetOutput().GetTitle()}
	}
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Compare(a.ID, b.ID) })
	return runs, err
}

func (r *Repo) tagged(ctx context.Context, run Run) ([]Run, error) {
	runs, err := r.Runs(ctx, run.Head)
	return slices.DeleteFunc(runs, func(other Run) bool { return other.Tag != run.Tag }), err
}

// CreateRun creates the run with run's head and tag. Again says that an earlier call may have done so.
func (r *Repo) CreateRun(ctx context.Context, run Run, out Output, again bool) (Run, error) {
	options := github.CreateCheckRunOptions{Name: r.app.options.CheckName, HeadSHA: run.Head, ExternalID: &run.Tag, DetailsURL: out.details()}
	options.Status, options.Conclusion, options.Output = out.request()
	err := retry(ctx, func() error {
		if again {
			if found, err := r.tagged(ctx, run); err != nil {
				return err
			} else if len(found) > 0 {
				run.Started = orNow(found[0].Started)
				return nil
			}
		}
		created, _, err := r.api.Checks.CreateCheckRun(ctx, r.owner, r.name, options)
		if err != nil {
			again = true
			return err
		}
		if run.Started = orNow(created.GetStartedAt().Time); !again {
			run.ID = created.GetID()
		}
		return nil
	})
	return run, err
}

// orNow covers for a time of null, which GitHub's schema allows.
func orNow(t time.Time) time.Time {
	if t.IsZero() {
		return time.Now()
	}
	return t
}

// UpdateRun sets what a run shows, and completes it if that has a conclusion. Again says that an
// earlier call may have done so. It returns when the run was completed, by GitHub's clock.
func (r *Repo) UpdateRun(ctx context.Context, run Run, out Output, again bool) (completed time.Time, err error) {
	var missing error
	err = retry(ctx, func() (err error) {
		runs := []Run{run}
		if again || run.ID == 0 {
			if runs, err = r.tagged(ctx, run); err != nil {
				return err
			}
		}
		if len(runs) == 0 {
			missing = ErrNoRun
		}
		again = true
		for _, run := range runs {
			options := github.UpdateCheckRunOptions{Name: r.app.options.CheckName, DetailsURL: out.details()}
			options.Status, options.Conclusion, options.Output = out.request()
			if run.Conclusion != "" {
				options.Output.Annotations = nil
			}
			updated, _, err := r.api.Checks.UpdateCheckRun(ctx, r.owner, r.name, run.ID, options)
			if err != nil {
				return err
			}
			completed = updated.GetCompletedAt().Time
		}
		return nil
	})
	return orNow(completed), cmp.Or(err, missing)
}
