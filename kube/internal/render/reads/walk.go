package reads

import (
	"bytes"
	"path"
	"strings"

	yaml "go.yaml.in/yaml/v3"

	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A walk follows the references of one build.
type walk struct {
	index *Index
	files *tree.Tree
	set   Set
	// examined are the files and folders whose content the set was drawn from.
	examined map[string]bool
	visited  map[visit]bool
	// unreadable says that a file could not be read, so that the set may lack something.
	unreadable bool
}

// A visit is a kustomization, and the folder of the one whose plugins it configures, if any.
type visit struct{ dir, configures string }

func newWalk(index *Index, files *tree.Tree) *walk {
	return &walk{
		index: index, files: files, examined: map[string]bool{}, visited: map[visit]bool{},
		set: Set{files: map[string]bool{}, closed: map[string]bool{}},
	}
}

func (w *walk) top(dir string, components []string) {
	folder := w.files.Sub(dir)
	switch {
	case folder == nil:
		w.set.files[dir] = true
	case hasKustomization(folder):
		w.kustomization(visit{dir: dir})
	default:
		w.set.scanned = dir
		if !w.scan(dir, folder) {
			w.set.files[dir] = true // Any file keeps the folder in being.
		}
		for _, name := range kustfile.Names {
			w.set.files[path.Join(dir, name)] = true
		}
	}
	for _, component := range components {
		w.follow(visit{dir: dir}, kustfile.Ref{Role: kustfile.Component, Target: component})
	}
}

func hasKustomization(folder *tree.Tree) bool {
	for _, name := range kustfile.Names {
		if e, found := folder.Lookup(name); found && e.Kind == tree.File {
			return true
		}
	}
	return false
}

// scan finds the kustomizations under a folder, and reports whether the folder holds any resource.
func (w *walk) scan(dir string, folder *tree.Tree) (found bool) {
	for e := range folder.Entries() {
		switch name := path.Join(dir, e.Name); {
		case e.Kind != tree.Folder:
			found = found || kustfile.IsManifest(e.Name)
		case hasKustomization(e.Tree):
			w.set.closed[name], found = true, true
			w.kustomization(visit{dir: name})
		default:
			found = w.scan(name, e.Tree) || found
		}
	}
	return found
}

func (w *walk) kustomization(v visit) {
	if w.visited[v] {
		return
	}
	w.visited[v] = true
	if !hasKustomization(w.files.Sub(v.dir)) {
		w.set.files[v.dir] = true // Whether it exists can decide between failing and being ignored.
	}
	for _, name := range kustfile.Names {
		name = path.Join(v.dir, name)
		w.set.files[name] = true
		file, found := w.files.Lookup(name)
		if !found || file.Kind != tree.File {
			continue
		}
		refs, err := w.index.refsOf(file)
		w.unreadable = w.unreadable || err != nil
		for _, ref := range refs {
			w.follow(v, ref)
		}
		w.mineFile(v.configures, file)
	}
}

func (w *walk) follow(v visit, ref kustfile.Ref) {
	// Paths in a plugin's configuration start at the kustomization that lists the plugin.
	users := []string{v.configures}
	if ref.Role == kustfile.Plugin {
		users = append(users, v.dir)
	}
	if ref.Inline() {
		for _, user := range users {
			w.mine(user, []byte(ref.Target))
		}
		return
	}
	name, ok := w.resolve(v.dir, ref.Target)
	if !ok {
		return
	}
	mayBeFolder := ref.Role <= kustfile.Plugin
	if mayBeFolder || v.configures != "" {
		w.examined[name] = true
	}
	e, found := w.files.Lookup(name)
	if mayBeFolder && (!found || e.Kind != tree.File) && kustfile.Repository(ref.Target) != nil {
		w.set.remote = true
	}
	if e.Kind != tree.Folder || !mayBeFolder {
		w.set.files[name] = true
	}
	for _, user := range users {
		if e.Kind == tree.Folder && mayBeFolder {
			w.kustomization(visit{name, user})
		} else if found {
			w.mineFile(user, e)
		}
	}
}

// resolve returns the path in the tree that target means in dir, if it means one.
func (w *walk) resolve(dir, target string) (string, bool) {
	if kustfile.IsURL(target) {
		w.set.remote = true
		return "", false
	}
	name := path.Join(dir, target)
	return name, !path.IsAbs(target) && name != ".." && !strings.HasPrefix(name, "../")
}

func (w *walk) mineFile(user string, file tree.Entry) {
	if user == "" || file.Kind != tree.File {
		return
	}
	data, err := file.Read()
	w.unreadable = w.unreadable || err != nil
	w.mine(user, data)
}

// mine takes every string in YAML that goes into the configuration of user's
// plugins for a path, since patches and replacements can move it anywhere.
func (w *walk) mine(user string, data []byte) {
	if user == "" {
		return
	}
	texts, complete := scalars(data)
	w.unreadable = w.unreadable || !complete
	for text := range texts {
		_, file := kustfile.SplitSource(text)
		for _, target := range []string{text, file} {
			if name, ok := w.resolve(user, target); ok {
				w.examined[name] = true
				if w.files.Sub(name) == nil {
					w.set.files[name] = true
				}
			}
		}
	}
}

// scalars returns the values in YAML, and in any YAML that those hold, unless that is too much to parse.
func scalars(data []byte) (found map[string]bool, complete bool) {
	found, complete = map[string]bool{}, true
	var budget anchors.Budget
	var collect func(*yaml.Node)
	parse := func(data []byte) {
		complete = complete && budget.Reserve(data) == nil
		for decoder := yaml.NewDecoder(bytes.NewReader(data)); complete; {
			var document yaml.Node
			if decoder.Decode(&document) != nil {
				return
			}
			collect(&document)
		}
	}
	collect = func(node *yaml.Node) {
		if text := node.Value; node.Kind == yaml.ScalarNode && text != "" && !found[text] {
			found[text] = true
			if strings.ContainsAny(text, "\n:") {
				parse([]byte(text))
			}
		}
		for i, child := range node.Content {
			if node.Kind != yaml.MappingNode || i%2 == 1 {
				collect(child)
			}
		}
	}
	parse(data)
	return found, complete
}
