package chart

import (
	"path"
	"regexp"

	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/secrecy/actions"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// allCode matches the files of a chart that are code from end to end, or that may hold any.
var allCode = regexp.MustCompile(`(^|/)templates/|(^|/)(values\.schema\.json|\.helmignore)$|\.(tgz|gz)$`)

// Code stands for all that can decide on a value in the chart at a path of an artifact: its templates, its schemas,
// the addresses of its dependencies, and the actions in its other files. Plain values and versions play no part in it.
func Code(artifact *tree.Tree, name string, valuesFiles []string) (memo.Digest, error) {
	inputs, err := Inputs(artifact, name)
	if err != nil {
		return memo.Digest{}, err
	}
	var code []any
	for _, input := range inputs {
		folder := artifact.Sub(input)
		if folder == nil {
			code = append(code, artifact.ID(input))
			continue
		}
		dependencies, err := requirements(folder)
		if err != nil {
			return memo.Digest{}, err
		}
		for _, dependency := range dependencies {
			code = append(code, dependency.Repository, dependency.Name)
		}
		for file := range folder.Files() {
			if allCode.MatchString(file) {
				code = append(code, file, folder.ID(file))
			} else {
				valuesFiles = append(valuesFiles, path.Join(input, file))
			}
		}
	}
	var contents []any
	for _, file := range valuesFiles {
		if e, found := artifact.Lookup(tree.Clean(file)); found && e.Kind == tree.File {
			data, err := e.Read()
			if err != nil {
				return memo.Digest{}, err
			}
			contents = append(contents, textsOf(file, data))
		}
	}
	return memo.DigestOf(code, actions.Helm(contents)), nil
}

// textsOf returns a file's content as a template may get it. YAML's escapes could hide an action.
func textsOf(name string, data []byte) any {
	var document any
	if ext := path.Ext(name); ext == ".md" || ext == ".txt" || anchors.Check(data) != nil || yaml.Unmarshal(data, &document) != nil {
		return string(data)
	}
	return []any{document, string(data)}
}
