package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fluxcd/pkg/ssh/knownhosts"
	"golang.org/x/crypto/ssh"
)

// An SSHKey is the content of the Secret of a GitRepository at an ssh:// address.
type SSHKey struct{ Identity, Passphrase, KnownHosts string }

var errUnknownHostKey = &denial{
	"the server's host key is not in the known_hosts of the source's Secret",
	"Check the key's fingerprint with the server's owner, and then put the key in known_hosts.",
}

func (k SSHKey) config(user string) (*ssh.ClientConfig, error) {
	signer, err := ssh.ParsePrivateKey([]byte(k.Identity))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		signer, err = ssh.ParsePrivateKeyWithPassphrase([]byte(k.Identity), []byte(k.Passphrase))
	}
	if err != nil {
		return nil, &denial{"the identity in the source's Secret is not a private key, or the password there does not open it", mendSecret}
	}
	known, algorithms, err := knownhosts.New([]byte(k.KnownHosts))
	if err != nil {
		return nil, &denial{"the known_hosts in the source's Secret cannot be read", mendSecret}
	}
	if slices.Contains(algorithms, ssh.KeyAlgoRSA) {
		algorithms = append([]string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}, algorithms...)
	}
	return &ssh.ClientConfig{
		User: cmp.Or(user, "git"), Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyAlgorithms: algorithms,
		HostKeyCallback: func(host string, address net.Addr, key ssh.PublicKey) error {
			if known(host, address, key) != nil {
				return errUnknownHostKey
			}
			return nil
		},
	}, nil
}

// dialSSH logs in. The connection ends with ctx.
func (s *Session) dialSSH(ctx context.Context, u *url.URL, access Access) (*ssh.Client, error) {
	config, err := access.SSH.config(u.User.Username())
	if err != nil {
		return nil, err
	}
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "22"))
	conn, err := s.guard.Dial(ctx, address, access.Proxy)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	secured, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok && mismatch.What == "host key" {
		return nil, errUnknownHostKey
	}
	switch {
	case err == nil:
		return ssh.NewClient(secured, channels, requests), nil
	case strings.Contains(err.Error(), "unable to authenticate"): // The library has no type for it.
		return nil, &denial{"the server does not accept the source's SSH key", "Add the key to the repository's deploy keys."}
	}
	return nil, cmp.Or(ctx.Err(), err)
}

// An sshRelay passes git's own protocol on to git-upload-pack on the server. The key stays in this process's memory.
type sshRelay struct {
	*relay
	client *ssh.Client
	// request is how git's first line must begin, and command what that runs.
	request, command string
	admitted         bool
}

// relaySSH starts a relay, which ends with ctx.
func (s *Session) relaySSH(ctx context.Context, u *url.URL, access Access) (*relay, error) {
	client, err := s.dialSSH(ctx, u, access)
	if err != nil {
		return nil, err
	}
	listener, err := listen(ctx)
	if err != nil {
		return nil, err
	}
	path := "/" + rand.Text()
	r := &sshRelay{
		relay:   s.newRelay("git://" + listener.Addr().String() + path),
		client:  client,
		request: uploadPack + " " + path + "\x00",
		command: uploadPack + " '" + strings.ReplaceAll(u.Path, "'", `'\''`) + "'",
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(conn)
		}
	}()
	return r.relay, nil
}

func (r *sshRelay) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	request := firstLine(conn)
	if !strings.HasPrefix(request, r.request) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = r.forward(conn, strings.Contains(request, "\x00version=2\x00"))
}

// firstLine reads one line of git's protocol, which begins with its length.
func firstLine(conn net.Conn) string {
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	defer func() { _ = conn.SetReadDeadline(time.Time{}) }()
	head, _ := io.ReadAll(io.LimitReader(conn, 4))
	length, _ := strconv.ParseInt(string(head), 16, 32)
	line, _ := io.ReadAll(io.LimitReader(conn, length-4))
	return string(line)
}

func (r *sshRelay) forward(conn net.Conn, version2 bool) error {
	session, err := r.client.NewSession()
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }()
	if version2 {
		_ = session.Setenv("GIT_PROTOCOL", "version=2") // If the server refuses, git speaks the first version.
	}
	input, inputErr := session.StdinPipe()
	output, outputErr := session.StdoutPipe()
	if err := cmp.Or(inputErr, outputErr, session.Start(r.command)); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(input, conn)
		_ = input.Close()
	}()
	if err := r.copy(conn, output); err != nil {
		return err
	}
	// Only the first command, which lists the refs, tells whether the repository is there for this key.
	if _, failed := errors.AsType[*ssh.ExitError](session.Wait()); failed && !r.admitted {
		return &denial{"the server has no such repository, or does not give it out for the source's SSH key", "Check the address, and the key's access."}
	}
	r.admitted = true
	return nil
}
