// Package generator draws, from a seed, a Flux repository and a sequence of merges to it.
//
// A fleet is a list of items with settings, which catalog.go lists and the templates turn into files.
// A history is a list of small steps, any of which can be left out, and that is how it is shrunk.
package generator

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// A History holds the steps of each revision. Those of the first build the fleet.
type History [][]Step

// Draw returns a history with a number of merges. The same arguments give the same history.
func Draw(seed uint64, merges int) History {
	return draw(seed, merges, (*drawer).firstRevision, (*drawer).merge)
}

func draw(seed uint64, merges int, first, merge func(*drawer)) History {
	d := &drawer{Rand: rand.New(rand.NewPCG(seed, 0)), fleet: &fleet{}}
	first(d)
	history := History{d.steps}
	for len(history) <= merges {
		d.steps = nil
		if merge(d); len(d.steps) > 0 {
			history = append(history, d.steps)
		}
	}
	return history
}

type drawer struct {
	*rand.Rand
	fleet *fleet
	count int
	// steps are those of the revision that is being drawn.
	steps []Step
	// undo holds the steps that take back risky settings.
	undo []Step
}

func pick[T any](d *drawer, list []T) (chosen T) {
	if len(list) > 0 {
		chosen = list[d.IntN(len(list))]
	}
	return chosen
}

func (d *drawer) chance(percent int) bool { return d.IntN(100) < percent }

func (d *drawer) take(steps ...Step) {
	for _, step := range steps {
		d.fleet.apply(step)
	}
	d.steps = append(d.steps, steps...)
}

func (d *drawer) set(it *item, key, value string) {
	if it.S[key] != value {
		d.take(Step{verb: set, id: it.ID, key: key, value: value})
	}
}

func (d *drawer) firstRevision() {
	d.add(kindVariables)
	d.add(kindCRD)
	for range 2 {
		d.constrain(d.add(kindNamespace), 25)
	}
	for range 2 {
		d.addApp()
	}
	if d.chance(50) {
		d.addChain()
	}
	for range 4 + d.IntN(3) {
		d.addObject()
	}
}

func (d *drawer) merge() {
	if len(d.undo) > 0 && d.chance(80) {
		undo := d.undo
		d.undo = nil
		d.take(undo...)
	} else if namespace := pick(d, d.fleet.All(kindNamespace)); namespace != nil && d.chance(12) {
		d.constrain(namespace, 25)
		return
	}
	for range 1 + d.IntN(3) {
		d.anyChange()
	}
}

func (d *drawer) anyChange() {
	object, app := pick(d, d.fleet.All(objectKinds...)), pick(d, d.fleet.All(kindApp))
	switch n := d.IntN(100); {
	case len(d.fleet.All(kindNamespace)) == 0:
		d.add(kindNamespace)
	case app == nil || n < 3:
		d.addApp()
		d.addObject()
	case object == nil || n < 13:
		d.addObject()
	case n < 19:
		if object.Kind == "Widget" {
			d.take(Step{verb: byHand, id: object.ID, key: "ownClaim"})
		}
		d.take(Step{verb: remove, id: object.ID})
	case n < 21:
		d.take(Step{verb: remove, id: pick(d, d.fleet.All(kindApp, kindNamespace, kindCRD)).ID})
	case n < 26:
		d.set(object, keyApp, app.ID)
	case n < 28:
		d.set(object, keyNamespace, pick(d, d.fleet.All(kindNamespace)).ID)
	case n < 30:
		d.relate(app)
	case n < 41:
		d.vary(app)
	case n < 47:
		d.vary(pick(d, d.fleet.All(kindVariables, kindNamespace, kindCRD)))
	case n < 55 && handEdits[object.Kind] != nil:
		d.take(Step{verb: byHand, id: object.ID, key: pick(d, handEdits[object.Kind])})
		d.vary(object)
	default:
		d.vary(object)
	}
}

func (d *drawer) add(kind string) *item {
	d.count++
	id := strings.ToLower(kind[:3]) + strconv.Itoa(d.count)
	d.take(Step{verb: add, id: id, kind: kind})
	return d.fleet.find(id)
}

func (d *drawer) addApp() {
	app := d.add(kindApp)
	if d.chance(50) {
		d.relate(app)
	}
	for range d.IntN(5) {
		d.vary(app)
	}
}

// addChain adds a Kustomization, and has each wait for the one before it. A merge often leaves one between two others untouched.
func (d *drawer) addChain() {
	d.addApp()
	apps := d.fleet.All(kindApp)
	for i, app := range apps[1:] {
		d.set(app, keyDependsOn, apps[i].ID)
	}
}

// relate nests a Kustomization in an older one or makes it wait for one, or undoes that. So there are no cycles.
func (d *drawer) relate(app *item) {
	apps := d.fleet.All(kindApp)
	key, older := pick(d, []string{keyParent, keyDependsOn}), pick(d, apps[:slices.Index(apps, app)])
	if older == nil || app.S[key] != "" {
		d.set(app, key, "")
	} else {
		d.set(app, key, older.ID)
	}
}

func (d *drawer) addObject() {
	namespace := pick(d, d.fleet.All(kindNamespace))
	if len(d.fleet.All(kindNamespace)) < 2 && d.chance(50) {
		namespace = d.add(kindNamespace)
	}
	object := d.add(pick(d, objectKinds))
	d.set(object, keyApp, pick(d, d.fleet.All(kindApp)).ID)
	d.set(object, keyNamespace, namespace.ID)
	if namespace.S["level"] == "restricted" && d.chance(80) {
		d.set(object, "security", "restricted")
	}
	switch {
	case object.Kind == "StatefulSet" && d.chance(60):
		d.set(object, "claim", "yes")
		d.set(object, "replicas", "2")
		d.set(object, retention.key, pick(d, retention.values))
	case object.Kind == "Service" && d.chance(50):
		d.set(object, nodePort.key, pick(d, nodePort.values))
	}
	for range d.IntN(4) {
		d.vary(object)
	}
	if object.Kind == "ConfigMap" && d.chance(30) {
		d.take(Step{verb: byHand, id: object.ID, key: "create"})
	}
}

// vary changes one setting of an item. It only lifts constraints.
func (d *drawer) vary(it *item) { d.varyAmong(it, catalog[it.Kind]) }

func (d *drawer) varyAmong(it *item, settings []setting) {
	for range 5 {
		s := pick(d, settings)
		value, risky := pick(d, s.values), len(s.risky) > 0 && d.chance(30)
		if risky {
			value = pick(d, s.risky)
		} else if s.tightens {
			value = ""
		}
		// Removing a LimitRange lifts no constraint where a quota needs its defaults.
		if value == it.S[s.key] || s.key == "limits" {
			continue
		}
		back := []Step{{verb: set, id: it.ID, key: s.key, value: it.S[s.key]}}
		d.set(it, s.key, value)
		if s.inChart && d.chance(70) {
			d.take(Step{verb: bump, id: it.ID})
			back = append(back, Step{verb: bump, id: it.ID})
		}
		if risky {
			d.undo = append(back, d.undo...)
		}
		return
	}
}

// constrain draws each of a Namespace's constraints anew, with a chance in percent.
func (d *drawer) constrain(namespace *item, percent int) {
	for _, s := range catalog[kindNamespace] {
		if s.tightens && d.chance(percent) {
			d.set(namespace, s.key, pick(d, s.values))
		}
	}
	// A memory quota refuses every Pod that has no request, unless a LimitRange gives it one.
	if namespace.S["memory"] != "" && namespace.S["limits"] == "" && d.chance(80) {
		d.set(namespace, "limits", "256Mi")
	}
}
