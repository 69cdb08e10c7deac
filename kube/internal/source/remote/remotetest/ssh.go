package remotetest

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// An SSHServer serves one Git repository, as /acme/lib.git, to the user git with one key.
type SSHServer struct {
	// Host, with its port, has to be allowed by the guard.
	URL, Host string
	// Identity is the key that it accepts, and KnownHosts the line for its own.
	Identity, KnownHosts string
	// Offers counts the keys that clients have shown it.
	Offers atomic.Int32

	dir string
}

// NewIdentity returns a new private key in PEM form, locked unless the passphrase is empty.
func NewIdentity(t testing.TB, passphrase string) (string, ssh.Signer) {
	t.Helper()
	_, key, keyErr := ed25519.GenerateKey(nil)
	block, err := ssh.MarshalPrivateKey(key, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	}
	signer, signerErr := ssh.NewSignerFromKey(key)
	if err := errors.Join(keyErr, err, signerErr); err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(block)), signer
}

// StartSSH serves the repository in a folder until the test ends. The passphrase, if any, locks Identity.
func StartSSH(t testing.TB, dir, passphrase string) *SSHServer {
	t.Helper()
	listener := listen(t)
	s := &SSHServer{Host: listener.Addr().String(), dir: dir}
	identity, client := NewIdentity(t, passphrase)
	_, own := NewIdentity(t, "")
	s.URL, s.Identity, s.KnownHosts = "ssh://git@"+s.Host+"/acme/lib.git", identity, knownhosts.Line([]string{s.Host}, own.PublicKey())
	config := &ssh.ServerConfig{PublicKeyCallback: func(conn ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		s.Offers.Add(1)
		if conn.User() != "git" || !bytes.Equal(key.Marshal(), client.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return nil, nil
	}}
	config.AddHostKey(own)
	go accept(listener, func(conn net.Conn) {
		_, channels, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for channel := range channels {
			go s.session(channel)
		}
	})
	return s
}

func (s *SSHServer) session(asked ssh.NewChannel) {
	channel, requests, err := asked.Accept()
	if err != nil {
		return
	}
	defer func() { _ = channel.Close() }()
	env := []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}
	for request := range requests {
		var variable struct{ Name, Value string }
		_ = request.Reply(true, nil)
		switch {
		case request.Type == "env" && ssh.Unmarshal(request.Payload, &variable) == nil && variable.Name == "GIT_PROTOCOL":
			env = append(env, variable.Name+"="+variable.Value)
		case request.Type == "exec":
			var exit struct{ Status uint32 }
			if !strings.HasSuffix(string(request.Payload), "git-upload-pack '/acme/lib.git'") || s.uploadPack(channel, env) != nil {
				exit.Status = 1
			}
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(exit))
			return
		}
	}
}

func (s *SSHServer) uploadPack(channel ssh.Channel, env []string) error {
	cmd := exec.Command("git", "upload-pack", s.dir)
	cmd.Env, cmd.Stdout = env, channel
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(input, channel)
		_ = input.Close()
	}()
	return cmd.Run()
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func accept(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = conn.Close() }()
			serve(conn)
		}()
	}
}
