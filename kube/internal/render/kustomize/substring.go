package kustomize

import (
	"slices"
	"strconv"

	"github.com/fluxcd/pkg/envsubst/parse"

	"github.com/preflux/preflux/kube/internal/fault"
)

// checkSubstrings returns an error if text has a substring expression on which the controller crashes.
// The library that preflux links has the fix, so it cannot show the crash itself.
func (b *build) checkSubstrings(text string) error {
	if !b.job.NoNegativeLengths {
		return nil
	}
	tree, err := parse.Parse(text)
	if err != nil || !b.hasNegativeLength(tree.Root) {
		return err
	}
	return fault.Failf("kustomize-controller before 1.9.5 crashes on a substring with a negative length, such as ${NAME:0:-1}").
		Fix("Give a positive length, or upgrade Flux. If the expression is meant for a shell, write $${ in place of ${.")
}

func (b *build) hasNegativeLength(node parse.Node) bool {
	switch node := node.(type) {
	case *parse.ListNode:
		return slices.ContainsFunc(node.Nodes, b.hasNegativeLength)
	case *parse.FuncNode:
		if node.Name == ":" && len(node.Args) == 2 {
			offset, isNumber := number(node.Args[0])
			// A substring that ends past the value is empty in every version.
			if length, _ := number(node.Args[1]); isNumber && length < 0 && offset+length < len(b.job.Vars[node.Param]) {
				return true
			}
		}
		return slices.ContainsFunc(node.Args, b.hasNegativeLength)
	}
	return false
}

func number(node parse.Node) (int, bool) {
	text, ok := node.(*parse.TextNode)
	if !ok {
		return 0, false
	}
	n, err := strconv.Atoi(text.Value)
	return n, err == nil
}
