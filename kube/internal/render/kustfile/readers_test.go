package kustfile_test

import (
	"slices"
	"testing"

	"github.com/preflux/preflux/kube/internal/render/kustfile"
)

func TestReaders(t *testing.T) {
	files := map[string]string{
		"copy.yaml":   "- {op: copy, from: /data/a, path: /metadata/name}",
		"merge.yaml":  "{kind: Secret, metadata: {name: a}, stringData: {op: copy}}",
		"plain.yaml":  "{source: {kind: ConfigMap}, targets: [{select: {kind: Deployment}}]}",
		"listed.yaml": "[{source: {kind: Secret}, targets: [{select: {kind: Deployment}}]}]",
	}
	// Each reader is given as whether it may take from a Secret.
	for text, want := range map[string][]bool{
		`patches: [{path: merge.yaml}, {target: {name: ".*"}, patch: '[{"op": "add", "path": "/a", "value": 1}]'}]`: nil,
		`images: [{name: ghcr.io/acme/shop, newTag: v2}]`:                                                           nil,
		`patches: [{path: copy.yaml, target: {kind: Secret}}]`:                                                      {true},
		`patches: [{path: copy.yaml, target: {kind: "Sec.*"}}]`:                                                     {true},
		`patches: [{path: copy.yaml, target: {kind: Deployment}}]`:                                                  {false},
		`patches: [{target: {kind: Secret}, patch: '[{"op": "replace", "path": "/kind", "value": "ConfigMap"}]'}]`:  {true},
		`patches: [{path: merge.yaml, options: {allowKindChange: true}}]`:                                           {true},
		`patches: [{path: merge.yaml, target: {name: "a.*"}}, {path: merge.yaml, target: {labelSelector: "a>5"}}]`:  {false, false},
		`images: [{name: "a......"}]`:                                                                               {false},
		`replacements: [{path: plain.yaml}, {path: listed.yaml}, {path: missing.yaml}]`:                             {false, true, true},
		`replacements: [{source: {kind: ConfigMap}, targets: [{select: {name: a}}]}]`:                               {true},
		`vars: [{name: A, objref: {kind: Secret, name: a}}]`:                                                        {true},
	} {
		k, err := kustfile.Parse([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		var got []bool
		for _, reader := range kustfile.Readers(k, func(name string) []byte { return []byte(files[name]) }) {
			got = append(got, reader.OfSecrets)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s has the readers %v, want %v", text, got, want)
		}
	}
}
