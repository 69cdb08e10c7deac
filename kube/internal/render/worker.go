package render

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/helm"
	"github.com/preflux/preflux/kube/internal/render/kustomize"
	"github.com/preflux/preflux/kube/internal/render/sops"
	"github.com/preflux/preflux/kube/internal/render/templates"
)

// workerArgument looks like a flag, so that a program that forgets Serve refuses it.
const workerArgument = "--preflux-render-worker"

// How a worker ends by itself. Go's runtime exits with 2.
const (
	exitOrphaned    = 3
	exitOutOfMemory = 4
	exitOutOfStack  = 5
)

// maxStack lies well below the size at which the runtime would crash without a word of why.
const maxStack = 128 << 20

// Serve does not return if this process is a worker. A program that uses a
// [Pool] calls it first of all, and so does its TestMain.
func Serve() {
	if len(os.Args) != 2 || os.Args[1] != workerArgument {
		return
	}
	p := parent{newPipe(os.Stdin, os.Stdout)}
	os.Stdout = os.Stderr // Whatever a library prints must stay out of the pipe.
	// A build lends the transport its own way to the parent. Nothing else may fetch.
	http.DefaultTransport = offline{}
	for {
		var o order
		if p.Decode(&o) != nil || p.Encode(question{Result: p.carryOut(o)}) != nil {
			os.Exit(exitOrphaned)
		}
	}
}

type offline struct{}

func (offline) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("a render worker has no network")
}

// A parent is the process that a worker serves.
type parent struct{ pipe }

func (p parent) carryOut(o order) (r *result) {
	defer func() {
		// The controllers recover in the same way. The panic's text may quote a secret.
		if recover() != nil {
			r = &result{Spent: true, Err: fault.Failf("the renderer panics on this input").
				Fix("Look for a field of the wrong type, such as a list where a map belongs.")}
		}
	}()
	var t task
	if err := json.Unmarshal(o.Task, &t); err != nil {
		return &result{Err: fault.Of(err)}
	}
	defer watch(t.Limits.Memory)()

	var out *Output
	var err error
	switch {
	case t.ResourceSet != nil:
		out, err = templates.Render(*t.ResourceSet, t.Limits)
	case t.Helm != nil:
		out, err = helm.Render(*t.Helm, t.Limits, helm.Host{Chart: o.Chart, Serial: t.Serial, Lookup: p.lookup, File: p.file})
	default:
		host := kustomize.Host{Entry: p.entry, File: p.file, Base: p.base}
		if t.Decrypts {
			host.Decrypt = p.decrypt
		}
		out, err = kustomize.Build(*t.Kustomize, t.Limits, host)
	}
	if err != nil {
		return &result{Err: fault.Of(err)}
	}
	return &result{Output: *out}
}

// watch ends the process if it holds more than limit bytes, recurses without end or loses its parent, until stop is called.
func watch(limit int64) (stop func()) {
	debug.SetMemoryLimit(limit / 4 * 3) // Garbage alone must not pass the limit.
	done, parentID := make(chan struct{}), os.Getppid()
	go func() {
		samples := []metrics.Sample{
			{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"},
		}
		ticker := time.NewTicker(20 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			metrics.Read(samples)
			switch total, released, stacks := samples[0].Value.Uint64(), samples[1].Value.Uint64(), samples[2].Value.Uint64(); {
			case total-released > uint64(limit):
				os.Exit(exitOutOfMemory)
			case stacks > maxStack:
				os.Exit(exitOutOfStack)
			case os.Getppid() != parentID:
				os.Exit(exitOrphaned)
			}
		}
	}()
	return func() { close(done) }
}

func (p parent) ask(q question) (answer, error) {
	var a answer
	if p.Encode(q) != nil || p.Decode(&a) != nil {
		os.Exit(exitOrphaned)
	}
	if a.Err != nil {
		return answer{}, a.Err
	}
	return a, nil
}

func (p parent) entry(tree int, path string) (kustomize.Entry, error) {
	a, err := p.ask(question{Entry: &place{tree, path}})
	return a.Entry, err
}

func (p parent) decrypt(data []byte, in, out sops.Format) ([]byte, error) {
	a, err := p.ask(question{Decrypt: &ciphertext{data, in, out}})
	return a.Data, err
}

func (p parent) file(url string) ([]byte, error) {
	a, err := p.ask(question{File: url})
	return a.Data, err
}

func (p parent) base(spec string) (tree int, folder string, err error) {
	a, err := p.ask(question{Base: spec})
	return a.Tree, a.Folder, err
}

func (p parent) lookup(id ObjectID) ([]byte, error) {
	a, err := p.ask(question{Lookup: &id})
	return a.Data, err
}
