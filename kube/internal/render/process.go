package render

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/preflux/preflux/kube/internal/fault"
)

// A process is a worker, as its parent sees it.
type process struct {
	cmd    *exec.Cmd
	pipe   pipe
	output *os.File
	// room is the output, up to the size that the next message may have.
	room   *io.LimitedReader
	exited chan struct{}
}

func startProcess() (_ *process, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("starting a render worker: %w", err)
		}
	}()
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// Standard error is discarded, since a library or a panic may print a secret there.
	cmd := exec.Command(self, workerArgument)
	cmd.Env = []string{"GOGC=400"} // Renders make much garbage and keep little.
	// Unlike StdoutPipe, this pipe stays readable after the worker has exited.
	output, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = theirs.Close() }()
	cmd.Stdout = theirs
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, output.Close())
	}
	room := &io.LimitedReader{R: output}
	w := &process{cmd: cmd, pipe: newPipe(room, input), output: output, room: room, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState tells how it ended.
		close(w.exited)
	}()
	return w, nil
}

func (w *process) alive() bool {
	select {
	case <-w.exited:
		return false
	default:
		return true
	}
}

func (w *process) kill() { _ = w.cmd.Process.Kill() } // It fails only if the worker has ended.

// stop does not wait, since the system takes a while to free so large a program.
func (w *process) stop() {
	w.kill()
	_ = w.output.Close()
}

// converse sends an order and answers questions until the result comes.
// After an error, the worker is of no more use.
func (w *process) converse(ctx context.Context, o order, limits Limits, respond func(question) (answer, error)) (*result, error) {
	spare := context.AfterFunc(ctx, w.kill)
	defer spare()
	left := limits.Time
	for message := any(o); ; {
		var q question
		w.room.N = limits.Message()
		began, timer := time.Now(), time.AfterFunc(left, w.kill)
		err := w.pipe.Encode(message)
		if err == nil {
			err = w.pipe.Decode(&q)
		}
		inTime := timer.Stop()
		left -= time.Since(began)

		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case !inTime:
			return nil, fault.Failf("the render exceeds the time limit of %s", limits.Time).
				Fix("Look for a loop that does not end, or raise the limit in preflux's configuration.")
		case err != nil && w.room.N == 0:
			return nil, fault.Failf("the render's output exceeds the limit of %sB", resource.NewQuantity(limits.Message(), resource.BinarySI)).
				Fix("Split it, or raise limits.buildMemory in preflux's configuration: the output may be a sixteenth of that.")
		case err != nil:
			return nil, w.death(limits)
		case q.Result != nil:
			q.Result.Spent = !spare() || q.Result.Spent
			return q.Result, nil
		}
		a, err := respond(q)
		a.Err = fault.Of(err)
		message = a
	}
}

// death tells why a worker broke off.
func (w *process) death(limits Limits) error {
	w.kill()
	<-w.exited
	switch w.cmd.ProcessState.ExitCode() {
	case exitOutOfMemory:
		return fault.Failf("the render exceeds the memory limit of %sB", resource.NewQuantity(limits.Memory, resource.BinarySI)).
			Fix("Look for something that grows without end, or raise the limit in preflux's configuration.")
	case exitOutOfStack:
		return fault.Failf("the render exceeds the stack limit of %d MiB", maxStack>>20).
			Fix("Look for a template or a value that includes itself.")
	default:
		return fmt.Errorf("a render worker crashed (%s)", w.cmd.ProcessState)
	}
}
