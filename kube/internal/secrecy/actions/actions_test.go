package actions_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/preflux/preflux/kube/internal/secrecy/actions"
)

func TestHelm(t *testing.T) {
	for text, want := range map[string][]string{
		`plain {text}`:                    nil,
		`{{ .Release.Name }}.example.com`: nil,
		`{{- include "app.name" . | quote }} {{pod}} {{ $labels.job }} {{ $value | humanize }}`: nil,
		`{{ "{{ .password }}" }}`:                      nil,
		"{{`{{ $labels.job }}`}}":                      nil,
		`a {{ .Values.token }} b`:                      {`{{ .Values.token }}`},
		`{{ . | toJson }}{{ $ | toJson }}`:             {`{{ $ | toJson }}`, `{{ . | toJson }}`},
		`{{ if eq .a "}}" | not }}x{{ end }}`:          {`{{ if eq .a "}}" | not }}`},
		`{{ .Release.Name | trunc 1 }}`:                {`{{ .Release.Name | trunc 1 }}`},
		`{{/* " */}}{{ fail .a }}{{/* " */}}`:          {`{{ fail .a }}`, `{{/* " */}}`},
		`{{ "{{ fail .a }}" }}`:                        {`{{ "{{ fail .a }}" }}`},
		`{{ "{" }}{ fail .a }}`:                        {`{{ "{" }}`},
		`{{ "{{ " | print (fail .a) | eq " }}" }}`:     {`{{ "{{ " | print (fail .a) | eq " }}" }}`},
		`{{ if hasPrefix "a" .Values.token # unclosed`: {`{{ if hasPrefix "a" .Values.token # unclosed`},
	} {
		for _, value := range []any{text, map[string]any{"a": []any{text}}, map[string]any{text: map[string]any{}}} {
			if got := slices.Sorted(maps.Keys(actions.Helm(value))); !slices.Equal(got, want) {
				t.Errorf("%v has the actions %q, want %q", value, got, want)
			}
		}
	}
}

func TestTheTextAroundActionsDoesNotMatter(t *testing.T) {
	base := actions.ResourceSet("name: << inputs.name >>\nimage: shop:1.0")
	if !actions.ResourceSet("name: << inputs.name >>\nimage: shop:1.1\nalias: << inputs.name >>").Within(base) {
		t.Error("an edit beside an action counts as a new one")
	}
	if actions.ResourceSet("name: << inputs.name | trunc 1 >>").Within(base) {
		t.Error("an edited action counts as known")
	}
}
