package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/preflux/preflux/kube/internal/fault"
)

// maxAge ends a reading process, which would hold on to deleted packs for as long as it lives.
const maxAge = time.Minute

var errMissing = errors.New("no such object")

// An object is git's answer about a name. Its data is only set when asked for.
type object struct {
	id   string
	size int64
	data []byte
}

// An objectReader talks to one long-lived `git cat-file`.
type objectReader struct {
	env []string

	mu      sync.Mutex
	process *catFile
	closed  bool
}

type catFile struct {
	cmd    *exec.Cmd
	in     io.Writer
	out    *bufio.Reader
	expiry *time.Timer
}

// ReadBlobs implements tree.Store.
func (o *objectReader) ReadBlobs(ids ...string) ([][]byte, error) {
	objects, err := o.read(context.Background(), "contents", ids...)
	blobs := make([][]byte, len(objects))
	for i, object := range objects {
		blobs[i] = object.data
	}
	return blobs, err
}

// read asks for the "info" or "contents" of all names in one round trip.
func (o *objectReader) read(ctx context.Context, verb string, names ...string) ([]object, error) {
	if len(names) == 0 {
		return nil, nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for {
		fresh := o.process == nil
		if fresh {
			if err := o.start(); err != nil {
				return nil, fmt.Errorf("reading the Git repository: %w", err)
			}
		}
		objects, err := o.process.exchange(ctx, verb, names)
		if err == nil {
			return objects, nil
		}
		// A new process sees a repository that was repacked or replaced.
		o.stop()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if fresh || fault.Is(err, fault.Failed) {
			return nil, fmt.Errorf("reading the Git repository: %w", err)
		}
	}
}

func (o *objectReader) start() error {
	if o.closed {
		return os.ErrClosed
	}
	cmd := command(context.Background(), "/", o.env, "cat-file", "--batch-command", "--buffer")
	in, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	o.process = &catFile{cmd: cmd, in: in, out: bufio.NewReaderSize(out, 64<<10)}
	o.process.expiry = time.AfterFunc(maxAge, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.stop()
	})
	return nil
}

func (o *objectReader) stop() {
	if p := o.process; p != nil {
		p.expiry.Stop()
		p.kill()
		_ = p.cmd.Wait()
		o.process = nil
	}
}

func (o *objectReader) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.stop()
}

func (p *catFile) kill() { _ = p.cmd.Process.Kill() }

func (p *catFile) exchange(ctx context.Context, verb string, names []string) ([]object, error) {
	defer context.AfterFunc(ctx, p.kill)()
	// git answers nothing before the flush, so neither side waits on a full pipe.
	request := verb + " " + strings.Join(names, "\n"+verb+" ") + "\nflush\n"
	if _, err := io.WriteString(p.in, request); err != nil {
		return nil, err
	}
	objects := make([]object, len(names))
	room := int64(maxOutput)
	for i, name := range names {
		line, err := p.out.ReadString('\n')
		if err != nil {
			return nil, err
		}
		// The line holds the id, type and size, or else the name and a word such as "missing".
		id, _, _ := strings.Cut(line, " ")
		n, err := strconv.ParseInt(strings.TrimSpace(line[strings.LastIndex(line, " ")+1:]), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%w: %s", errMissing, name)
		}
		objects[i] = object{id: id, size: n}
		if verb == "contents" {
			if room -= n; room < 0 {
				return nil, errOutputTooLarge
			}
			data := make([]byte, n+1) // a newline follows
			if _, err := io.ReadFull(p.out, data); err != nil {
				return nil, err
			}
			objects[i].data = data[:n]
		}
	}
	return objects, nil
}
