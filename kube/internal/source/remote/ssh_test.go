package remote

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/git/gittest"
	"github.com/preflux/preflux/kube/internal/source/guard"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

func keyOf(server *remotetest.SSHServer) Access {
	return Access{SSH: SSHKey{Identity: server.Identity, KnownHosts: server.KnownHosts}}
}

func sshSession(t *testing.T, server *remotetest.SSHServer) *Session {
	return newClient(t, git.Limits{}).Session([]guard.Host{guard.HostOf(server.Host)})
}

func TestCloneOverSSH(t *testing.T) {
	r := gittest.New(t, files{"a": "1"})
	r.Git("tag", "v1.0.0")
	middle := r.Commit(files{"a": "2"})
	r.Commit(files{"a": "3"})
	server, scratch := remotetest.StartSSH(t, r.Dir, ""), t.TempDir()
	t.Setenv("TMPDIR", scratch)
	s := sshSession(t, server)
	for ref, want := range map[git.Ref]string{
		{Kind: git.Branch, Value: "main"}:     "3",
		{Kind: git.SemVer, Value: "1.x"}:      "1",
		{Kind: git.Commit, Value: middle}:     "2",
		{Kind: git.Commit, Value: middle[:8]}: "2",
	} {
		wantClone(t, s, server.URL, ref, keyOf(server), want)
	}
	_, err := s.Clone(t.Context(), server.URL, git.Ref{Kind: git.Tag, Value: "v9"}, keyOf(server))
	treetest.WantError(t, err, fault.Failed, "has no tag v9")

	partOfKey, written := []byte(strings.Split(server.Identity, "\n")[3]), 0
	err = filepath.WalkDir(scratch, func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		data, err := os.ReadFile(name)
		if written++; bytes.Contains(data, partOfKey) {
			t.Errorf("%s holds the key", name)
		}
		return err
	})
	if err != nil || written == 0 {
		t.Errorf("looked at %d files of the clones: %v", written, err)
	}
}

func TestUnknownHostNeverSeesTheKey(t *testing.T) {
	dir := gittest.New(t, files{"a": "1"}).Dir
	server, other := remotetest.StartSSH(t, dir, ""), remotetest.StartSSH(t, dir, "")
	for name, knownHosts := range map[string]string{
		"another host":          other.KnownHosts,
		"another key":           strings.Replace(other.KnownHosts, other.Host[len("127.0.0.1:"):], server.Host[len("127.0.0.1:"):], 1),
		"its key, another host": strings.Replace(server.KnownHosts, "127.0.0.1", "git.example.com", 1),
	} {
		t.Run(name, func(t *testing.T) {
			_, err := sshSession(t, server).Clone(t.Context(), server.URL, git.Ref{}, Access{SSH: SSHKey{Identity: server.Identity, KnownHosts: knownHosts}})
			treetest.WantError(t, err, fault.Failed, "host key is not in the known_hosts")
		})
	}
	if offers := server.Offers.Load(); offers > 0 {
		t.Errorf("the server was shown %d keys", offers)
	}
}

func TestSSHRefusals(t *testing.T) {
	server := remotetest.StartSSH(t, gittest.New(t, files{"a": "1"}).Dir, "s3cret")
	stranger, _ := remotetest.NewIdentity(t, "")
	opened := Access{SSH: SSHKey{server.Identity, "s3cret", server.KnownHosts}}
	wantClone(t, sshSession(t, server), server.URL, git.Ref{}, opened, "1")

	for _, c := range []struct {
		url    string
		access Access
		class  fault.Class
		words  string
	}{
		{server.URL, keyOf(server), fault.Failed, "does not open it"},
		{server.URL, Access{SSH: SSHKey{stranger, "", server.KnownHosts}}, fault.Failed, "does not accept"},
		{server.URL, Access{SSH: SSHKey{stranger, "", server.KnownHosts}, Lacking: "the reason"}, fault.Unverified, "the reason"},
		{server.URL, Access{SSH: SSHKey{stranger, "", "s3cret"}}, fault.Failed, "cannot be read"},
		{server.URL + "-typo", opened, fault.Failed, "no such repository"},
	} {
		_, err := sshSession(t, server).Clone(t.Context(), c.url, git.Ref{}, c.access)
		treetest.WantError(t, err, c.class, c.words)
		if text := fmt.Sprintf("%#v", fault.Of(err)); strings.Contains(text, "s3cret") || strings.Contains(text, "127.0.0.1") {
			t.Errorf("the error quotes the Secret or the address: %s", text)
		}
	}
	_, err := session(t).Clone(t.Context(), server.URL, git.Ref{}, opened)
	treetest.WantError(t, err, fault.Unverified, "loopback")
	_, err = newClient(t, git.Limits{Bytes: 100}).Session([]guard.Host{guard.HostOf(server.Host)}).Clone(t.Context(), server.URL, git.Ref{}, opened)
	treetest.WantError(t, err, fault.Failed, "limit of 100 bytes")
}

func TestSSHThroughAProxy(t *testing.T) {
	server := remotetest.StartSSH(t, gittest.New(t, files{"a": "1"}).Dir, "")
	proxy, access := remotetest.StartProxy(t, server.Host), keyOf(server)
	access.Proxy = proxy.URL("socks5")
	_, err := session(t).Clone(t.Context(), server.URL, git.Ref{}, access)
	treetest.WantError(t, err, fault.Unverified, "loopback")

	wantClone(t, sshSession(t, server), server.URL, git.Ref{}, access, "1")
	if got := proxy.Requests(); len(got) != 1 || got[0].Path != server.Host {
		t.Errorf("the proxy got %v, want one connection to the server", got)
	}
}
