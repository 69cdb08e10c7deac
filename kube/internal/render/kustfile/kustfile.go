// Package kustfile reads, writes and runs kustomization files as Flux does.
package kustfile

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/render/anchors"
)

// Names are the names that a kustomization file may have, in the order that Flux tries them.
var Names = konfig.RecognizedKustomizationFileNames()

// IsName reports whether a path is that of a kustomization file.
func IsName(name string) bool { return slices.Contains(Names, path.Base(name)) }

// IsManifest reports whether Flux takes a file for a manifest in a folder without a kustomization file.
func IsManifest(name string) bool { return path.Ext(name) == ".yaml" || path.Ext(name) == ".yml" }

// Parse reads a kustomization file as leniently as Flux reads the top one.
func Parse(data []byte) (*types.Kustomization, error) {
	if bomb := anchors.CheckAliases(data); bomb != nil {
		return nil, bomb
	}
	k := &types.Kustomization{TypeMeta: types.TypeMeta{APIVersion: types.KustomizationVersion, Kind: types.KustomizationKind}}
	if err := yaml.Unmarshal(data, k); err != nil {
		return nil, err
	}
	return k, nil
}

// Role is the use that kustomize makes of a reference.
type Role int

// The roles. The first three may be folders or remote bases.
const (
	// Resource is a manifest or a kustomization.
	Resource Role = iota
	// Component is a kustomization of that kind.
	Component
	// Plugin configures generators, transformers or validators, which may name more files.
	Plugin
	// Setting is a patch, a replacement, a schema or a configuration.
	Setting
	// Input is what a generator packs.
	Input
)

// A Ref is a path or a URL in a kustomization, or YAML written in the place of one.
type Ref struct {
	Role   Role
	Target string
	// Field is where the kustomization holds Target, if it may name a remote base.
	Field *string
}

// Inline reports whether r may be YAML rather than a path.
func (r Ref) Inline() bool {
	return strings.Contains(r.Target, "\n") || strings.HasPrefix(strings.TrimSpace(r.Target), "{")
}

// Refs returns all that k refers to.
func Refs(k *types.Kustomization) []Ref {
	var refs []Ref
	for _, list := range []struct {
		role    Role
		targets []string
	}{
		{Resource, k.Resources}, {Resource, k.Bases}, {Component, k.Components}, //nolint:staticcheck // Kustomize still reads it.
		{Plugin, k.Generators}, {Plugin, k.Transformers}, {Plugin, k.Validators},
	} {
		for i, target := range list.targets {
			refs = append(refs, Ref{list.role, target, &list.targets[i]})
		}
	}
	add := func(role Role, targets ...string) {
		for _, target := range targets {
			if target != "" {
				refs = append(refs, Ref{Role: role, Target: target})
			}
		}
	}
	for _, generator := range Generators(k) {
		add(Input, generator.Inputs...)
	}
	add(Setting, k.OpenAPI["path"])
	add(Setting, k.Crds...)
	add(Setting, k.Configurations...)
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // Kustomize still reads it.
		add(Setting, string(patch))
	}
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // Kustomize still reads it.
		add(Setting, patch.Path)
	}
	for _, replacement := range k.Replacements {
		add(Setting, replacement.Path)
	}
	return refs
}

// A Generator is an entry of configMapGenerator or secretGenerator.
type Generator struct {
	Kind, Name string
	// Amends says that it merges into or replaces the object of another kustomization.
	Amends bool
	Inputs []string
}

// Generators returns the generators of k.
func Generators(k *types.Kustomization) []Generator {
	var generators []Generator
	add := func(kind string, args types.GeneratorArgs) {
		g := Generator{Kind: kind, Name: args.Name, Inputs: slices.Clone(args.EnvSources)}
		g.Amends = args.Behavior == "merge" || args.Behavior == "replace"
		if args.EnvSource != "" {
			g.Inputs = append(g.Inputs, args.EnvSource)
		}
		for _, source := range args.FileSources {
			_, file := SplitSource(source)
			g.Inputs = append(g.Inputs, file)
		}
		generators = append(generators, g)
	}
	for _, g := range k.ConfigMapGenerator {
		add("ConfigMap", g.GeneratorArgs)
	}
	for _, g := range k.SecretGenerator {
		add("Secret", g.GeneratorArgs)
	}
	return generators
}

// SplitSource splits a generator's "key=file". A bare file is its own key.
func SplitSource(source string) (key, file string) {
	if key, file, found := strings.Cut(source, "="); found {
		return key, file
	}
	return source, source
}

// IsURL reports whether kustomize would fetch target over HTTP to read it as a file.
func IsURL(target string) bool {
	if !strings.Contains(target, ":") {
		return false
	}
	u, err := url.Parse(target)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https")
}

// Repository returns what kustomize would clone to read target as a folder, or nil if it is local.
func Repository(target string) *resource.Origin {
	lower := strings.ToLower(target)
	if !strings.ContainsAny(target, ":@") && !strings.HasPrefix(lower, "github.com/") {
		return nil
	}
	if strings.HasPrefix(lower, "git::") {
		target = target[len("git::"):] // Kustomize would log a warning, and drop it too.
	}
	// Append is the one public way to kustomize's parser.
	if origin := new(resource.Origin).Append(target); origin.Repo != "" {
		return origin
	}
	return nil
}
