package dryrun

import (
	"reflect"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
)

// Rules name the fields that Flux leaves as the cluster has them.
type Rules jsondiff.CompiledIgnoreRules

// A Rule is the form that the ignore rules of both kinds of owner share.
type Rule = struct {
	Paths  []string            `json:"paths"`
	Target *kustomize.Selector `json:"target,omitempty"`
}

// Compile compiles an owner's ignore rules as Flux does.
func Compile[R ~Rule](rules []R) (Rules, error) {
	converted := make([]jsondiff.IgnoreRule, len(rules))
	for i, r := range rules {
		rule := Rule(r)
		converted[i].Paths = rule.Paths
		if t := rule.Target; t != nil {
			converted[i].Selector = &jsondiff.Selector{
				Group: t.Group, Version: t.Version, Kind: t.Kind, Name: t.Name, Namespace: t.Namespace,
				AnnotationSelector: t.AnnotationSelector, LabelSelector: t.LabelSelector,
			}
		}
	}
	compiled, err := jsondiff.CompileIgnoreRules(converted)
	if err != nil {
		return nil, fault.Failf("%v", err).Fix("Correct the target of the ignore rule.")
	}
	return Rules(compiled), nil
}

func (r Rules) paths(object *unstructured.Unstructured) []string {
	var all []string
	for selector, paths := range r {
		if selector.MatchUnstructured(object) {
			all = append(all, paths...)
		}
	}
	return all
}

// restore gives after the live values of its ignored fields, and reports whether any differed.
func (r Rules) restore(after, live *unstructured.Unstructured) (differed bool) {
	for _, pointer := range r.paths(after) {
		was, is := valueAt(live, pointer), valueAt(after, pointer)
		if reflect.DeepEqual(was, is) {
			continue
		}
		patch := jsondiff.GenerateRemovePatch(pointer)
		if was != nil {
			patch[0].Type, patch[0].Value = "add", was
			if is != nil {
				patch[0].Type = "replace"
			}
		}
		// A field whose parent is gone cannot be put back, and goes with it.
		differed = jsondiff.ApplyPatchToUnstructured(after, patch) == nil || differed
	}
	return differed
}

func valueAt(object *unstructured.Unstructured, pointer string) any {
	path, found := diff.Resolve(object.Object, pointer)
	if !found {
		return nil
	}
	value, _ := path.Get(object.Object)
	return value
}
