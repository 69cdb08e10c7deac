package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/preflux/preflux/kube/kubetest"
)

// command returns one that has the lab for its home, and none of the caller's settings.
func (l *lab) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.dir}
	return cmd
}

func (l *lab) planCommand(ctx context.Context) *exec.Cmd {
	return l.command(ctx, l.preflux, "plan", "--kubeconfig", l.kubeconfig,
		"--repo", l.checkout.Dir, "--base", kubetest.BaseBranch, "--head", "HEAD", "--output", "json", "--check-images")
}

// diffCommand lifts the client's rate limit, which would otherwise be most of what is measured.
func (l *lab) diffCommand(ctx context.Context, name, path string, args ...string) *exec.Cmd {
	return l.command(ctx, l.flux, append([]string{
		"diff", "kustomization", name, "--path", filepath.Join(l.checkout.Dir, path), "--kubeconfig", l.kubeconfig,
		"--progress-bar=false", "--timeout=1h", "--kube-api-qps=100000", "--kube-api-burst=100000",
	}, args...)...)
}

func (l *lab) recursiveDiffCommand(ctx context.Context) *exec.Cmd {
	return l.diffCommand(ctx, root, rootPath, "--recursive", "--local-sources", "GitRepository/"+fluxNamespace+"/"+root+"="+l.checkout.Dir)
}

// timed runs a command that must end with the exit code. started, if not nil, is told its process id.
func timed(cmd *exec.Cmd, exitCode int, started func(pid int)) (output []byte, took time.Duration, err error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return nil, 0, err
	}
	if started != nil {
		started(cmd.Process.Pid)
	}
	_ = cmd.Wait() // The exit code is judged below.
	took = time.Since(start)
	if cmd.ProcessState.ExitCode() != exitCode {
		return nil, 0, fmt.Errorf("%s: %s, not %d\n%.2000s\n%.2000s", cmd, cmd.ProcessState, exitCode, &stdout, &stderr)
	}
	return stdout.Bytes(), took, nil
}

// plan times `preflux plan` on what is checked out, and checks that it finds just the edit.
func (l *lab) plan(ctx context.Context, e edit, started func(pid int)) (time.Duration, error) {
	output, took, err := timed(l.planCommand(ctx), 0, started)
	if err != nil {
		return 0, err
	}
	var plan struct {
		Changes []struct {
			Action, Cause string
			Fields        json.RawMessage
		}
	}
	if err := json.Unmarshal(output, &plan); err != nil {
		return 0, fmt.Errorf("reading the plan: %w", err)
	}
	found := 0
	for _, change := range plan.Changes {
		if change.Action == "update" && change.Cause == "pr" && bytes.Contains(change.Fields, []byte(e.version)) {
			found++
		}
	}
	if found != e.updates || len(plan.Changes) != e.updates {
		return 0, fmt.Errorf("preflux found %d of the %d updates, among %d changes:\n%.2000s", found, e.updates, len(plan.Changes), output)
	}
	return took, nil
}

var diffHeading = regexp.MustCompile(`(?m)^► \S+ (created|deleted|drifted)$`)

// diff times `flux diff`, and checks that it finds just the edit.
func diff(cmd *exec.Cmd, e edit) (time.Duration, error) {
	const differences = 1
	output, took, err := timed(cmd, differences, nil)
	if err != nil {
		return 0, err
	}
	changes, found := len(diffHeading.FindAll(output, -1)), bytes.Count(output, []byte(e.version))
	if found != e.updates || changes != e.updates {
		return 0, fmt.Errorf("flux diff found %d of the %d updates, among %d changes:\n%.2000s", found, e.updates, changes, output)
	}
	return took, nil
}
