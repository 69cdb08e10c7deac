// Package secretuse is the one place that decides whether code may have a secret.
//
// Masking hides a value, but not what a template decides on it. So until a second person has
// accepted a change, code that the change brings gets values that do not depend on the secret.
// Every render needs a [Gate], and a gate is closed unless the base is known to make the same use.
package secretuse

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"sync"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A Use is code that is about to get secrets, and whose outcome may tell something of them.
type Use struct {
	// By names the code, as in "the templates of its chart, which this change alters".
	By    redact.Text
	Place result.Place
	// Known reports whether the base makes the same use. Without it, the use is new.
	// It goes by what the change says, and never by a render, which a template can fool.
	Known func(context.Context) (bool, error)
}

// Whole is the use of code that can only pass a value on as it is.
var Whole = Use{Known: func(context.Context) (bool, error) { return true, nil }}

// A Keeper makes the gates for one evaluation of an owner, and remembers what they withheld. It is safe for concurrent use.
type Keeper struct {
	// Accepted opens every gate. It is set for the base, and for a change that needs no second person.
	Accepted bool

	mu     sync.Mutex
	closed []*Gate
}

// Gate decides on a use. It fails only on a temporary error: a use of which that cannot be told is new.
func (k *Keeper) Gate(ctx context.Context, use Use) (*Gate, error) {
	g := &Gate{use: use, open: k.Accepted}
	if !g.open && use.Known != nil {
		known, err := use.Known(ctx)
		if fault.Is(err, fault.Temporary) {
			return nil, err
		}
		g.open = known && err == nil
	}
	if !g.open {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.closed = append(k.closed, g)
	}
	return g, nil
}

// Notes returns a note for each gate that has withheld something.
func (k *Keeper) Notes() (notes []result.Note) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, g := range k.closed {
		if secrets := g.secrets(); len(secrets) > 0 {
			notes = append(notes, result.Note{Kind: fact.SecretUsed, Place: g.use.Place, Subject: g.use.By, Items: secrets, Listing: result.Distinct})
		}
	}
	return notes
}

// A Gate stands between secrets and one [Use]. A nil Gate is closed.
type Gate struct {
	use  Use
	open bool

	mu       sync.Mutex
	withheld []redact.Text
}

// Open reports whether the use may have secrets.
func (g *Gate) Open() bool { return g != nil && g.open }

// Withholds reports whether something else must take the place of these secrets, and then records them.
func (g *Gate) Withholds(secrets ...redact.Text) bool {
	if g.open || len(secrets) == 0 {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.withheld = append(g.withheld, secrets...)
	return true
}

// Withheld reports whether anything has been withheld so far.
func (g *Gate) Withheld() bool { return g != nil && len(g.secrets()) > 0 }

func (g *Gate) secrets() []redact.Text {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.withheld)
}

var errNoStandIn = fault.Unverifiedf("it cannot be rendered with stand-ins, since a secret goes into a field that takes no text")

// Pass takes a job and its stand-in, which may be nil, through a gate, and alters both if that is closed.
// Whatever differs between the two is secret, whichever way it came in. names says what is known of those ways.
func Pass[Job any](g *Gate, job, standIn *Job, names ...redact.Text) error {
	if g.open || reflect.DeepEqual(job, standIn) {
		return nil
	}
	if !g.Withholds(names...) && !g.Withheld() {
		g.Withholds(redact.Const("a value that Git does not explain"))
	}
	if standIn == nil {
		return errNoStandIn
	}
	madeUp, other := mask.Withhold(decoded(job), decoded(standIn))
	if !replace(job, madeUp) || !replace(standIn, other) {
		return errNoStandIn
	}
	return nil
}

func decoded(job any) (fields any) {
	data, _ := json.Marshal(job) // A job is plain data.
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&fields)
	return fields
}

func replace[Job any](job *Job, fields any) bool {
	*job = *new(Job)
	data, err := json.Marshal(fields)
	return err == nil && json.Unmarshal(data, job) == nil
}
