// Fidelity holds preflux against the real controllers of Flux and Kubernetes. docs/testing.md says how to use it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/preflux/preflux/kube"
)

func main() {
	kube.ServeWorker()
	commands := map[string]func(context.Context, []string) error{"generate": generate, "record": record, "replay": replay}
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: fidelity generate [flags]\n       fidelity record [flags] FILE...\n       fidelity replay [flags] FILE...")
		os.Exit(2)
	}
	// The API server inherits this, and spends memory to save processor time.
	_ = os.Setenv("GOGC", "400")
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := commands[os.Args[1]](ctx, os.Args[2:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "fidelity:", err)
		os.Exit(1)
	}
}
