package reach

import (
	"context"
	"io/fs"
	"path"
	"regexp"
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// Unlisted returns a note for each new manifest that nothing reads, although an owner builds the kustomization above it.
func (f *Finder) Unlisted(ctx context.Context, o *overlay.Overlay, verdicts []*effect.Verdict) (notes []result.Note, err error) {
	revisions := f.env.Revisions
	index := lists{files: revisions.Merge, targets: map[string][]string{}}
	var names []string
	for _, name := range revisions.Changed {
		if revisions.Base.ID(name) == "" && (kustfile.IsManifest(name) || kustfile.IsName(name)) {
			if above := kustomizationAbove(revisions.Merge, name); above != "" && (allBuilt(verdicts) || path.Dir(above) == path.Dir(name)) && !index.names(above, name) {
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	builders, err := f.buildersAbove(ctx, o, names)
	paths := pathsIn(revisions.Merge, revisions.Changed)
	for _, name := range names {
		builder, above := builders[name], kustomizationAbove(revisions.Merge, name)
		builtApart := slices.ContainsFunc(paths, func(dir string) bool {
			_, holdsFile := tree.Within(dir, name)
			_, holdsAbove := tree.Within(dir, above)
			return holdsFile && !holdsAbove && dir != name
		})
		if builder != (flux.ID{}) && !builtApart && isManifest(revisions.Merge, name) && !index.anyNames(name) {
			notes = append(notes, result.Note{
				Kind: fact.FileUnlisted, Owner: redact.Object(builder), OptOut: result.OptOutOf(o.Owner(builder).OptOut, ""),
				Place: result.At(name, 1), Other: redact.Reference(above),
			})
		}
	}
	return notes, err
}

// buildersAbove returns, for each of some files that no owner reads, the first owner that reads the kustomization above it.
func (f *Finder) buildersAbove(ctx context.Context, o *overlay.Overlay, names []string) (map[string]flux.ID, error) {
	builders, read := map[string]flux.ID{}, map[string]bool{}
	for _, id := range o.OwnerIDs() {
		reader := o.Owner(id)
		if !o.Exists(id) || id.GroupKind != flux.KustomizationKind {
			continue
		}
		files, err := f.readingOf(ctx, o, reader, view.Merge)
		if err != nil {
			return nil, err
		}
		for name, file := range files.changed {
			switch {
			case !slices.Contains(names, file):
			case files.Touches(name):
				read[file] = true
			case builders[file] == flux.ID{}:
				if above := kustomizationAbove(files.artifact, name); above != "" && files.Touches(above) {
					builders[file] = id
				}
			}
		}
	}
	for name := range read {
		delete(builders, name)
	}
	return builders, nil
}

// kustomizationAbove returns the nearest kustomization file that could list a file, or "". None can list a part of a chart.
func kustomizationAbove(files *tree.Tree, name string) string {
	for dir := name; dir != "."; {
		if dir = path.Dir(dir); files.ID(path.Join(dir, "Chart.yaml")) != "" {
			break
		}
		for _, base := range kustfile.Names {
			if file := path.Join(dir, base); file != name && files.ID(file) != "" {
				return file
			}
		}
	}
	return ""
}

var pathField = regexp.MustCompile(`\bpath: *["']?([\w./-]+)`)

// pathsIn returns the values of the fields named path in some manifests. Their Kustomizations may be another cluster's, or unlisted too.
func pathsIn(files *tree.Tree, names []string) (paths []string) {
	for _, name := range names {
		if kustfile.IsManifest(name) {
			data, _ := fs.ReadFile(files, name) // A deleted file has none.
			for _, match := range pathField.FindAllSubmatch(data, -1) {
				paths = append(paths, tree.Clean(string(match[1])))
			}
		}
	}
	return paths
}

var kindLine = regexp.MustCompile(`(?m)^\x{FEFF}?(?:kind|\{.*\bkind"?):`)

// isManifest tells manifests and kustomization files from other YAML, such as a chart's values.
func isManifest(files *tree.Tree, name string) bool {
	data, err := fs.ReadFile(files, name)
	return err == nil && (kustfile.IsName(name) || kindLine.Match(data))
}

// lists knows what the kustomization files of a repository name. It reads each when it is first asked about.
type lists struct {
	files   *tree.Tree
	targets map[string][]string
}

// names reports whether a kustomization file names a file or, for another kustomization file, its folder.
func (l lists) names(kustomization, name string) bool {
	targets, known := l.targets[kustomization]
	if !known {
		if data, err := fs.ReadFile(l.files, kustomization); err == nil && anchors.Check(data) == nil {
			if k, err := kustfile.Parse(data); err == nil {
				for _, ref := range kustfile.Refs(k) {
					targets = append(targets, path.Join(path.Dir(kustomization), ref.Target))
				}
			}
		}
		l.targets[kustomization] = targets
	}
	return slices.Contains(targets, name) || kustfile.IsName(name) && slices.Contains(targets, path.Dir(name))
}

// anyNames is [lists.names] for all kustomization files, those of other clusters too.
func (l lists) anyNames(name string) bool {
	for kustomization := range l.files.Files() {
		if kustfile.IsName(kustomization) && l.names(kustomization, name) {
			return true
		}
	}
	return false
}
