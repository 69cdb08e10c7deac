package chart

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

const schemaFile = "values.schema.json"

// Stored returns the chart of a revision in Helm's storage, or nil if it may have had subcharts, which Helm does not store.
// Without a lock file, a subchart that was switched off leaves no trace, so a change that switches it on goes unseen.
func Stored(revision *flux.Release) *Chart {
	stored, entries := revision.Chart, storedFiles(revision.Chart)
	_, required := entries["requirements.yaml"]
	if required || stored.Lock != nil || len(stored.Metadata.Dependencies) > 0 || !definesAll(stored) ||
		strings.Contains(revision.Manifest, "# Source: "+stored.Metadata.Name+"/charts/") {
		return nil
	}
	files, err := withYAML(tree.FromEntries(entries), metadataFile, stored.Metadata)
	if err == nil {
		files, err = withYAML(files, valuesFile, stored.Defaults)
	}
	if err != nil {
		return nil
	}
	whole, _ := New(files, "") // Without valid metadata, it is of no use.
	return whole
}

var (
	namedTemplate = regexp.MustCompile(`\b(define|block|include|template)\s+"([^"]+)"`)
	comment       = regexp.MustCompile(`(?s)\{\{-?\s*/\*.*?\*/`)
)

// definesAll reports whether a chart defines each template that it calls. Another may come from a library that it does not declare.
func definesAll(stored flux.StoredChart) bool {
	defined := map[string]bool{}
	for _, file := range stored.Templates {
		for _, match := range namedTemplate.FindAllStringSubmatch(comment.ReplaceAllString(string(file.Data), ""), -1) {
			name := match[2]
			defined[name] = defined[name] || match[1] == "define" || match[1] == "block" || strings.Contains(name, "/templates/")
		}
	}
	return !slices.Contains(slices.Collect(maps.Values(defined)), false)
}

func storedFiles(stored flux.StoredChart) map[string]tree.Entry {
	entries := map[string]tree.Entry{}
	for _, file := range slices.Concat(stored.Templates, stored.Files) {
		if file.Name == tree.Clean(file.Name) {
			entries[file.Name] = tree.NewFile(file.Data)
		}
	}
	if stored.Schema != nil {
		entries[schemaFile] = tree.NewFile(stored.Schema)
	}
	return entries
}

// As returns the chart as a revision of the same name and version in Helm's storage has it.
// Subcharts are not stored, so they stay as they are.
func (c *Chart) As(revision *flux.Release) (*Chart, error) {
	stored, entries := revision.Chart, map[string]tree.Entry{}
	for name, e := range c.Files.Files() {
		if strings.HasPrefix(name, "charts/") || slices.Contains([]string{metadataFile, valuesFile, "Chart.lock"}, name) {
			entries[name] = e
		}
	}
	maps.Copy(entries, storedFiles(stored))
	files := tree.FromEntries(entries)

	meta, err := readMetadata(files)
	if err == nil && meta.AppVersion != stored.Metadata.AppVersion {
		meta.AppVersion = stored.Metadata.AppVersion
		files, err = withYAML(files, metadataFile, meta)
	}
	if err == nil && files.Sub("charts").Empty() { // Otherwise Helm has mixed the subcharts' defaults in.
		files, err = withStoredDefaults(files, revision)
	}
	if err != nil {
		return nil, err
	}
	as := *c
	as.Files, as.Digest, as.AppVersion = files, files.ID("."), meta.AppVersion
	return &as, nil
}

func withStoredDefaults(files *tree.Tree, revision *flux.Release) (*tree.Tree, error) {
	var today map[string]any
	if _, err := readYAML(files, valuesFile, &today, new(anchors.Budget)); err != nil {
		return nil, err
	}
	defaults := unset(revision.Chart.Defaults, revision.Values, today)
	if len(defaults)+len(today) == 0 || reflect.DeepEqual(defaults, today) {
		return files, nil
	}
	return withYAML(files, valuesFile, defaults)
}

// unset returns the stored defaults with today's wherever the release sets a value,
// since preserveValues may have put an earlier value there, and that may be a secret.
func unset(stored, values, today map[string]any) map[string]any {
	defaults := maps.Clone(stored)
	for key, value := range values {
		storedMap, isMap := stored[key].(map[string]any)
		valueMap, setsMap := value.(map[string]any)
		todayMap, _ := today[key].(map[string]any)
		switch fallback, declared := today[key]; {
		case isMap && setsMap:
			defaults[key] = unset(storedMap, valueMap, todayMap)
		case declared && defaults != nil:
			defaults[key] = fallback
		default:
			delete(defaults, key)
		}
	}
	return defaults
}
