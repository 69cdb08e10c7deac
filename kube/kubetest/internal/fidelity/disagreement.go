package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/txtar"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/controllers"
	"github.com/preflux/preflux/kube/kubetest/internal/generator"
)

// A disagreement is a merge whose plan was not what the controllers did.
type disagreement struct {
	// file is where it is saved, without an extension.
	file string
	// history ends with the merge.
	history generator.History
	comparison
}

// save writes a scenario for the recorder, and beside it the plan and the truth.
func (d disagreement) save() error {
	scenario, err := d.history.Scenario(generator.Names{Prefix: "shop", Home: controllers.Namespace, URL: kubetest.RepoURL})
	if err != nil {
		return err
	}
	scenario.Comment = "A generated merge.\n\n"
	if slices.ContainsFunc(d.Faults, func(fault string) bool {
		return strings.HasPrefix(fault, "pod-refused") || strings.HasPrefix(fault, "restarts")
	}) {
		scenario.Comment += "workloads: yes\n"
	}
	archive, err := scenario.Archive()
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(d.file), 0o750),
		os.WriteFile(d.file+".txtar", txtar.Format(archive), 0o644), os.WriteFile(d.file+".txt", []byte(d.describe()), 0o644))
}

func (d disagreement) describe() string {
	var text strings.Builder
	fmt.Fprintf(&text, "The history:\n%s\nThe disagreement:\n%s\n\nWhat the controllers did:\n", d.history, strings.Join(d.Faults, "\n"))
	for _, owner := range slices.Sorted(maps.Keys(d.truth.Messages)) {
		fmt.Fprintf(&text, "%s fails: %s\n", owner, d.truth.Messages[owner])
	}
	for _, change := range d.truth.Changes {
		fmt.Fprintln(&text, change.Action, change.Object, strings.Join(change.Fields, " "))
	}
	fmt.Fprintf(&text, "stuck %v, restarted %v\n\nThe plan:\n%s", d.truth.Stuck, d.truth.Restarted, d.text)
	return text.String()
}
