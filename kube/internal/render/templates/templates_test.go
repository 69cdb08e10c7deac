package templates_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/templates"
)

func provider(name string, inputs ...string) job.Provider {
	p := job.Provider{Kind: "ResourceSet", Namespace: "web", Name: name}
	for _, input := range inputs {
		p.Inputs = append(p.Inputs, json.RawMessage(input))
	}
	return p
}

func configMap(name, value string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\nvalue: %s\n", name, value)
}

func text(documents ...string) []flux.Templates {
	return []flux.Templates{{ResourcesTemplate: strings.Join(documents, "")}}
}

func TestRender(t *testing.T) {
	teams := []job.Provider{provider("my-teams", `{"team": "red", "size": "2"}`, `{"team": "blue", "size": "3"}`)}
	sites := provider("sites.eu", `{"site": "north"}`, `{"site": "south"}`)
	many := provider("many", slices.Repeat([]string{"{}"}, 101)...)
	for name, c := range map[string]struct {
		job job.ResourceSet
		// want holds each object as name=value, or else the error and its hint.
		want string
	}{
		"once without inputs":     {job.ResourceSet{Steps: text(configMap("a", "1"))}, "a=1"},
		"empty without providers": {job.ResourceSet{Steps: text(configMap("a", "1")), NeedsInputs: true}, ""},
		"the first of a name wins": {
			job.ResourceSet{Providers: teams, Steps: text(configMap("a", "<< inputs.team >>-<< inputs.provider.name >>"))}, `a="red-my-teams"`,
		},
		"resources come first, and may yield numbers": {job.ResourceSet{Providers: teams, Steps: []flux.Templates{{
			Resources:         []json.RawMessage{json.RawMessage(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "<< inputs.team >>"}, "value": "<< inputs.size | int >>"}`)},
			ResourcesTemplate: configMap("red", "late"),
		}}}, "red=2 blue=3"},
		"a disabled object is left out": {job.ResourceSet{Providers: teams, Steps: text(
			configMap(`<< inputs.team >>`+"\n"+`  annotations: {fluxcd.controlplane.io/reconcile: << eq inputs.team "red" | ternary "disabled" "enabled" >>}`, "1"))}, "blue=1"},
		"functions": {
			job.ResourceSet{Steps: text(configMap(`<< "Fix/Ünï Côde" | slugify >>`, `<< dict "a" 1 | toYaml | nindent 2 >>`), configMap(`<< repeat 9 "feature/" | slugify >>`, "1"))},
			`fix-uni-code={"a":1} ` + strings.Repeat("feature-", 7) + "feature=1",
		},
		"permutations": {
			job.ResourceSet{Strategy: "Permute", Providers: append(teams, provider("none"), sites), Steps: text(configMap("<< inputs.my_teams.team >>-<< inputs.sites_eu.site >>", "1"))},
			"red-north=1 red-south=1 blue-north=1 blue-south=1",
		},
		"a permutation's id": {
			job.ResourceSet{Strategy: "Permute", Providers: append(teams, sites), Steps: text(configMap("a", "<< inputs.id >>"))}, "a=" + templates.ID("my_teams=0/sites_eu=0"),
		},
		"an empty provider that counts": {
			job.ResourceSet{Strategy: "Permute", IncludeEmptyProviders: true, NeedsInputs: true, Providers: append(teams, provider("none")), Steps: text(configMap("a", "1"))}, "",
		},
		"too many permutations": {
			job.ResourceSet{Strategy: "Permute", Providers: []job.Provider{many, many}},
			"the inputs have more than 10000 permutations, which is the operator's limit. Split the ResourceSet, or have its providers export fewer inputs.",
		},
		"too many objects": {
			job.ResourceSet{Steps: text("<< range until 6 >>\n", configMap("a<< . >>", "1"), "<< end >>")},
			"spec.resourcesTemplate: the build exceeds the limit of 5 objects. Split it, or raise the limit in preflux's configuration.",
		},
		"a misspelt key": {
			job.ResourceSet{Providers: teams, Steps: text(configMap("<< inputs.taem >>", "1"))},
			`spec.resourcesTemplate, with input 1 of 2: at <inputs>: map has no entry for key "taem". Did you mean ` + "`team`?",
		},
		"no environment": {job.ResourceSet{Steps: text(configMap("a", `<< env "HOME" >>`))}, `spec.resourcesTemplate: function "env" not defined. `},
		"an object in two steps": {
			job.ResourceSet{Stepped: true, Steps: slices.Concat(text(configMap("a", "1")), text(configMap("a", "2")))},
			"spec.steps[1].resourcesTemplate: ConfigMap/a is made by spec.steps[0] too. Make each object in one step only.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			if output, err := templates.Render(c.job, job.Limits{Objects: 5}); fault.Is(err, fault.Failed) {
				got = []string{err.Error() + ".", fault.Of(err).Hint}
			} else if err != nil {
				t.Fatal(err)
			} else {
				for _, rendered := range output.Objects {
					object := flux.Parse(rendered.JSON)
					value, _ := json.Marshal(object.Object["value"])
					got = append(got, object.GetName()+"="+string(value))
				}
			}
			if got := strings.Join(got, " "); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}
