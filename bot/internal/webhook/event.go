package webhook

import (
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/go-github/v66/github"

	"github.com/preflux/preflux/bot/internal/task"
)

var (
	commitID    = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	queueBranch = regexp.MustCompile(`/pr-(\d+)-[0-9a-f]+$`)
)

// readers turn an event's payload into a task, which has no kind if there is nothing to do.
var readers = map[string]func(payload []byte) (task.Task, error){
	"pull_request":              decoding(pullRequest),
	"issue_comment":             decoding(issueComment),
	"check_run":                 decoding(checkRun),
	"check_suite":               decoding(checkSuite),
	"merge_group":               decoding(mergeGroup),
	"push":                      decoding(push),
	"installation":              decoding(installation),
	"installation_repositories": decoding(installation),
}

func decoding[Event any](read func(*Event) task.Task) func([]byte) (task.Task, error) {
	return func(payload []byte) (task.Task, error) {
		var event Event
		if err := json.Unmarshal(payload, &event); err != nil {
			return task.Task{}, err
		}
		t := read(&event)
		if t.Kind == task.Enqueue && (!commitID.MatchString(t.Head) || !commitID.MatchString(t.Base)) {
			return task.Task{}, errors.New("a merge group without commit ids")
		}
		t.Repo = strings.ToLower(t.Repo)
		return t, nil
	}
}

func pullRequest(e *github.PullRequestEvent) task.Task {
	pull := e.GetPullRequest()
	t := task.Task{Repo: e.GetRepo().GetFullName(), Pull: pull.GetNumber()}
	switch action := e.GetAction(); {
	case action == "opened", action == "synchronize", action == "edited" && e.GetChanges().GetBase() != nil:
		t.Kind, t.Head, t.Branch = task.Follow, pull.GetHead().GetSHA(), pull.GetBase().GetRef()
	case action == "closed":
		t.Kind = task.Follow
	case action == "reopened", action == "ready_for_review":
		t.Kind = task.Restart
	}
	return t
}

func issueComment(e *github.IssueCommentEvent) task.Task {
	comment := e.GetComment()
	if e.GetAction() != "created" || e.GetIssue().GetPullRequestLinks() == nil || comment.GetUser().GetType() != "User" {
		return task.Task{}
	}
	kind, reason := parseCommand(comment.GetBody())
	return task.Task{
		Kind: kind, Repo: e.GetRepo().GetFullName(), Pull: e.GetIssue().GetNumber(),
		Comment: task.Comment{
			ID: comment.GetID(), Author: comment.GetUser().GetLogin(), Written: comment.GetCreatedAt().Time, Reason: reason,
		},
	}
}

func checkRun(e *github.CheckRunEvent) task.Task {
	return rerun(e.GetAction(), e.GetRepo(), e.GetCheckRun().GetHeadSHA())
}

func checkSuite(e *github.CheckSuiteEvent) task.Task {
	return rerun(e.GetAction(), e.GetRepo(), e.GetCheckSuite().GetHeadSHA())
}

// rerun goes by the commit, since these events name no pull request for a fork.
func rerun(action string, repo *github.Repository, head string) task.Task {
	if action != "rerequested" {
		return task.Task{}
	}
	return task.Task{Kind: task.Rerun, Repo: repo.GetFullName(), Head: head}
}

func mergeGroup(e *github.MergeGroupEvent) task.Task {
	group := e.GetMergeGroup()
	t := task.Task{
		Kind: map[string]task.Kind{"checks_requested": task.Enqueue, "destroyed": task.Dequeue}[e.GetAction()],
		Repo: e.GetRepo().GetFullName(),
		Head: group.GetHeadSHA(), Base: group.GetBaseSHA(), Branch: strings.TrimPrefix(group.GetBaseRef(), "refs/heads/"),
	}
	if match := queueBranch.FindStringSubmatch(group.GetHeadRef()); match != nil {
		t.Pull, _ = strconv.Atoi(match[1])
	}
	return t
}

func push(e *github.PushEvent) task.Task {
	branch, ok := strings.CutPrefix(e.GetRef(), "refs/heads/")
	if !ok || e.GetDeleted() {
		return task.Task{}
	}
	return task.Task{Kind: task.Rebase, Repo: e.GetRepo().GetFullName(), Branch: branch}
}

// installation asks for a sweep of every repository, since more of them may be within reach now.
func installation(e *github.InstallationEvent) task.Task {
	switch e.GetAction() {
	case "created", "unsuspend", "new_permissions_accepted", "added":
		return task.Task{Kind: task.Sweep}
	}
	return task.Task{}
}
