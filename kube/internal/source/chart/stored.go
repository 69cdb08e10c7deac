package chart

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

const schemaFile = "values.schema.json"

// As returns the chart as a revision of the same name and version in Helm's storage has it.
// Subcharts are not stored, so they stay as they are.
func (c *Chart) As(revision *flux.Release) (*Chart, error) {
	stored := revision.Chart
	content := map[string][]byte{}
	for _, file := range slices.Concat(stored.Templates, stored.Files) {
		content[file.Name] = file.Data
	}
	if stored.Schema != nil {
		content[schemaFile] = stored.Schema
	}
	entries := map[string]tree.Entry{}
	for name, e := range c.Files.Files() {
		if strings.HasPrefix(name, "charts/") || slices.Contains([]string{metadataFile, valuesFile, "Chart.lock"}, name) {
			entries[name] = e
		}
	}
	for name, data := range content {
		if name == tree.Clean(name) {
			entries[name] = tree.NewFile(data)
		}
	}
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
