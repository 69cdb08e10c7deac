package mask

import (
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/preflux/preflux/kube/internal/diff"
)

// A Lens shows the values of one object, wherever they come from, as far as
// its rendered forms vouch for them. It shows what is known to be harmless,
// and hides the rest.
type Lens struct {
	// LiveValues shows strings that only the cluster holds.
	LiveValues bool
	// Scrubber, if set, has a last look at what no render vouches for.
	Scrubber *Scrubber

	open, hidden map[sighting]bool
	templates    map[sighting]string
	// closed and volatile hold shapes, and secretKeys the shapes of maps.
	closed, volatile, secretKeys map[shape]bool
	// secrets holds the hidden values as text, since the server copies some to other fields.
	secrets map[string]bool
	// untraced holds, as text, the live values that a secret may once have made.
	untraced map[string]bool
}

// A shape is a path without its list positions, which differ from one form of an object to the next.
type shape string

func (s shape) to(step diff.Step) shape {
	if step.InList {
		return s + "\x01"
	}
	return s + "\x00" + shape(step.Key)
}

// A sighting is a value, or a key, at a shape.
type sighting struct {
	at    shape
	value any
}

type mapKey string

// NewLens returns the lens for an object, given its rendered forms. Zero ones are skipped.
func NewLens(forms ...Object) *Lens {
	l := &Lens{
		open: map[sighting]bool{}, hidden: map[sighting]bool{}, templates: map[sighting]string{},
		closed: map[shape]bool{}, volatile: map[shape]bool{}, secretKeys: map[shape]bool{}, secrets: map[string]bool{},
	}
	for _, form := range forms {
		if form.Real == nil {
			continue
		}
		l.learn("", form.Real.Object, form.StandIn.Object, l.closed)
		if form.Again != nil {
			l.learn("", form.Real.Object, form.Again.Object, l.volatile)
		}
		if form.Template != nil && form.StandInTemplate != nil {
			l.learnTemplates(form)
		}
	}
	return l
}

// Distrust returns a lens that also hides the values of a live object that
// may be yesterday's secrets: those that a test picks, and that no render explains.
func (l Lens) Distrust(live map[string]any, picks func(diff.Path) bool) Lens {
	l.untraced = map[string]bool{}
	diff.Walk(live, func(path diff.Path, leaf any) {
		if _, isBool := leaf.(bool); !isBool && !l.open[sighting{shapeOf(path), leaf}] && !serverDefaults[fmt.Sprint(leaf)] && picks(path) {
			l.untraced[fmt.Sprint(leaf)] = true
		}
	})
	return l
}

// learn opens what value and other agree on, and puts the rest into differing.
func (l *Lens) learn(at shape, value, other any, differing map[shape]bool) {
	switch v := value.(type) {
	case map[string]any:
		others, _ := other.(map[string]any)
		for key, child := range v {
			standIn, found := others[key]
			if found {
				l.open[sighting{at, mapKey(key)}] = true
			} else {
				l.hidden[sighting{at, mapKey(key)}], l.secretKeys[at], l.secrets[key] = true, true, true
			}
			l.learn(at.to(diff.Step{Key: key}), child, standIn, differing)
		}
	case []any:
		others, _ := other.([]any)
		for i, step := range diff.Steps(v) {
			l.learn(at.to(step), v[i], counterpart(step, v, others), differing)
		}
	default:
		if isLeaf(other) && value == other {
			l.open[sighting{at, value}] = true
		} else {
			l.hidden[sighting{at, value}], differing[at], l.secrets[fmt.Sprint(value)] = true, true, true
		}
	}
}

func isLeaf(value any) bool {
	switch value.(type) {
	case map[string]any, []any:
		return false
	}
	return true
}

// learnTemplates finds Git's own text for the values that substitution made.
func (l *Lens) learnTemplates(form Object) {
	diff.Walk(form.Real.Object, func(path diff.Path, value any) {
		template, _ := path.Get(form.Template.Object)
		standIn, _ := path.Get(form.StandInTemplate.Object)
		if text, ok := template.(string); ok && isLeaf(standIn) && standIn == text && variable.MatchString(text) {
			l.templates[sighting{shapeOf(path), value}] = text
		}
	})
}

var variable = regexp.MustCompile(`\$\{.+\}`)

func shapeOf(path diff.Path) (at shape) {
	for _, step := range path {
		at = at.to(step)
	}
	return at
}

// Path returns a path with its secret keys hidden, and without the names of list items that are hidden.
func (l *Lens) Path(path diff.Path) diff.Path {
	shown := slices.Clone(path)
	var at shape
	for i, step := range path {
		if !step.InList && l.hidesKey(at, step.Key) {
			return append(shown[:i], diff.Step{Key: Hidden})
		}
		if at = at.to(step); step.Name != "" {
			shown[i].Name = l.itemName(at, step.Name)
		}
	}
	return shown
}

// itemName returns what a list's item may be called, or nothing.
func (l *Lens) itemName(item shape, name string) string {
	if l.closed[item] || l.hidesKey(item, "name") {
		return ""
	}
	if shown, _ := l.value(item.to(diff.Step{Key: "name"}), name).(string); shown != Hidden {
		return shown
	}
	return ""
}

func (l *Lens) hidesKey(at shape, key string) bool {
	seen := sighting{at, mapKey(key)}
	return l.hidden[seen] || !l.open[seen] && (l.secretKeys[at] || l.closed[at] || l.Scrubber.Catches(key))
}

// Volatile reports whether the value at a path is made anew by every render.
func (l *Lens) Volatile(path diff.Path, value any) bool {
	at := shapeOf(path)
	return l.volatile[at] && isLeaf(value) && l.hidden[sighting{at, value}]
}

// Value returns the value at a path as it may be shown.
func (l *Lens) Value(path diff.Path, value any) any {
	if shown := l.Path(path); len(shown) > 0 && shown[len(shown)-1].Key == Hidden {
		return Hidden
	}
	return l.value(shapeOf(path), value)
}

func (l *Lens) value(at shape, value any) any {
	if !isLeaf(value) && l.closed[at] {
		return Hidden
	}
	switch v := value.(type) {
	case map[string]any:
		shown := make(map[string]any, len(v))
		for key, child := range v {
			if l.hidesKey(at, key) {
				shown[Hidden] = Hidden
			} else {
				shown[key] = l.value(at.to(diff.Step{Key: key}), child)
			}
		}
		return shown
	case []any:
		shown := make([]any, len(v))
		for i, child := range v {
			shown[i] = l.value(at.to(diff.Step{InList: true}), child)
		}
		return shown
	}
	seen := sighting{at, value}
	if l.hidden[seen] {
		if template, ok := l.templates[seen]; ok {
			return template
		}
		return Hidden
	}
	if l.open[seen] || l.showsLive(at, value) {
		return value
	}
	return Hidden
}

// showsLive decides on a value that no render holds at that place.
func (l *Lens) showsLive(at shape, value any) bool {
	text := fmt.Sprint(value)
	if _, isBool := value.(bool); l.closed[at] || l.volatile[at] || !isBool && l.secrets[text] || l.Scrubber.Catches(text) {
		return false
	}
	if l.untraced[text] && !l.LiveValues {
		return false
	}
	if _, isString := value.(string); !isString || l.LiveValues || serverDefaults[text] || imageField.MatchString(string(at)) {
		return true
	}
	_, err := resource.ParseQuantity(text)
	return err == nil && quantityField.MatchString(string(at))
}

var (
	imageField    = regexp.MustCompile("(?i)containers\x01\x00image$|^\x00spec\x00image$")
	quantityField = regexp.MustCompile("\x00(requests|limits|hard|capacity|overhead|sizeLimit|averageValue)(\x00|\x01|$)")
)

// serverDefaults are the strings that the API server fills in by itself.
var serverDefaults = map[string]bool{
	"": true, "25%": true, "/dev/termination-log": true, "Allow": true, "Always": true, "Cluster": true,
	"ClusterFirst": true, "ClusterIP": true, "Delete": true, "Equivalent": true, "Fail": true, "File": true,
	"Filesystem": true, "HTTP": true, "IPv4": true, "IfNotPresent": true, "Never": true, "NonIndexed": true,
	"None": true, "OrderedReady": true, "Retain": true, "RollingUpdate": true, "SingleStack": true, "TCP": true,
	"default-scheduler": true, "rbac.authorization.k8s.io": true, "v1": true,
}
