package git

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/tree"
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
	stdout, stderr := cappedBuffer{room: maxOutput}, cappedBuffer{room: 64 << 10}
	cmd := command(ctx, dir, env, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	switch {
	case stdout.room < 0:
		return "", errOutputTooLarge
	case err == nil:
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case len(stderr.data) > 0:
		err = fmt.Errorf("git: %s", strings.TrimPrefix(strings.TrimSpace(string(stderr.data)), "fatal: "))
	default:
		err = fmt.Errorf("git: %w", err)
	}
	return strings.TrimSuffix(string(stdout.data), "\n"), err
}

// maxOutput bounds one answer of git's: a file, a level of folders, or a list of refs.
const maxOutput = tree.MaxFile

var errOutputTooLarge = fault.Failf("a list of the repository's refs or files is past the limit of %d MiB", maxOutput>>20).
	Fix("Remove the refs or files that Flux does not need.")

// A cappedBuffer drops what it has no room for. Its room is then negative.
type cappedBuffer struct {
	data []byte
	room int
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p[:max(0, min(len(p), b.room))]...)
	b.room -= len(p)
	return len(p), nil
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
