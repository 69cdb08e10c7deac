package kustomize

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/envsubst"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/fault"
)

var (
	substituteKey = kustomizev1.GroupVersion.Group + "/substitute"
	variableName  = regexp.MustCompile(`^[_[:alpha:]][_[:alpha:][:digit:]]*$`)
)

// substitutes reports whether Flux substitutes variables in an object.
func (b *build) substitutes(object []byte) bool {
	if b.job.Vars == nil || !bytes.Contains(object, []byte(substituteKey)) {
		return b.job.Vars != nil
	}
	var res resource.Resource
	return res.UnmarshalJSON(object) != nil ||
		res.GetLabels(substituteKey)[substituteKey] != kustomizev1.DisabledValue && res.GetAnnotations(substituteKey)[substituteKey] != kustomizev1.DisabledValue
}

// checkVariables refuses a bad name, used or not. It does not quote it, since it may be a Secret's key.
func (b *build) checkVariables() error {
	for name := range b.job.Vars {
		if !variableName.MatchString(name) {
			return fault.Failf("a variable name is invalid").
				Fix("Use only letters, digits and underscores in every key that postBuild reads, and no digit first.")
		}
	}
	return nil
}

// substitute returns an object's JSON with its variables replaced, and those
// that have neither a value nor a default. Flux edits the object as YAML text, so
// a value can change its type. The libraries' errors are dropped, since they may quote one.
func (b *build) substitute(object []byte, vars map[string]string) (substituted []byte, undefined []string, err error) {
	if bytes.IndexByte(object, '$') < 0 {
		return object, nil, nil
	}
	text, err := yaml.JSONToYAML(object)
	if err != nil {
		return nil, nil, errInvalid
	}
	template, err := envsubst.Parse(string(text))
	if err != nil {
		return nil, nil, errBadExpression
	}

	// Evaluation stops at the first undefined variable, so blank each in turn and try again.
	var edited string
	for {
		var last string
		edited, err = template.Execute(func(name string) (string, bool) {
			last = name
			value, defined := vars[name]
			return strings.ReplaceAll(value, "\n", ""), defined || slices.Contains(undefined, name)
		})
		if err == nil {
			break
		}
		if slices.Contains(undefined, last) {
			return nil, nil, errInvalid
		}
		undefined = append(undefined, last)
	}
	if b.job.Strict && len(undefined) > 0 {
		return nil, undefined, fault.Failf("${%s} has no value", strings.Join(undefined, "}, ${")).
			Fix("Define it in postBuild, or give it a default, as in ${%s:=value}. %s", undefined[0], escapeAdvice)
	}
	if err := b.checkSubstrings(string(text), vars); err != nil {
		return nil, nil, err
	}
	if substituted, err = yaml.YAMLToJSON([]byte(edited)); err != nil {
		return nil, nil, fault.Failf("it is not valid YAML with the variables' values in it").
			Fix("Flux drops needless quotes before it substitutes. Put the quotes in the variable's value.")
	}
	return substituted, undefined, nil
}
