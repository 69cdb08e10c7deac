package webhook

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/preflux/preflux/bot/internal/task"
)

var commitID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// A payload holds what preflux reads of any event. go-github's types would refuse
// a whole event for an odd timestamp in a field of no interest, as GitHub's own samples have.
type payload struct {
	Action     string
	Repository struct {
		FullName string `json:"full_name"`
	}
	PullRequest struct {
		Number     int
		Head, Base struct{ SHA, Ref string }
		Stack      struct{ Base struct{ Ref string } }
	} `json:"pull_request"`
	Review  struct{ State string }
	Changes struct{ Base *struct{} }
	Issue   struct {
		Number      int
		PullRequest *struct{} `json:"pull_request"`
	}
	Comment struct {
		ID        int64
		Body      string
		User      struct{ Login, Type string }
		CreatedAt time.Time `json:"created_at"`
	}
	CheckRun   headed `json:"check_run"`
	CheckSuite headed `json:"check_suite"`
	MergeGroup struct {
		headed
		HeadRef string `json:"head_ref"`
		BaseSHA string `json:"base_sha"`
		BaseRef string `json:"base_ref"`
	} `json:"merge_group"`
	Before  string
	Ref     string
	Deleted bool
}

type headed struct {
	HeadSHA string `json:"head_sha"`
}

var readers = map[string]func(*payload) task.Task{
	"pull_request":              pullRequest,
	"pull_request_review":       review,
	"issue_comment":             issueComment,
	"check_run":                 func(p *payload) task.Task { return rerun(p, p.CheckRun) },
	"check_suite":               func(p *payload) task.Task { return rerun(p, p.CheckSuite) },
	"merge_group":               mergeGroup,
	"push":                      push,
	"installation":              installation,
	"installation_repositories": installation,
}

// read returns the task that an event asks for. It has no kind if there is nothing to do.
func read(event string, body []byte) (task.Task, error) {
	reader, ok := readers[event]
	if !ok {
		return task.Task{}, json.Unmarshal(body, &json.RawMessage{})
	}
	var p payload
	if err := json.Unmarshal(body, &p); err != nil {
		return task.Task{}, err
	}
	t := reader(&p)
	if t.Kind == task.Enqueue && (!commitID.MatchString(t.Head) || !commitID.MatchString(t.Base)) {
		return task.Task{}, errors.New("a merge group without commit ids")
	}
	t.Repo = strings.ToLower(p.Repository.FullName)
	return t, nil
}

func pullRequest(p *payload) task.Task {
	pull := p.PullRequest
	switch {
	case p.Action == "opened", p.Action == "synchronize", p.Action == "edited" && p.Changes.Base != nil:
		return task.Task{Kind: task.Follow, Pull: pull.Number, Head: pull.Head.SHA, Base: p.Before, Branch: cmp.Or(pull.Stack.Base.Ref, pull.Base.Ref)}
	case p.Action == "closed", p.Action == "stacked":
		return task.Task{Kind: task.Follow, Pull: pull.Number}
	case p.Action == "reopened", p.Action == "ready_for_review":
		return task.Task{Kind: task.Restart, Pull: pull.Number}
	}
	return task.Task{}
}

func review(p *payload) task.Task {
	if p.Action != "submitted" || !strings.EqualFold(p.Review.State, "approved") {
		return task.Task{}
	}
	return task.Task{Kind: task.Review, Pull: p.PullRequest.Number}
}

func issueComment(p *payload) task.Task {
	comment := p.Comment
	if p.Action != "created" || p.Issue.PullRequest == nil || comment.User.Type != "User" {
		return task.Task{}
	}
	kind, reason := task.ParseCommand(comment.Body)
	return task.Task{
		Kind: kind, Pull: p.Issue.Number,
		Comment: task.Comment{ID: comment.ID, Author: comment.User.Login, Written: comment.CreatedAt, Reason: reason},
	}
}

// rerun goes by the commit, since these events name no pull request for a fork.
func rerun(p *payload, of headed) task.Task {
	if p.Action != "rerequested" {
		return task.Task{}
	}
	return task.Task{Kind: task.Rerun, Head: of.HeadSHA}
}

func mergeGroup(p *payload) task.Task {
	group := p.MergeGroup
	return task.Task{
		Kind: map[string]task.Kind{"checks_requested": task.Enqueue, "destroyed": task.Dequeue}[p.Action],
		Head: group.HeadSHA, Base: group.BaseSHA, Branch: strings.TrimPrefix(group.BaseRef, "refs/heads/"),
		Pull: task.Group(group.HeadRef, group.HeadSHA).Pull,
	}
}

func push(p *payload) task.Task {
	branch, ok := strings.CutPrefix(p.Ref, "refs/heads/")
	if !ok || p.Deleted {
		return task.Task{}
	}
	return task.Task{Kind: task.Rebase, Branch: branch}
}

// installation asks for a sweep, since more repositories may be within reach now.
func installation(p *payload) task.Task {
	switch p.Action {
	case "created", "unsuspend", "new_permissions_accepted", "added":
		return task.Task{Kind: task.Sweep}
	}
	return task.Task{}
}
