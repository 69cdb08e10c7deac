package redact

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// A Ledger collects what is secret in one plan, and what is not. It is safe for concurrent use.
type Ledger struct {
	secrets mask.Scrubber

	mu sync.Mutex
	// names holds how the names of known origin are shown, by [nameKey].
	names map[flux.ID]string
	// distrusted holds the names that may be made of a secret which the ledger does not know.
	distrusted map[flux.ID]bool
	// declared holds the objects of builds, and read the tainted objects that builds were made from.
	declared, read []mask.Object
	// served holds the kinds, groups and versions that a cluster serves.
	served map[string]bool
	public []func() mask.Words
	paths  map[string]bool
	// plain holds the live owners that no secret can reach.
	plain map[flux.ID]bool
}

// NewLedger returns an empty ledger.
func NewLedger() *Ledger {
	return &Ledger{names: map[flux.ID]string{}, distrusted: map[flux.ID]bool{}, served: map[string]bool{}, paths: map[string]bool{}, plain: map[flux.ID]bool{}}
}

// nameKey leaves the namespace out, since a build does not know which kinds have one.
func nameKey(id flux.ID) flux.ID { return flux.NewID(id.GroupKind, "", id.Name) }

func namespaceKey(id flux.ID) flux.ID { return flux.NewID(flux.NamespaceKind, "", id.Namespace) }

// AddSecrets records plaintext, such as the values of a Secret.
func (l *Ledger) AddSecrets(values ...string) { l.secrets.Add(values...) }

// AddSecretsOf records the plaintext and the tainted inputs that another ledger knows.
func (l *Ledger) AddSecretsOf(other *Ledger) {
	l.AddSecrets(other.secrets.All()...)
	other.mu.Lock()
	read := slices.Clone(other.read)
	other.mu.Unlock()
	for _, object := range read {
		l.AddRead(object)
	}
}

// AddDeclared records an object of a build. What its stand-in has too is public, and the rest is secret.
func (l *Ledger) AddDeclared(object mask.Object) {
	id := flux.IDOf(object.Real)
	namespace, name := id.Namespace, id.Name
	if object.Tainted() || object.Again != nil {
		namespace, name = object.Names()
	}
	if id.GroupKind == flux.SecretKind {
		for _, value := range flux.Data(object.Real) {
			l.AddSecrets(value)
		}
		l.AddSecrets(mask.Strings(object.Real.Object["stringData"])...)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.declared = append(l.declared, object)
	l.show(nameKey(id), name)
	l.show(namespaceKey(id), namespace)
}

// show has a name shown in a way. Of two ways, the one that shows less stays.
func (l *Ledger) show(key flux.ID, shown string) {
	known, ok := l.names[key]
	if !ok || known == key.Name || shown != key.Name && cmp.Or(len(shown)-len(known), strings.Compare(shown, known)) < 0 {
		l.names[key] = shown
	}
}

// AddRead records an object that a build or a fetch is made from. Errors may quote its secret parts.
func (l *Ledger) AddRead(object mask.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if object.Tainted() && !slices.Contains(l.read, object) {
		l.read = append(l.read, object)
	}
}

// AddPublic records words that are no secret, such as those of a build's files. They are read only if they are needed.
func (l *Ledger) AddPublic(words func() mask.Words) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.public = append(l.public, words)
}

// AddServed records the kinds that a cluster serves.
func (l *Ledger) AddServed(kinds []schema.GroupVersionKind) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, kind := range kinds {
		l.served[kind.Group], l.served[kind.Version], l.served[kind.Kind] = true, true, true
	}
}

// AddPlain records that no secret can flow into what a live owner applies. Any other may have written one into any field.
func (l *Ledger) AddPlain(owner flux.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.plain[owner] = true
}

// AddNamedSecrets records the values of a Secret that an object names, of which another program's words on that object may quote even short ones.
func (l *Ledger) AddNamedSecrets(values ...string) { l.secrets.AddAtLeast(shortestValue, values...) }

// AddInput records that the plan rests on a path of the repository. A folder ends in a slash.
func (l *Ledger) AddInput(path string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if path != "" {
		l.paths[path] = true
	}
}

// Inputs returns the paths that the plan rests on, in no order.
func (l *Ledger) Inputs() []Text {
	l.mu.Lock()
	defer l.mu.Unlock()
	var inputs []Text
	for path := range l.paths {
		inputs = append(inputs, Input(path))
	}
	return inputs
}

// Trust records that no secret can have gone into a live object's name or namespace.
func (l *Ledger) Trust(id flux.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.show(nameKey(id), id.Name)
	l.show(namespaceKey(id), id.Namespace)
}

// Distrust records that a live object's name may be made of a secret that the
// ledger does not know. Only its public words are shown.
func (l *Ledger) Distrust(id flux.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.distrusted[nameKey(id)] = true
}

// MaskLike has a live object's name masked as that of a declared object is, if
// it fits that pattern, and reports whether it does. It may be made of an earlier secret.
func (l *Ledger) MaskLike(id flux.ID, declared mask.Object) bool {
	if declared.Real.GetKind() != id.Kind || !declared.Tainted() && declared.Again == nil {
		return false
	}
	_, pattern := declared.Names()
	if !mask.Matches(pattern, id.Name) {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.show(nameKey(id), pattern)
	return true
}
