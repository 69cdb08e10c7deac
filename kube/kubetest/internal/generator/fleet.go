package generator

import (
	"fmt"
	"slices"
	"strconv"
)

// A Step is one small change to a fleet. It does nothing if its item does not exist, so any step
// can be left out of a history.
type Step struct {
	verb verb
	// id names the item. kind is set where it is added.
	id, kind   string
	key, value string
}

type verb string

const (
	add    verb = "add"
	remove verb = "remove"
	set    verb = "set"
	// bump raises the version of a release's chart.
	bump verb = "bump"
	// byHand changes the cluster and not the repository. The step's key names the template.
	byHand verb = "edit by hand"
)

func (s Step) String() string {
	switch s.verb {
	case add:
		return fmt.Sprintf("add %s %s", s.kind, s.id)
	case set:
		return fmt.Sprintf("set %s.%s to %q", s.id, s.key, s.value)
	case byHand:
		return fmt.Sprintf("edit %s by hand (%s)", s.id, s.key)
	}
	return fmt.Sprintf("%s %s", s.verb, s.id)
}

// A fleet is the model of a repository. Its exported names are for the templates.
type fleet struct {
	Names
	items []*item
}

// An item is a Namespace, a Kustomization, or something that one of them holds.
type item struct {
	*fleet
	ID, Kind string
	// S holds the settings.
	S map[string]string
}

func (f *fleet) apply(step Step) {
	target := f.find(step.id)
	switch {
	case step.verb == add:
		f.items = append(f.items, &item{fleet: f, ID: step.id, Kind: step.kind, S: map[string]string{}})
	case target == nil:
	case step.verb == remove:
		f.items = slices.DeleteFunc(f.items, func(it *item) bool { return it == target })
	case step.verb == set:
		target.S[step.key] = step.value
	case step.verb == bump:
		minor, _ := strconv.Atoi(target.S["minor"])
		target.S["minor"] = strconv.Itoa(minor + 1)
	}
}

func (f *fleet) find(id string) *item {
	if i := slices.IndexFunc(f.items, func(it *item) bool { return it.ID == id }); i >= 0 {
		return f.items[i]
	}
	return nil
}

// All returns the items of the kinds that are in the repository. An item leaves it with what it needs.
func (f *fleet) All(kinds ...string) []*item {
	return slices.DeleteFunc(slices.Clone(f.items), func(it *item) bool { return !slices.Contains(kinds, it.Kind) || !it.present() })
}

func (it *item) present() bool {
	switch {
	case it == nil:
		return false
	case it.Kind == kindApp:
		return it.S[keyParent] == "" || it.find(it.S[keyParent]).present()
	case it.Kind == "Widget" && len(it.All(kindCRD)) == 0:
		return false
	case slices.Contains(objectKinds, it.Kind):
		return it.App().present() && it.find(it.S[keyNamespace]).present()
	}
	return true
}

// App returns the Kustomization that holds an object.
func (it *item) App() *item { return it.find(it.S[keyApp]) }

// Namespace returns the name of an object's namespace.
func (it *item) Namespace() string { return it.Prefix + "-" + it.S[keyNamespace] }

// Name returns a Kustomization's name.
func (it *item) Name() string {
	if it.S["name"] != "" {
		return it.ID + "-" + it.S["name"]
	}
	return it.ID
}

// NodePort returns a Service's fixed port, which is one of the fleet's two.
func (it *item) NodePort() int {
	which, _ := strconv.Atoi(it.S["nodePort"])
	return 30000 + 2*it.Number + which
}

// Dependency returns the Kustomization that this one waits for, or nil.
func (it *item) Dependency() *item {
	if dependency := it.find(it.S[keyDependsOn]); dependency.present() {
		return dependency
	}
	return nil
}

// Contents returns the objects and Kustomizations in a Kustomization's folder.
func (it *item) Contents() []*item {
	return slices.DeleteFunc(it.All(append([]string{kindApp}, objectKinds...)...), func(other *item) bool {
		return other.S[keyApp] != it.ID && other.S[keyParent] != it.ID
	})
}
