package githubtest

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-github/v66/github"
)

// A Pull is a pull request.
type Pull struct {
	Number int

	repo                        *Repo
	author, branch, base, head  string
	fork, closed, locked, draft bool
	// stack is the base of the stack that it is in, if it is in one.
	stack   string
	reviews []*github.PullRequestReview
	updated time.Time
	// stale is the head that the API and the pull request's ref still show, if they trail its webhook.
	stale  string
	merge  string
	merged time.Time
}

// Open opens a pull request from a branch into main. An author ending in [bot] is a bot.
func (r *Repo) Open(branch, author string) (*Pull, error) { return r.open(branch, author, false) }

// OpenFromFork is [Repo.Open] with the branch passed off as a fork's.
func (r *Repo) OpenFromFork(branch, author string) (*Pull, error) {
	return r.open(branch, author, true)
}

func (r *Repo) open(branch, author string, fork bool) (*Pull, error) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	p := &Pull{Number: len(r.pulls) + 1, repo: r, author: author, branch: branch, base: defaultBranch, fork: fork}
	r.pulls = append(r.pulls, p)
	return p, p.follow("opened")
}

// follow moves the head to the branch's tip.
func (p *Pull) follow(action string) error {
	before, fields := p.head, map[string]any{}
	if p.head = p.repo.branches[p.branch]; action == "synchronize" {
		fields["before"], fields["after"] = before, p.head
	}
	p.emit(action, fields)
	return p.updateRef()
}

func (p *Pull) updateRef() error {
	_, err := p.repo.git("", "update-ref", fmt.Sprintf("refs/pull/%d/head", p.Number), cmp.Or(p.stale, p.head))
	return err
}

// Lag has the API and the pull request's ref keep showing the present head after a push, until catchUp is called.
func (p *Pull) Lag() (catchUp func() error) {
	defer p.lock()()
	p.stale = p.head
	return func() error {
		defer p.lock()()
		p.stale = ""
		return p.updateRef()
	}
}

// HideCommit has Git serve the head by no ref until restore is called, as with a fork whose ref trails its webhook.
func (p *Pull) HideCommit() (restore func() error, err error) {
	defer p.lock()()
	_, err = p.repo.git(fmt.Sprintf("delete refs/heads/%s\ndelete refs/pull/%d/head\n", p.branch, p.Number), "update-ref", "--stdin")
	return func() error {
		defer p.lock()()
		return p.updateRef()
	}, err
}

// Merge merges the pull request by one of GitHub's methods, "merge", "squash" or
// "rebase", as of a time. It returns the base branch's new tip. A rebase keeps one commit.
func (p *Pull) Merge(method string, at time.Time) (commit string, err error) {
	defer p.lock()()
	r := p.repo
	parents := []string{r.branches[p.base]}
	if method == "merge" {
		parents = append(parents, p.head)
	}
	if commit, err = r.merge(parents[0], p.head, parents...); err != nil {
		return "", err
	}
	if _, err := r.git("", "update-ref", "refs/heads/"+p.base, commit); err != nil {
		return "", err
	}
	p.closed, p.merge, p.merged = true, commit, at
	p.emit("closed", map[string]any{})
	return commit, r.moved(p.author, p.base, commit)
}

// Head returns the id of the head commit.
func (p *Pull) Head() string {
	defer p.lock()()
	return p.head
}

// Close closes the pull request without merging it.
func (p *Pull) Close() {
	defer p.lock()()
	p.closed = true
	p.emit("closed", map[string]any{})
}

// Reopen undoes [Pull.Close].
func (p *Pull) Reopen() error {
	defer p.lock()()
	p.closed = false
	return p.follow("reopened")
}

// MarkReady ends the pull request's time as a draft.
func (p *Pull) MarkReady() {
	defer p.lock()()
	p.draft = false
	p.emit("ready_for_review", map[string]any{})
}

// MarkDraft makes the pull request a draft.
func (p *Pull) MarkDraft() {
	defer p.lock()()
	p.draft = true
	p.emit("converted_to_draft", map[string]any{})
}

// Stack makes the pull request part of a stack, which is merged into base as one.
func (p *Pull) Stack(base string) {
	defer p.lock()()
	p.stack = base
	p.emit("stacked", map[string]any{})
}

// Retarget changes the base branch.
func (p *Pull) Retarget(base string) {
	defer p.lock()()
	changes := github.EditChange{Base: &github.EditBase{Ref: &github.EditRef{From: new(p.base)}}}
	p.base = base
	p.emit("edited", map[string]any{"changes": changes})
}

// LockConversation refuses further comments.
func (p *Pull) LockConversation() {
	defer p.lock()()
	p.locked = true
}

// Enqueue makes the pull request the first entry of the merge queue. It returns the
// merge group's head commit, and a function that takes the group out again.
func (p *Pull) Enqueue() (head string, dequeue func(), err error) { return p.EnqueueBehind("") }

// EnqueueBehind is [Pull.Enqueue] behind the group with that head, which becomes the new group's base_sha.
func (p *Pull) EnqueueBehind(ahead string) (head string, dequeue func(), err error) {
	defer p.lock()()
	r, base := p.repo, cmp.Or(ahead, p.repo.branches[p.base])
	if head, err = r.merge(base, p.head, base, p.head); err != nil {
		return "", nil, err
	}
	ref := fmt.Sprintf("refs/heads/gh-readonly-queue/%s/pr-%d-%s", p.base, p.Number, base)
	if _, err := r.git("", "update-ref", ref, head); err != nil {
		return "", nil, err
	}
	group := github.MergeGroup{HeadSHA: &head, HeadRef: &ref, BaseSHA: &base, BaseRef: new("refs/heads/" + p.base)}
	r.emit("merge_group", "checks_requested", p.author, map[string]any{"merge_group": group})
	return head, func() {
		defer p.lock()()
		_, _ = r.git("", "update-ref", "-d", ref, head) // A later group may have taken the name.
		r.emit("merge_group", "destroyed", p.author, map[string]any{"merge_group": group, "reason": "dequeued"})
	}, nil
}

// merge commits the merge of two commits, with the parents given.
func (r *Repo) merge(base, head string, parents ...string) (string, error) {
	tree, err := r.git("", "merge-tree", "--write-tree", base, head)
	if err != nil {
		return "", err
	}
	args := []string{"-c", "user.name=dev", "-c", "user.email=dev@example.com", "commit-tree", tree}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	return r.git(fmt.Sprint("Merge ", r.server.newID()), args...)
}

func (p *Pull) lock() (unlock func()) {
	p.repo.server.mu.Lock()
	return p.repo.server.mu.Unlock
}

func (p *Pull) emit(action string, payload map[string]any) {
	p.updated = p.repo.server.now()
	payload["number"], payload["pull_request"] = p.Number, p.json()
	p.repo.emit("pull_request", action, p.author, payload)
}

func (p *Pull) state() string {
	if p.closed {
		return "closed"
	}
	return "open"
}

// pullJSON has the field that go-github lacks.
type pullJSON struct {
	*github.PullRequest
	Stack *stackJSON `json:"stack,omitempty"`
}

type stackJSON struct {
	Base github.PullRequestBranch `json:"base"`
}

func (p *Pull) json() pullJSON {
	from := p.repo.json()
	if p.fork {
		from = &github.Repository{ID: new(-p.repo.id), FullName: new(p.author + "/" + from.GetName()), Fork: new(true)}
	}
	pull := pullJSON{PullRequest: &github.PullRequest{
		Draft: new(p.draft), UpdatedAt: &github.Timestamp{Time: p.updated},
		Number: &p.Number, State: new(p.state()), Locked: new(p.locked), User: user(p.author),
		Head: &github.PullRequestBranch{Ref: new(p.branch), SHA: new(p.head), Repo: from},
		Base: &github.PullRequestBranch{Ref: new(p.base), SHA: new(p.repo.branches[p.base]), Repo: p.repo.json()},
	}}
	if p.stack != "" {
		pull.Stack = &stackJSON{github.PullRequestBranch{Ref: new(p.stack)}}
	}
	if p.merge != "" {
		pull.Merged, pull.MergeCommitSHA, pull.MergedAt = new(true), new(p.merge), &github.Timestamp{Time: p.merged}
	}
	return pull
}

// shown is the pull request as the API has it.
func (p *Pull) shown() pullJSON {
	pull := p.json()
	pull.Head.SHA = new(cmp.Or(p.stale, p.head))
	return pull
}

func (c call) pull(parameter string) *Pull {
	if n := c.number(parameter); n >= 1 && n <= int64(len(c.repo.pulls)) {
		return c.repo.pulls[n-1]
	}
	return nil
}

func (s *Server) getPull(c call) (int, any) {
	if p := c.pull("pull_number"); p != nil {
		return http.StatusOK, p.shown()
	}
	return notFound()
}

func (s *Server) listPulls(c call) (int, any) {
	var pulls []pullJSON
	for _, p := range c.repo.pulls {
		if state := c.FormValue("state"); state == "all" || state == p.state() || state == "" && !p.closed {
			pulls = append(pulls, p.shown())
		}
	}
	return http.StatusOK, page(c, "page", pulls)
}
