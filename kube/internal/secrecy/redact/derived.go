package redact

import (
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// Shorter text is not looked for, since it would match by chance, and the gap would give it away.
const (
	// shortestReference is for a whole value in the spec of a Flux object.
	shortestReference = 3
	// shortestValue is for any other value, and for a word that is found within another.
	shortestValue = 6
	// shortestCut is for a word that is found within a secret.
	shortestCut = 8
	// shortestUnusual is for a word without a digit.
	shortestUnusual = 12
)

// derivedText finds text that is made of a secret again, after a lower layer
// has joined, split, escaped or re-cased it. Words are in lower case.
type derivedText struct {
	whole mask.Scrubber
	exact map[string]bool
	// words are hidden wherever they stand, and so is what is cut from the long ones.
	words map[string]bool
	long  []string
}

func newDerivedText() *derivedText {
	return &derivedText{exact: map[string]bool{}, words: map[string]bool{}}
}

func (d *derivedText) addWord(word string) {
	if !d.words[word] && len(word) >= shortestValue {
		d.long = append(d.long, word)
	}
	d.words[word] = true
}

func wordsIn(text string) mask.Words {
	words := mask.Words{}
	words.Add(strings.ToLower(text))
	return words
}

func (d *derivedText) hideWords(text string, isPublic func(word string) bool) string {
	if len(d.words) == 0 {
		return text
	}
	return mask.Replace(text, func(word string) bool {
		word = strings.ToLower(word)
		return (d.words[word] || slices.ContainsFunc(d.long, func(secret string) bool {
			return strings.Contains(word, secret) && !isPublic(secret) || len(word) >= shortestCut && strings.Contains(secret, word)
		})) && !isPublic(word)
	})
}

// rendered lists the fields of Flux's specs that only a render reads. Its errors are held against the stand-in render's.
var rendered = []string{"values", "patches", "postRenderers", "images", "commonMetadata", "inputs", "resources", "resourcesTemplate", "steps", "defaultValues", "kustomize"}

// isReference reports whether lower layers may quote a field: it names an object or a kind, or tells Flux where to look.
func isReference(id flux.ID, path diff.Path) bool {
	switch {
	case path.Under("apiVersion"), path.Under("kind"), path.Under("metadata", "name"), path.Under("metadata", "namespace"):
		return true
	case id.GroupKind == flux.CRDKind:
		return path.Under("spec", "group") || path.Under("spec", "names") || path.Under("spec", "versions") && len(path) == 4
	case path.Under("spec", "postBuild", "substitute"):
		return id.IsFlux() && len(path) == 3 // A variable's name, and not its value.
	default:
		return id.IsFlux() && path.Under("spec") && len(path) > 1 && !slices.Contains(rendered, path[1].Key)
	}
}

// derivedReferences returns what secrets have made of names, kinds and the specs of Flux's objects.
func (l *Ledger) derivedReferences(isPublic func(word string) bool) *derivedText {
	d := newDerivedText()
	for i, object := range slices.Concat(l.read, l.declared) {
		if !object.Tainted() {
			continue
		}
		id, wasRead := flux.IDOf(object.Real), i < len(l.read)
		for _, part := range object.Parts() {
			isType := part.Path.Under("apiVersion") || part.Path.Under("kind")
			if !isReference(id, part.Path) || isType && l.serves(object.Real.GroupVersionKind()) {
				continue
			}
			secret := part.Secret()
			words := wordsIn(secret)
			for word := range words {
				if len(words) == 1 || len(word) > shortestReference { // The "is" of example.is is hidden with the rest.
					d.addWord(word)
				}
				if len(words) > 1 && !isPublic(word) {
					d.whole.AddAtLeast(shortestReference, secret)
				}
			}
			if wasRead && part.Path.Under("spec") && part.Text != "true" && part.Text != "false" {
				d.whole.AddAtLeast(shortestReference, part.Text, strings.TrimPrefix(part.Text, "./"))
			}
		}
	}
	return d
}

// derivedValues returns the secrets, and all that they have made of any object's fields.
func (l *Ledger) derivedValues() *derivedText {
	d := newDerivedText()
	addWords := func(secret string) {
		for word := range wordsIn(secret) { // An address or a whole file is full of everyday words.
			if len(word) >= shortestUnusual || len(word) >= shortestValue && strings.ContainsFunc(word, unicode.IsDigit) {
				d.addWord(word)
			}
		}
	}
	for _, secret := range l.secrets.All() {
		addWords(secret)
	}
	for _, object := range slices.Concat(l.read, l.declared) {
		for _, part := range object.Parts() {
			d.exact[part.Text] = true
			d.whole.AddAtLeast(shortestValue, part.Text)
			addWords(part.Secret())
		}
	}
	return d
}

func (l *Ledger) serves(kind schema.GroupVersionKind) bool {
	return (kind.Group == "" || l.served[kind.Group]) && l.served[kind.Version] && l.served[kind.Kind]
}

// declaredTypes returns how the kinds, groups and versions of the builds' objects are shown.
func (l *Ledger) declaredTypes() map[string]string {
	types := map[string]string{}
	for _, object := range l.declared {
		kind, standIn := object.Real.GroupVersionKind(), object.StandIn.GroupVersionKind()
		for name, other := range map[string]string{kind.Group: standIn.Group, kind.Version: standIn.Version, kind.Kind: standIn.Kind} {
			if _, known := types[name]; !known || name != other {
				types[name] = mask.Name(name, other)
			}
		}
	}
	return types
}

// publicWords returns, in lower case, the words that no secret made: those of Git's files and of the stand-in renders.
func (l *Ledger) publicWords() mask.Words {
	words := mask.Words{}
	for _, known := range l.public {
		for word := range known() {
			words[strings.ToLower(word)] = true
		}
	}
	texts, ownerLabels := map[string]bool{}, flux.OwnerLabelKeys()
	for _, shown := range l.names {
		texts[shown] = true
	}
	for _, object := range l.declared {
		if object.Real.GetKind() == flux.SecretKind.Kind || object.Again != nil {
			continue // Even an untainted Secret's values are secret, and so is a password that a chart makes up.
		}
		diff.Walk(object.StandIn.Object, func(path diff.Path, leaf any) {
			// A stand-in has its owner's real labels.
			if text, _ := leaf.(string); len(path) == 0 || !slices.Contains(ownerLabels, path[len(path)-1].Key) {
				texts[text] = true
			}
			for _, step := range path {
				texts[step.Key] = true
			}
		})
	}
	for text := range texts {
		words.Add(strings.ToLower(text))
	}
	return words
}
