package mirror

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
)

// refusal matches what git says when the server answers 301, 401, 403 or 404.
var refusal = regexp.MustCompile(`Authentication failed|could not read Username|repository '.*' not found|returned error: (301|40[134])`)

// inherited are the variables that git needs to find its programs, a proxy and a private CA.
var inherited = []string{
	"PATH", "GIT_EXEC_PATH", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
	"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy",
}

// git runs a command on the mirror. A token goes through the environment, and so is in no argument, URL or file.
func (m *Mirror) git(ctx context.Context, token, input string, args ...string) (string, error) {
	config := [][2]string{
		{"core.hooksPath", os.DevNull},
		{"core.logAllRefUpdates", "false"},
		{"gc.autoDetach", "false"},
		{"gc.pruneExpire", "1.day.ago"},
		{"gc.cruftPacks", "true"},
		{"http.followRedirects", "false"},
		{"http.lowSpeedLimit", "1"},
		{"http.lowSpeedTime", "60"},
	}
	if token != "" {
		basic := base64.StdEncoding.EncodeToString([]byte("x-access-token:" + token))
		config = append(config, [2]string{"http.extraHeader", "Authorization: Basic " + basic})
	}
	env := []string{
		"GIT_DIR=" + m.Dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_TERMINAL_PROMPT=0", "LC_ALL=C",
		fmt.Sprint("GIT_CONFIG_COUNT=", len(config)),
	}
	for i, entry := range config {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, entry[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, entry[1]))
	}
	if file := os.Getenv("SSL_CERT_FILE"); file != "" {
		env = append(env, "GIT_SSL_CAINFO="+file) // Git then trusts what Go does.
	}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}

	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Env, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = env, strings.NewReader(input), &stderr, 2*time.Second
	// Asked to stop, git removes its lock files.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	out, err := cmd.Output()
	if err != nil {
		if token != "" && refusal.Match(stderr.Bytes()) {
			err = ghapp.ErrGitRefused
		}
		return "", fmt.Errorf("git %s: %w: %.500s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}
