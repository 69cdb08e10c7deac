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
		os.WriteFile(d.file+".txtar", txtar.Format(archive), 0o644), os.WriteFile(d.file+".txt", fmt.Appendf(nil, "The history:\n%s\n%s", d.history, d.describe()), 0o644))
}

func (c comparison) describe() string {
	var text strings.Builder
	fmt.Fprintf(&text, "The disagreement:\n%s\n\nWhat the controllers did:\n", strings.Join(c.Faults, "\n"))
	for _, owner := range slices.Sorted(maps.Keys(c.truth.Messages)) {
		fmt.Fprintf(&text, "%s fails: %s\n", owner, c.truth.Messages[owner])
	}
	for _, change := range c.truth.Changes {
		fmt.Fprintln(&text, change.Action, change.Object, strings.Join(change.Fields, " "))
	}
	fmt.Fprintf(&text, "stuck %v, restarted %v\n\nThe plan:\n%s", c.truth.Stuck, c.truth.Restarted, c.text)
	return text.String()
}
