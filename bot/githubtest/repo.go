package githubtest

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-github/v66/github"
)

const defaultBranch = "main"

var gitEnv = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}

// A Repo is a repository on which the App is installed. Its default branch is main.
type Repo struct {
	// Name has the form owner/name. URL is its address, for the web and for Git.
	Name, URL string

	server   *Server
	id       int64
	dir      string
	branches map[string]string
	roles    map[string]string
	pulls    []*Pull
	comments []*Comment
	runs     []*CheckRun
	activity []activity

	public, renamed, archived, free bool
	// The checks that a ruleset, and the older branch protection, require on main.
	ruleset, protection []string
}

// CreateRepo makes an empty repository.
func (s *Server) CreateRepo(name string) (*Repo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &Repo{
		Name: name, URL: s.URL + "/" + name,
		server: s, id: s.newID(), dir: filepath.Join(s.dir, name),
		branches: map[string]string{}, roles: map[string]string{},
	}
	s.repos[strings.ToLower(name)] = r
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return nil, err
	}
	_, err := r.git("", "init", "--quiet", "--bare", "--template=", "--initial-branch", defaultBranch, r.dir)
	return r, err
}

// Grant gives a login the permission admin or write. Everyone else may read.
func (r *Repo) Grant(login, permission string) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.roles[login] = permission
}

// Push commits the files to a branch and returns the commit's id. An empty text
// deletes a file or folder. A new branch starts from main.
func (r *Repo) Push(branch string, files map[string]string) (string, error) {
	return r.PushAs("dev", branch, files)
}

// PushAs is [Repo.Push] by someone. The commit's committer is dev all the same.
func (r *Repo) PushAs(login, branch string, files map[string]string) (string, error) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	var stream strings.Builder
	fmt.Fprintf(&stream, "commit refs/heads/%s\nmark :1\ncommitter dev <dev@example.com> %d +0000\ndata <<.\nChange %d\n.\n",
		branch, r.server.now().Unix(), r.server.newID())
	if parent := cmp.Or(r.branches[branch], r.branches[defaultBranch]); parent != "" {
		fmt.Fprintf(&stream, "from %s\n", parent)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if text := files[name]; text == "" {
			fmt.Fprintf(&stream, "D %s\n", name)
		} else {
			fmt.Fprintf(&stream, "M 644 inline %s\ndata %d\n%s\n", name, len(text), text)
		}
	}
	commit, err := r.git(stream.String()+"\nget-mark :1\n", "fast-import", "--quiet")
	if err != nil {
		return "", err
	}
	return commit, r.moved(login, branch, commit)
}

// Import pushes, by force, every branch and tag of the Git repository in dir.
func (r *Repo) Import(dir string) error {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	if _, err := r.git("", "fetch", "--quiet", "--no-auto-gc", dir, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"); err != nil {
		return err
	}
	listing, err := r.git("", "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
	if err != nil {
		return err
	}
	for line := range strings.SplitSeq(listing, "\n") {
		if branch, commit, _ := strings.Cut(line, " "); r.branches[branch] != commit {
			if err := r.moved("dev", branch, commit); err != nil {
				return err
			}
		}
	}
	return nil
}

// moved queues the events of a push.
func (r *Repo) moved(login, branch, commit string) error {
	r.noteActivity(login, branch, commit)
	before := cmp.Or(r.branches[branch], strings.Repeat("0", len(commit)))
	r.branches[branch] = commit
	r.emit("push", "", login, map[string]any{"ref": "refs/heads/" + branch, "before": before, "after": commit})
	for _, p := range r.pulls {
		if p.branch == branch && !p.closed {
			if err := p.follow("synchronize"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Repo) git(input string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("git", args...)
	cmd.Env = append(slices.Clone(gitEnv), "GIT_DIR="+r.dir)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

func (r *Repo) json() *github.Repository {
	return &github.Repository{
		ID: &r.id, FullName: &r.Name, Name: new(path.Base(r.Name)), Owner: user(path.Dir(r.Name)),
		HTMLURL: &r.URL, DefaultBranch: new(defaultBranch), Archived: new(r.archived),
	}
}

func user(login string) *github.User {
	if strings.HasSuffix(login, "[bot]") {
		return &github.User{Login: &login, Type: new("Bot")}
	}
	return &github.User{Login: &login, Type: new("User")}
}

func (s *Server) getPermission(c call) (int, any) {
	login := c.PathValue("username")
	return http.StatusOK, github.RepositoryPermissionLevel{Permission: new(cmp.Or(c.repo.roles[login], "read")), User: user(login)}
}

// Dir returns the folder of the bare repository.
func (r *Repo) Dir() string { return r.dir }
