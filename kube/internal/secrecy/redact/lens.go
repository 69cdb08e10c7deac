package redact

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// A Lens makes Texts of one object's paths and values, whether they come from
// Git, a dry run or the cluster. It shows what the object's renders vouch for.
type Lens struct {
	forms    []mask.Object
	isSecret bool
	masks    func() *mask.Lens
	// producer, if set, applied the live object. distrusting is masks for the case that secrets may reach that owner.
	producer    flux.ID
	distrusting func() mask.Lens
}

// NewLens returns the lens for an object, given its rendered forms, of which there may be none.
func NewLens(id flux.ID, forms ...mask.Object) Lens {
	return Lens{forms: forms, isSecret: id.GroupKind == flux.SecretKind, masks: sync.OnceValue(func() *mask.Lens { return mask.NewLens(forms...) })}
}

// Over returns the lens for an object that the cluster has, unless live is nil. byFlux reports whether Flux wrote a field of it.
func (l Lens) Over(live *unstructured.Unstructured, byFlux func(diff.Path) bool) Lens {
	if live != nil {
		l.producer = flux.OwnerIn(live.GetLabels())
		l.distrusting = sync.OnceValue(func() mask.Lens { return l.masks().Distrust(live.Object, byFlux) })
	}
	return l
}

// Tainted reports whether a secret went into any form of the object.
func (l Lens) Tainted() bool { return l.isSecret || slices.ContainsFunc(l.forms, mask.Object.Tainted) }

// Volatile reports whether the value at a path is made anew by every render.
func (l Lens) Volatile(path diff.Path, value any) bool { return l.masks().Volatile(path, value) }

func (l Lens) text(show func(*Printer, *mask.Lens) string) Text {
	return Text{show: func(p *Printer) string {
		masks := *l.masks()
		if l.producer != (flux.ID{}) && !p.ledger.plain[l.producer] {
			masks = l.distrusting()
		}
		masks.LiveValues, masks.Scrubber = p.liveValues, &p.ledger.secrets
		return show(p, &masks)
	}}
}

// path hides secret keys. A Secret's paths end ahead of its keys.
func (l Lens) path(masks *mask.Lens, path diff.Path) diff.Path {
	if l.isSecret {
		path = path[:min(len(path), 1)]
	}
	return masks.Path(path)
}

func (l Lens) value(masks *mask.Lens, path diff.Path, value any) any {
	if l.isSecret {
		return mask.Hidden
	}
	return masks.Value(path, value)
}

// Path returns a path as people write it: spec.containers[app].image.
func (l Lens) Path(path diff.Path) Text {
	return l.text(func(p *Printer, masks *mask.Lens) string { return p.ledger.secrets.Scrub(l.path(masks, path).Named()) })
}

// NamedPath is [Lens.Path] for a path through a list item that has a name. For any other, it is the zero Text.
func (l Lens) NamedPath(path diff.Path) Text {
	if !slices.ContainsFunc(path, func(step diff.Step) bool { return step.Name != "" }) {
		return Text{}
	}
	return l.text(func(_ *Printer, masks *mask.Lens) string { return l.path(masks, path).Named() })
}

// Paths returns [Lens.Path] for each path.
func (l Lens) Paths(paths []diff.Path) []Text { return Each(paths, l.Path) }

// Member is [Lens.Path] for a key under a path, of which no render can tell, since the controller drops it.
func (l Lens) Member(parent diff.Path, key Text) Text {
	return l.text(func(p *Printer, masks *mask.Lens) string {
		shown := masks.Path(parent)
		if len(shown) == 0 || shown[len(shown)-1].Key != mask.Hidden {
			shown = shown.To(diff.Step{Key: p.Show(key)})
		}
		return p.ledger.secrets.Scrub(shown.Named())
	})
}

// Pointer returns a path as a JSON pointer.
func (l Lens) Pointer(path diff.Path) Text {
	return l.text(func(_ *Printer, masks *mask.Lens) string { return l.path(masks, path).Pointer() })
}

// Value returns the string, number or boolean at a path.
func (l Lens) Value(path diff.Path, value any) Text {
	return l.text(func(_ *Printer, masks *mask.Lens) string { return fmt.Sprint(l.value(masks, path, value)) })
}

// JSON returns the value at a path as JSON. For nil, it is the zero Text, and for [diff.Null] it is null.
func (l Lens) JSON(path diff.Path, value any) Text {
	if value == nil {
		return Text{}
	}
	return l.text(func(_ *Printer, masks *mask.Lens) string {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(l.value(masks, path, diff.Plain(value))) // It came from JSON.
		return string(bytes.TrimSpace(text.Bytes()))
	})
}

// Refusal tells why the server refuses the object. builtIn says that its kind is
// no custom resource, and live is the object in the cluster, or nil.
func (l Lens) Refusal(refusal error, builtIn bool, live *unstructured.Unstructured) Text {
	var liveFields any
	if live != nil {
		liveFields = live.Object
	}
	return l.text(func(p *Printer, masks *mask.Lens) string {
		if l.isSecret {
			return mask.SecretRefusal(refusal)
		}
		return p.foreign(masks.Refusal(refusal, builtIn, liveFields))
	})
}
