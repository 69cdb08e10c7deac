package helm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"sort"
	"strconv"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/render/job"
)

// A document is one YAML document that a template gave.
type document struct{ file, text string }

func invalid(file string, err error) error {
	cause, _, _ := strings.Cut(err.Error(), " in object ") // The rest quotes the object.
	return fault.Failf("the chart's %s does not give valid manifests: %s", file, cause).
		Fix("Check the release's values, and the template's indentation.").At(file, 1)
}

// assemble post-renders what the templates gave, and parts it into the manifest and the hooks that run.
func assemble(files map[string]string, j job.Helm, limits job.Limits) (manifest, hooks []job.Object, err error) {
	strategy := j.Spec.PostRenderStrategy
	if strategy == "" && (j.Helm3Defaults || !j.PostRenderHooks) {
		strategy = helmv2.PostRenderStrategyNoHooks
	}
	documents, err := split(files, j.Helm)
	if err != nil {
		return nil, nil, err
	}
	if err := limits.TooMany(len(documents)); err != nil {
		return nil, nil, err
	}
	var apart []document
	if strategy == helmv2.PostRenderStrategyNoHooks || strategy == helmv2.PostRenderStrategySeparate {
		apart = slices.DeleteFunc(slices.Clone(documents), func(d document) bool { return !d.isHook() })
		documents = slices.DeleteFunc(documents, document.isHook)
	}
	objects, err := postRender(documents, j)
	if err != nil {
		return nil, nil, err
	}
	if strategy == helmv2.PostRenderStrategySeparate {
		hooks, err = postRender(apart, j)
	} else {
		hooks, err = asWritten(apart)
	}
	if err != nil {
		return nil, nil, err
	}
	return order(append(objects, hooks...), j)
}

func split(files map[string]string, helm flux.Helm) ([]document, error) {
	var documents []document
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, "NOTES.txt") || strings.HasPrefix(path.Base(name), "_") {
			continue
		}
		parts := releaseutil.SplitManifests(files[name])
		keys := slices.Collect(maps.Keys(parts))
		sort.Sort(releaseutil.BySplitManifestsOrder(keys))
		for i, key := range keys {
			if bomb := anchors.CheckAliases([]byte(parts[key])); bomb != nil {
				return nil, bomb.At(fromRoot(name), 1)
			}
			documents = append(documents, document{fromRoot(name), withLastNewline(parts[key], i == len(keys)-1, files[name], helm)})
		}
	}
	return documents, nil
}

func (d document) isHook() bool {
	var head releaseutil.SimpleHead
	if !strings.Contains(d.text, release.HookAnnotation) || yaml.Unmarshal([]byte(d.text), &head) != nil || head.Metadata == nil {
		return false
	}
	_, hook := head.Metadata.Annotations[release.HookAnnotation]
	return hook
}

func asWritten(documents []document) ([]job.Object, error) {
	objects := make([]job.Object, len(documents))
	for i, d := range documents {
		data, err := yaml.YAMLToJSON([]byte(d.text))
		if err != nil {
			return nil, invalid(d.file, err)
		}
		objects[i] = job.Object{JSON: data, File: d.file}
	}
	return objects, nil
}

// order has Helm sort the objects and tell the hooks. It shows Helm only their
// heads, each as a file named by its index, since parsing large CRDs again is slow.
func order(objects []job.Object, j job.Helm) (manifest, hooks []job.Object, err error) {
	slices.SortStableFunc(objects, func(a, b job.Object) int { return strings.Compare(a.File, b.File) })
	heads := make(map[string]string, len(objects))
	for i, o := range objects {
		var head struct {
			Kind     string          `json:"kind"`
			Metadata json.RawMessage `json:"metadata"`
		}
		if err := json.Unmarshal(o.JSON, &head); err != nil {
			return nil, nil, invalid(o.File, err)
		}
		heads[fmt.Sprintf("%09d", i)] = fmt.Sprintf(`{"kind": %q, "metadata": %s}`, head.Kind, cmp.Or(string(head.Metadata), "null"))
	}
	allHooks, sorted, err := releaseutil.SortManifests(heads, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, nil, fault.Failf("an object of the chart has metadata of the wrong type")
	}
	objectOf := func(name string) job.Object {
		i, _ := strconv.Atoi(name) // It is one of the names above.
		return objects[i]
	}
	for _, m := range sorted {
		manifest = append(manifest, objectOf(m.Name))
	}

	slices.SortStableFunc(allHooks, func(a, b *release.Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), strings.Compare(a.Name, b.Name))
	})
	for _, event := range eventsOf(j) {
		allHooks = slices.DeleteFunc(allHooks, func(hook *release.Hook) bool {
			runs := slices.Contains(hook.Events, event) && (event != release.HookTest || job.RunsTest(j.Spec, hook.Name))
			if runs {
				hooks = append(hooks, objectOf(hook.Path))
			}
			return runs
		})
	}
	return manifest, hooks, nil
}

// eventsOf returns the events whose hooks the controller runs, in order.
func eventsOf(j job.Helm) []release.HookEvent {
	var events []release.HookEvent
	switch {
	case optionsOf(j).skipHooks:
	case j.Upgrade:
		events = append(events, release.HookPreUpgrade, release.HookPostUpgrade)
	default:
		events = append(events, release.HookPreInstall, release.HookPostInstall)
	}
	return append(events, release.HookTest)
}
