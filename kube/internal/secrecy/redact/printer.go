package redact

import (
	"path"
	"strings"
	"sync"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// A Printer turns Texts into words, with all that a [Ledger] has learnt.
type Printer struct {
	ledger     *Ledger
	liveValues bool

	// Most plans need few of these, so each is worked out when it is first used.
	public     func() mask.Words
	references func() *derivedText
	values     func() *derivedText
	types      func() map[string]string
}

// Seal returns the ledger's printer. The ledger must learn no more.
// liveValues shows the strings that only the cluster holds.
func (l *Ledger) Seal(liveValues bool) *Printer {
	// A secret such as a user name may equal a name that the plan shows anyway, and a gap in its place would give that away.
	for input := range l.paths {
		l.secrets.Remove(strings.Split(input, "/")...)
	}
	for _, shown := range l.names {
		l.secrets.Remove(shown)
	}
	p := &Printer{ledger: l, liveValues: liveValues, public: sync.OnceValue(l.publicWords), types: sync.OnceValue(l.declaredTypes)}
	p.references = sync.OnceValue(func() *derivedText { return l.derivedReferences(p.isPublic) })
	p.values = sync.OnceValue(l.derivedValues)
	return p
}

// Show returns a Text's words.
func (p *Printer) Show(text Text) string {
	if text.IsZero() {
		return ""
	}
	return text.show(p)
}

func (p *Printer) isPublic(word string) bool { return p.public()[strings.ToLower(word)] }

func (p *Printer) name(id flux.ID) string {
	shown, known := p.ledger.names[nameKey(id)]
	switch {
	case known:
		return shown
	case p.ledger.distrusted[nameKey(id)]:
		return p.publicOnly(id.Name)
	case p.publicOnly(id.Name) == id.Name && p.references().whole.Scrub(id.Name) == id.Name:
		return id.Name
	case p.values().exact[id.Name]:
		return mask.Hidden
	default: // A controller may have named it after a value.
		return p.foreign(p.values().whole.Scrub(id.Name))
	}
}

// typeName shows a kind, a group or a version.
func (p *Printer) typeName(name string) string {
	if name == "" || p.ledger.served[name] {
		return p.references().hideWords(name, p.isPublic) // Its CRD may have been made of a secret.
	}
	if shown, declared := p.types()[name]; declared {
		return shown
	}
	return p.foreign(name)
}

func (p *Printer) reference(text string) string {
	references := p.references()
	return references.hideWords(references.whole.Scrub(text), p.isPublic)
}

func (p *Printer) input(name string) string {
	if open, _, hidden := strings.Cut(p.reference(name), mask.Hidden); hidden {
		return path.Dir(open+"x") + "/"
	}
	return name
}

func (p *Printer) publicOnly(text string) string {
	return mask.Replace(text, func(word string) bool { return !p.isPublic(word) })
}

func (p *Printer) foreign(text string) string {
	references := p.references()
	text = p.ledger.secrets.Scrub(references.whole.Scrub(text))
	return p.values().hideWords(references.hideWords(text, p.isPublic), p.isPublic)
}
