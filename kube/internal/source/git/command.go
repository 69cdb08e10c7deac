package git

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// safeFlags keep git from running other programs, and from showing other objects than those named.
var safeFlags = []string{
	"--no-replace-objects",
	"-c", "core.hooksPath=" + os.DevNull,
	"-c", "core.fsmonitor=false",
	"-c", "gc.auto=0",
	"-c", "maintenance.auto=false",
}

// quietEnv keeps git from prompting, and its messages in English.
var quietEnv = []string{"GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0", "LC_ALL=C"}

// userEnv keeps the user's configuration, which says what they would commit,
// but none of the variables that point git at another repository, as in a hook.
func userEnv() []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GIT_") && !strings.HasPrefix(v, "GIT_CONFIG_") && !strings.HasPrefix(v, "GIT_EXEC_PATH=")
	})
	return append(env, quietEnv...)
}

// bareEnv holds no configuration, credential or proxy of the user's.
func bareEnv() []string {
	env := []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "HOME=" + os.DevNull}
	return append(env, quietEnv...)
}

func command(ctx context.Context, dir string, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", slices.Concat(safeFlags, args)...) //nolint:gosec // Callers vet revisions.
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, env, time.Second
	return cmd
}

// run returns git's output without its last newline, even if git fails.
func run(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := command(ctx, dir, env, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case stderr.Len() > 0:
		err = fmt.Errorf("git: %s", strings.TrimPrefix(strings.TrimSpace(stderr.String()), "fatal: "))
	default:
		err = fmt.Errorf("git: %w", err)
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

func checkVersion(ctx context.Context) error {
	out, err := run(ctx, "", bareEnv(), "version")
	if err != nil {
		return fmt.Errorf("preflux needs the git program, 2.38 or later, on its PATH: %w", err)
	}
	var major, minor int
	if _, err := fmt.Sscanf(out, "git version %d.%d", &major, &minor); err != nil || major < 2 || major == 2 && minor < 38 {
		return fmt.Errorf("preflux needs git 2.38 or later to merge, and found %q: upgrade git", out)
	}
	return nil
}
