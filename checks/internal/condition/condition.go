// Package condition evaluates CEL expressions over one change of the JSON report.
package condition

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/preflux/preflux/checks/internal/jsonreport"
)

// costLimit is the one that Kubernetes gives an expression, and takes about a tenth of a second to reach.
const costLimit = 1_000_000

const changeType, fieldType, versionType, runType = "preflux.Change", "preflux.Field", "preflux.Version", "preflux.Run"

// members declares the JSON's objects, so that a misspelt member does not compile.
var members = map[string]map[string]*cel.Type{
	changeType: {
		"cluster": cel.StringType, "owner": cel.StringType,
		"apiVersion": cel.StringType, "kind": cel.StringType, "namespace": cel.StringType, "name": cel.StringType,
		"action": cel.StringType, "cause": cel.StringType, "verified": cel.StringType, "restarts": cel.BoolType,
		"fields": cel.ListType(cel.ObjectType(fieldType)), "manifest": cel.DynType, "summary": cel.ListType(cel.StringType),
		"file": cel.StringType, "line": cel.IntType, "versions": cel.ListType(cel.ObjectType(versionType)),
	},
	versionType: {"kind": cel.StringType, "name": cel.StringType, "version": cel.StringType, "elsewhere": cel.ListType(cel.ObjectType(runType))},
	runType:     {"cluster": cel.StringType, "state": cel.StringType, "since": cel.StringType, "days": cel.IntType},
	fieldType:   {"path": cel.StringType, "before": cel.DynType, "after": cel.DynType, "volatile": cel.BoolType},
}

// A provider adds members to CEL's own types. Their values are plain maps.
type provider struct{ types.Provider }

func (p provider) FindStructType(name string) (*types.Type, bool) {
	if members[name] == nil {
		return p.Provider.FindStructType(name)
	}
	return types.NewTypeTypeWithParam(cel.ObjectType(name)), true
}

func (p provider) FindStructFieldNames(name string) ([]string, bool) {
	return slices.Sorted(maps.Keys(members[name])), members[name] != nil
}

func (p provider) FindStructFieldType(name, member string) (*types.FieldType, bool) {
	declared, found := members[name][member]
	return &types.FieldType{Type: declared}, found
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	base, err := cel.NewEnv(ext.Strings(), cel.OptionalTypes())
	if err != nil {
		return nil, err
	}
	return base.Extend(cel.CustomTypeProvider(provider{base.CELTypeProvider()}), cel.Variable("change", cel.ObjectType(changeType)))
})

// A Condition is a compiled expression. It is safe for concurrent use.
type Condition struct{ program cel.Program }

// Compile checks an expression's syntax and types, and its regular expressions.
func Compile(expression string) (*Condition, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(expression)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("the CEL expression has a mistake at %d:%d: %s", first.Location.Line(), first.Location.Column()+1, first.Message)
	}
	if result := ast.OutputType(); !result.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("the CEL expression gives a %s, and must give true or false", result)
	}
	program, err := env.Program(ast, cel.CostLimit(costLimit), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, fmt.Errorf("the CEL expression has a mistake: %w", err)
	}
	return &Condition{program}, nil
}

// Holds reports whether a change meets the condition.
func (c *Condition) Holds(change jsonreport.Change) (bool, error) {
	value, err := valueOf(change)
	if err != nil {
		return false, err
	}
	result, _, err := c.program.Eval(map[string]any{"change": value})
	if err != nil {
		return false, err
	}
	holds, isBool := result.Value().(bool)
	if !isBool {
		return false, errors.New("the expression gives neither true nor false")
	}
	return holds, nil
}

// valueOf returns a change's JSON with empty values for the members that it leaves out,
// so that a test of the namespace does not fail on an object that has none.
func valueOf(change jsonreport.Change) (map[string]any, error) {
	data, err := json.Marshal(change)
	if err != nil {
		return nil, err
	}
	value := map[string]any{}
	if err := json.Unmarshal(data, &value); err != nil {
		return nil, err
	}
	fill(value, map[string]any{"namespace": "", "restarts": false, "fields": []any{}, "summary": []any{}, "versions": []any{}, "file": "", "line": 0})
	for _, field := range value["fields"].([]any) {
		fill(field.(map[string]any), map[string]any{"volatile": false})
	}
	return value, nil
}

func fill(object, defaults map[string]any) {
	for name, value := range defaults {
		if _, present := object[name]; !present {
			object[name] = value
		}
	}
}
