package kubetest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/txtar"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The repository of every recorded case.
const (
	RepoURL    = "https://github.com/acme/fleet"
	BaseBranch = "main"
	HeadBranch = "pr"
)

// Case is a pull request that was merged under real Flux. testdata/cases/README.md has the format.
type Case struct {
	Name  string
	About string
	// Header holds the expectations of the product, such as Header["rule"] = {"dry-run error"}.
	Header map[string][]string
	// Base is the repository before the pull request, by path. Head is what the pull request
	// writes, and Removed the files and folders that it deletes.
	Base, Head map[string]string
	Removed    []string
	// Live is the cluster before the merge.
	Live  []*unstructured.Unstructured
	Truth Truth
	// Generated is set for a merge that was not recorded in a file. Live then holds the objects after it too.
	Generated *Circumstances
}

// Truth is what Flux did after the merge.
type Truth struct {
	// Failed names the owners whose reconcile failed, sorted, as Kind/namespace/name.
	Failed []string `json:"failed"`
	// Messages holds their errors.
	Messages map[string]string `json:"messages,omitempty"`
	Changes  []Change          `json:"changes"`
	// Stuck names the workloads that were short of Pods after the merge, Fragile those that were so
	// once every Pod had been deleted, and Restarted those whose Pods were replaced. Each is sorted,
	// and nil where it was not recorded.
	Stuck     []string `json:"stuck,omitzero"`
	Fragile   []string `json:"fragile,omitzero"`
	Restarted []string `json:"restarted,omitzero"`
}

// Change is what Flux did to one object.
type Change struct {
	// Object is Kind/namespace/name, or Kind/name.
	Object string `json:"object"`
	Action string `json:"action"`
	// Fields are JSON pointers that stop at lists. They are nil where they were not recorded.
	Fields []string `json:"fields,omitzero"`
}

// readCases reads the cases in testdata/cases whose names match the pattern. No match is an error.
func readCases(pattern string) ([]*Case, error) {
	paths, err := filepath.Glob(filepath.Join(Root(), "testdata", "cases", pattern+".txtar"))
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("no recorded case matches %q", pattern)
	}
	cases := make([]*Case, len(paths))
	for i, path := range paths {
		if cases[i], err = ReadCase(path); err != nil {
			return nil, err
		}
	}
	return cases, nil
}

// ReadCase reads a case from any file.
func ReadCase(path string) (*Case, error) {
	archive, err := txtar.ParseFile(path)
	if err != nil {
		return nil, err
	}
	about, header, _ := strings.Cut(string(archive.Comment), "\n\n")
	c := &Case{
		Name:   strings.TrimSuffix(filepath.Base(path), ".txtar"),
		About:  strings.TrimSpace(about),
		Header: map[string][]string{},
		Base:   map[string]string{},
		Head:   map[string]string{},
	}
	for line := range strings.SplitSeq(header, "\n") {
		if key, value, ok := strings.Cut(line, ": "); ok {
			c.Header[key] = append(c.Header[key], value)
		}
	}
	for _, file := range archive.Files {
		if err := c.add(file); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", path, file.Name, err)
		}
	}
	return c, nil
}

func (c *Case) add(file txtar.File) (err error) {
	switch part, path, _ := strings.Cut(file.Name, "/"); part {
	case "base":
		c.Base[path] = string(file.Data)
	case "head":
		c.Head[path] = string(file.Data)
	case "removed":
		c.Removed = strings.Fields(string(file.Data))
	case "live.jsonl":
		c.Live, err = Objects(string(file.Data))
	case "truth.json":
		err = json.Unmarshal(file.Data, &c.Truth)
	case "earlier", "kubectl": // Only the recorder needs to know how the cluster came to be.
	default:
		err = fmt.Errorf("a case has no part %q", part)
	}
	return err
}

// Options returns those of the cluster that the case was recorded on.
func (c *Case) Options() Options {
	options := Options{ServiceAccounts: c.Truth.Stuck != nil}
	// Once a policy with parameters has been deleted, the server shows a later one stale parameters of that kind.
	if slices.ContainsFunc(c.Live, func(obj *unstructured.Unstructured) bool {
		kind, _, _ := unstructured.NestedString(obj.Object, "spec", "paramKind", "kind")
		return kind != ""
	}) {
		options.Only = c.Name
	}
	return options
}

// commit makes the case's repository in dir: the base on BaseBranch, tagged v1, and the pull request
// on HeadBranch, which is left checked out. The commits have the ids that the recorded status names.
func (c *Case) commit(ctx context.Context, dir string) error {
	repo, err := NewRepo(ctx, dir)
	if err != nil {
		return err
	}
	if _, err := repo.Commit(ctx, "base", c.Base); err != nil {
		return err
	}
	for _, args := range [][]string{{"tag", "v1"}, {"checkout", "-b", HeadBranch}} {
		if _, err := repo.Git(ctx, args...); err != nil {
			return err
		}
	}
	for _, path := range c.Removed {
		if err := os.RemoveAll(filepath.Join(dir, path)); err != nil {
			return err
		}
	}
	_, err = repo.Commit(ctx, "head", c.Head)
	return err
}
