// Package jsonreport writes a result in the JSON form that programs rely on.
// Members may be added, but none may change or go.
package jsonreport

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode/utf16"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

type report struct {
	Version    int               `json:"version"`
	Conclusion result.Conclusion `json:"conclusion"`
	Complete   bool              `json:"complete"`
	Checked    []result.Share    `json:"checked"`
	Counts     counts            `json:"counts"`
	Drift      result.Counts     `json:"drift"`
	Clusters   []cluster         `json:"clusters"`
	Owners     []owner           `json:"owners"`
	Changes    []Change          `json:"changes"`
	Held       []Change          `json:"held"`
	Images     []image           `json:"images"`
	Secrets    []secret          `json:"secrets"`
	Findings   []finding         `json:"findings"`
}

type counts struct {
	result.Counts
	Unchanged int `json:"unchanged"`
}

type cluster struct {
	Name      string     `json:"name"`
	Required  bool       `json:"required"`
	Counts    counts     `json:"counts"`
	Error     string     `json:"error,omitempty"`
	Unchecked []string   `json:"unchecked,omitempty"`
	Unapplied int        `json:"unapplied,omitempty"`
	Stages    [][]string `json:"stages,omitempty"`
}

type owner struct {
	Cluster string       `json:"cluster"`
	ID      string       `json:"id"`
	Outcome kube.Outcome `json:"outcome"`
	Release string       `json:"release,omitempty"`
	Hooks   []string     `json:"hooks,omitempty"`
}

// A Change is an element of the members changes and held.
type Change struct {
	Cluster    string          `json:"cluster"`
	Owner      string          `json:"owner"`
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Namespace  string          `json:"namespace,omitempty"`
	Name       string          `json:"name"`
	Action     kube.Action     `json:"action"`
	Cause      string          `json:"cause"`
	Verified   string          `json:"verified"`
	Restarts   bool            `json:"restarts,omitempty"`
	Fields     []field         `json:"fields,omitzero"`
	Manifest   json.RawMessage `json:"manifest,omitempty"`
	Summary    []string        `json:"summary,omitempty"`
	Versions   []version       `json:"versions,omitempty"`
	File       string          `json:"file,omitempty"`
	Line       int             `json:"line,omitempty"`
}

type field struct {
	Path     string          `json:"path"`
	Before   json.RawMessage `json:"before,omitempty"`
	After    json.RawMessage `json:"after,omitempty"`
	Volatile bool            `json:"volatile,omitempty"`
}

type image struct {
	Cluster    string   `json:"cluster"`
	Repository string   `json:"repository"`
	Before     string   `json:"before,omitempty"`
	After      string   `json:"after,omitempty"`
	Cause      string   `json:"cause"`
	Objects    []string `json:"objects"`
}

type secret struct {
	Cluster   string `json:"cluster"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	ExitCode  int    `json:"exitCode"`
	Reason    string `json:"reason"`
}

type finding struct {
	Rule       string       `json:"rule"`
	Level      result.Level `json:"level"`
	Cluster    string       `json:"cluster,omitempty"`
	Owner      string       `json:"owner,omitempty"`
	Object     string       `json:"object,omitempty"`
	Message    string       `json:"message"`
	Hint       string       `json:"hint,omitempty"`
	File       string       `json:"file,omitempty"`
	Line       int          `json:"line,omitempty"`
	Old        bool         `json:"old,omitempty"`
	Review     bool         `json:"review,omitempty"`
	AcceptedBy []string     `json:"acceptedBy,omitempty"`
	Objects    []string     `json:"objects,omitempty"`
	Items      []string     `json:"items,omitempty"`
}

// Write writes r to w.
func Write(w io.Writer, r *result.Result) error {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(reportOf(r)); err != nil {
		return fmt.Errorf("encode the report: %w", err)
	}
	_, err := io.WriteString(w, escapeHidden(out.String()))
	return err
}

// escapeHidden escapes what JSON allows in strings and a terminal would obey.
func escapeHidden(encoded string) string {
	var b strings.Builder
	b.Grow(len(encoded))
	for _, r := range encoded {
		if r == '\n' || !prose.Hidden(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

func reportOf(r *result.Result) report {
	out := report{
		Version: 1, Conclusion: r.Conclusion(), Complete: r.Complete(), Checked: append([]result.Share{}, result.Coverage(r.Plan)...),
		Clusters: []cluster{}, Owners: []owner{}, Changes: []Change{}, Held: []Change{},
		Images: []image{}, Secrets: []secret{}, Findings: []finding{},
	}
	for _, c := range r.Plan.Clusters {
		out.add(r.Plan, c)
	}
	for _, f := range r.Findings {
		out.Findings = append(out.Findings, finding{
			Rule: f.Rule, Level: f.Level, Cluster: f.Cluster, Owner: f.Owner, Object: f.Object,
			Message: f.PlainMessage(), Hint: f.PlainHint(), File: f.File, Line: f.Line,
			Old: f.Old, Review: f.Review, AcceptedBy: f.AcceptedBy, Objects: f.Objects, Items: f.Items,
		})
	}
	return out
}

func (out *report) add(plan kube.Plan, c kube.ClusterPlan) {
	row := cluster{Name: c.Name, Required: !c.Optional, Error: c.Err, Unchecked: c.Unchecked, Unapplied: c.Unapplied, Stages: c.Stages}
	row.Counts.Unchanged = c.Unchanged
	out.Counts.Unchanged += c.Unchanged
	for _, o := range c.Owners {
		out.Owners = append(out.Owners, owner{c.Name, o.ID, o.Outcome, o.Release, o.Hooks})
	}
	for _, ch := range c.Changes {
		out.Changes = append(out.Changes, ChangeOf(plan, c, ch))
		row.Counts.Add(ch.Action)
		out.Counts.Add(ch.Action)
		if ch.Drift {
			out.Drift.Add(ch.Action)
		}
	}
	for _, ch := range c.Held {
		out.Held = append(out.Held, ChangeOf(plan, c, ch))
	}
	for _, s := range c.Secrets {
		out.Secrets = append(out.Secrets, secret{c.Name, s.Namespace, s.Name, s.ExitCode, s.Reason})
	}
	out.Images = append(out.Images, imagesOf(c)...)
	out.Clusters = append(out.Clusters, row)
}

func imagesOf(c kube.ClusterPlan) []image {
	var images []image
	for _, group := range result.GroupVersions(c.Versions) {
		v := group[0]
		if v.Kind != kube.ImageVersion || v.Held {
			continue
		}
		out := image{Cluster: c.Name, Repository: v.Name, Before: v.Before, After: v.After, Cause: causeOf(v.Drift)}
		for _, v := range group {
			out.Objects = append(out.Objects, v.Object.String())
		}
		images = append(images, out)
	}
	return images
}

func causeOf(drift bool) string {
	if drift {
		return "drift"
	}
	return "pr"
}

// ChangeOf returns a change on a cluster as the JSON has it.
func ChangeOf(plan kube.Plan, on kube.ClusterPlan, c kube.Change) Change {
	out := Change{
		Cluster: on.Name, Owner: c.Owner, Versions: versionsOf(plan, on, c),
		APIVersion: c.Object.APIVersion, Kind: c.Object.Kind, Namespace: c.Object.Namespace, Name: c.Object.Name,
		Action: c.Action, Cause: causeOf(c.Drift), Verified: c.Verified, Restarts: c.Restarts,
		Manifest: c.Manifest, Summary: c.Summary, File: c.File, Line: c.Line,
	}
	if c.Object.APIVersion != "v1" || c.Object.Kind != "Secret" {
		out.Fields = []field{}
	}
	for _, f := range c.Fields {
		out.Fields = append(out.Fields, field{f.Path, f.Before, f.After, f.Volatile})
	}
	return out
}
