package kustfile

import (
	"encoding/json"
	"regexp"
	"slices"

	fluxapi "github.com/fluxcd/pkg/apis/kustomize"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/render/anchors"
)

// A Reader is a part of a kustomization whose effect depends on the values in objects:
// it copies, cuts or tests one, or picks objects by a pattern. An ordinary patch only writes.
type Reader struct {
	// Text is all that it says.
	Text string
	// OfSecrets is set if it may take from a Secret's data.
	OfSecrets bool
	// File is the kustomization that has it.
	File string
}

// Readers returns those of a kustomization. read gives the content of a file that it names.
func Readers(k *types.Kustomization, read func(name string) []byte) (readers []Reader) {
	add := func(ofSecrets bool, parts ...any) {
		text, _ := json.Marshal(parts) // They were read from YAML.
		readers = append(readers, Reader{Text: string(text), OfSecrets: ofSecrets})
	}
	for _, field := range k.Replacements {
		for _, replacement := range replacementsIn(field, read) {
			ofSecrets := replacement.Source == nil || mayBeSecret(replacement.Source.Kind)
			add(ofSecrets || slices.ContainsFunc(replacement.Targets, func(t *types.TargetSelector) bool { return t == nil || selectsSecrets(t.Select) }), replacement)
		}
	}
	for _, variable := range k.Vars { //nolint:staticcheck // Kustomize still reads it.
		add(mayBeSecret(variable.ObjRef.Kind), variable)
	}
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // Kustomize still reads it.
		if patch.Path != "" {
			patch.Patch = string(read(patch.Path))
		}
		if operations := readingOperations(patch.Patch); len(operations) > 0 || patch.Options != nil && patch.Options.AllowKindChange {
			add(selectsSecrets(patch.Target), operations, patch.Target)
		}
		if t := patch.Target; t != nil && slices.ContainsFunc([]string{t.Name, t.Namespace, t.LabelSelector, t.AnnotationSelector}, isPattern) {
			add(false, t)
		}
	}
	for _, image := range k.Images {
		if isPattern(image.Name) {
			add(false, image.Name)
		}
	}
	return readers
}

// ReadersInSpec returns the readers among the patches and images of a Flux object's spec.
func ReadersInSpec(patches []fluxapi.Patch, images []fluxapi.Image) []Reader {
	k := &types.Kustomization{Patches: Patches(patches)}
	for _, image := range images {
		k.Images = append(k.Images, Image(image))
	}
	return Readers(k, nil)
}

// replacementsIn returns an entry's replacements. For a file that cannot be read, it returns one that may take from anything.
func replacementsIn(field types.ReplacementField, read func(string) []byte) (all []types.Replacement) {
	if field.Path == "" {
		return []types.Replacement{field.Replacement}
	}
	if data := read(field.Path); yaml.Unmarshal(data, &all) != nil || len(all) == 0 {
		all = make([]types.Replacement, 1)
		if yaml.Unmarshal(data, &all[0]) != nil || all[0].Source == nil {
			all[0] = types.Replacement{SourceValue: new(field.Path + string(data))}
		}
	}
	return all
}

// readingOperations returns those of a JSON patch that take a value, or that turn a Secret into something else.
func readingOperations(patch string) (operations []map[string]any) {
	if anchors.Check([]byte(patch)) != nil {
		return []map[string]any{{"op": patch}} // It is too large to tell.
	}
	_ = yaml.Unmarshal([]byte(patch), &operations) // A merge patch has none.
	return slices.DeleteFunc(operations, func(op map[string]any) bool {
		return (op["op"] == "add" || op["op"] == "replace" || op["op"] == "remove") && op["path"] != "/kind"
	})
}

var (
	plainKind = regexp.MustCompile(`^[[:alnum:]]+$`)
	// pattern matches what can pick a text by a part of it, or a number by its size. All of a list, as in .*, tells nothing.
	pattern = regexp.MustCompile(`[*+?[{\\<>]|\.\.`)
)

func isPattern(text string) bool { return text != ".*" && pattern.MatchString(text) }

func mayBeSecret(kind string) bool { return kind == "Secret" || !plainKind.MatchString(kind) }

func selectsSecrets(selector *types.Selector) bool {
	return selector == nil || mayBeSecret(selector.Kind)
}
