// Preflux tells the reviewers of a Flux repository what a pull request will do
// to their clusters, before it merges. Run "preflux help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"

	_ "github.com/preflux/preflux/cmd/preflux/internal/pacing" // It must act before main does.
	"github.com/preflux/preflux/cmd/preflux/internal/terminal"
	"github.com/preflux/preflux/kube"
)

// An exitCode ends the program without a message: the command has said why.
type exitCode int

const (
	exitFailed    exitCode = 1 // an error finding fails the check
	exitUnchecked exitCode = 2 // preflux could not do what was asked
	exitWaiting   exitCode = 3 // a finding needs a person
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// ownShare is the part of its container's memory that this process aims at. The rest is for the workers and Git.
const ownShare = 0.4

func main() {
	kube.ServeWorker()

	// Outside a container with a memory limit, there is none to follow.
	_, _ = memlimit.Set(memlimit.WithRatio(ownShare))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal winds the command down, and a second one ends it.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	root.PrintErrln("preflux:", terminal.Inert(err.Error()))
	return int(exitUnchecked)
}
