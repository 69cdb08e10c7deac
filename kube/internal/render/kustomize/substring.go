package kustomize

import (
	"strconv"

	"github.com/fluxcd/pkg/envsubst/parse"

	"github.com/preflux/preflux/kube/internal/fault"
)

// checkSubstrings returns an error if text has a substring expression on which the controller crashes.
// The library that preflux links has the fix, so it cannot show the crash itself.
func (b *build) checkSubstrings(text string, vars map[string]string) error {
	if !b.job.NoNegativeLengths {
		return nil
	}
	tree, err := parse.Parse(text)
	if err != nil || !hasNegativeLength(tree.Root, vars) {
		return err
	}
	return fault.Failf("kustomize-controller before 1.9.5 crashes on a substring with a negative length, such as ${NAME:0:-1}").
		Fix("Give a positive length, or upgrade Flux. If the expression is meant for a shell, write $${ in place of ${.")
}

func hasNegativeLength(root parse.Node, vars map[string]string) (has bool) {
	eachExpression(root, func(node *parse.FuncNode) {
		if node.Name == ":" && len(node.Args) == 2 {
			offset, isNumber := number(node.Args[0])
			length, _ := number(node.Args[1])
			// A substring that ends past the value is empty in every version.
			has = has || isNumber && length < 0 && offset+length < len(vars[node.Param])
		}
	})
	return has
}

func number(node parse.Node) (int, bool) {
	text, ok := node.(*parse.TextNode)
	if !ok {
		return 0, false
	}
	n, err := strconv.Atoi(text.Value)
	return n, err == nil
}
