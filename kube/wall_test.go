package kube

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

func TestAResultCanHoldNoPlainText(t *testing.T) {
	var check func(path string, leaf reflect.Type)
	check = func(path string, leaf reflect.Type) {
		switch kind := leaf.Kind(); {
		case leaf == reflect.TypeFor[redact.Text](), kind == reflect.Bool, kind == reflect.Int:
		case kind == reflect.Slice:
			check(path+"[]", leaf.Elem())
		case kind == reflect.Struct:
			for field := range leaf.Fields() {
				check(path+"."+field.Name, field.Type)
			}
		default:
			t.Errorf("%s is of type %s; make it a redact.Text", path, leaf)
		}
	}
	check("result.Cluster", reflect.TypeFor[result.Cluster]())
}

func TestOnlyPublishSealsALedger(t *testing.T) {
	var sealers []string
	err := filepath.WalkDir(".", func(name string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			inspect(t, name, func(node ast.Node) {
				if selector, ok := node.(*ast.SelectorExpr); ok && selector.Sel.Name == "Seal" {
					sealers = append(sealers, name)
				}
			})
		}
		return err
	})
	if err != nil || !slices.Equal(sealers, []string{"publish.go"}) {
		t.Errorf("ledgers are sealed in %q (%v)", sealers, err)
	}
}

func inspect(t *testing.T, name string, visit func(ast.Node)) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(file) {
		visit(node)
	}
}
