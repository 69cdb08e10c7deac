package githubtest

import (
	"compress/gzip"
	"io"
	"net/http"
	"os/exec"
	"slices"
)

// serveGit speaks Git's smart HTTP protocol, for fetching alone.
func (s *Server) serveGit(w http.ResponseWriter, r *http.Request) {
	user, token, _ := r.BasicAuth()
	s.mu.Lock()
	repo := s.repoOf(r)
	status, message := s.authorizeToken(token, repo, "contents:read")
	if repo != nil && repo.public && token == "" {
		status = http.StatusOK
	} else if user != "x-access-token" {
		status = http.StatusUnauthorized
	}
	if status == http.StatusOK && repo.renamed {
		status = http.StatusMovedPermanently
	}
	s.mu.Unlock()
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
	}
	if status != http.StatusOK {
		http.Error(w, message, status)
		return
	}

	cmd := exec.CommandContext(r.Context(), "git", "upload-pack", "--stateless-rpc", repo.dir)
	cmd.Env = append(slices.Clone(gitEnv), "GIT_PROTOCOL="+r.Header.Get("Git-Protocol"))
	cmd.Stdin, cmd.Stdout = r.Body, w
	if r.Header.Get("Content-Encoding") == "gzip" {
		var err error
		if cmd.Stdin, err = gzip.NewReader(r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
	}
	w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
	if r.Method == http.MethodGet {
		cmd.Args = append(cmd.Args, "--advertise-refs")
		w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
		_, _ = io.WriteString(w, "001e# service=git-upload-pack\n0000")
	}
	_ = cmd.Run() // The client notices an answer that is cut short.
}
