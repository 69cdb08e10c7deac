package takeover

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// ownership says who holds the fields beneath one node of an object.
type ownership struct {
	// taken are the fields of the managers that the controller takes over, and kept are all others'.
	taken, kept *fieldpath.Set
	// freeKeys are known to be keys of a free-form map, rather than fields that a schema declares.
	freeKeys *fieldpath.Set
}

func (c Controller) readOwnership(obj *unstructured.Unstructured) (ownership, error) {
	o := ownership{
		taken:    fieldpath.NewSet(),
		kept:     fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "name")),
		freeKeys: fieldpath.NewSet(),
	}
	for _, entry := range obj.GetManagedFields() {
		fields, err := fieldsOf(entry)
		if err != nil {
			return ownership{}, err
		}
		if entry.Operation == metav1.ManagedFieldsOperationApply {
			// An apply owns a free key along with what it holds, but of a declared field only the content.
			o.freeKeys = o.freeKeys.Union(fields.Difference(fields.Leaves()))
		}
		if !c.isOwn(entry) {
			fields = fields.Difference(c.leftoverFields())
		}
		if c.isTaken(entry) {
			o.taken = o.taken.Union(fields)
		} else {
			o.kept = o.kept.Union(fields)
		}
	}
	return o, nil
}

func (o ownership) beneath(step fieldpath.PathElement) ownership {
	return ownership{o.taken.WithPrefix(step), o.kept.WithPrefix(step), o.freeKeys.WithPrefix(step)}
}

// orphans reports whether the child at step is left with no owner. As on the server, owning part of
// a declared field counts as owning the field, which does not hold for list items and free keys.
// No schema is at hand, so a name counts as declared unless an apply has shown otherwise.
func (o ownership) orphans(step fieldpath.PathElement) bool {
	declared := step.FieldName != nil && !o.freeKeys.Members.Has(step)
	owns := func(fields *fieldpath.Set) bool {
		return fields.Members.Has(step) || declared && !fields.WithPrefix(step).Empty()
	}
	return owns(o.taken) && !owns(o.kept)
}

// A pruner removes values from an object, and keeps their pointers.
type pruner struct{ removed, emptied []string }

// prune returns node without its orphans. It changes maps in place. desired is what Git has at the same place.
func (p *pruner) prune(node, desired any, pointer string, o ownership) any {
	switch node := node.(type) {
	case map[string]any:
		p.pruneMap(node, desired, pointer, o)
	case []any:
		return p.pruneList(node, desired, pointer, o)
	}
	return node
}

// pruneMap also removes what it empties, unless Git declares that empty.
func (p *pruner) pruneMap(fields map[string]any, desired any, pointer string, o ownership) {
	for name, child := range fields {
		step := fieldpath.PathElement{FieldName: &name}
		at, wanted, inner := join(pointer, name), firstChild(desired, step), o.beneath(step)
		switch {
		case o.orphans(step) && wanted == nil:
			p.record(child, at)
			delete(fields, name)
		case !inner.taken.Empty() && !isEmpty(child):
			fields[name] = p.prune(child, wanted, at, inner)
			if !isEmpty(fields[name]) {
				continue
			}
			p.emptied = append(p.emptied, at)
			if wanted == nil {
				delete(fields, name)
			}
		}
	}
}

func (p *pruner) pruneList(list []any, desired any, pointer string, o ownership) []any {
	rest := make([]any, 0, len(list))
	for i, item := range list {
		at := join(pointer, strconv.Itoa(i))
		switch step, ok := stepTo(item, o.taken); {
		case !ok:
			rest = append(rest, item)
		case o.orphans(step):
			p.removed = append(p.removed, at)
		default:
			rest = append(rest, p.prune(item, firstChild(desired, step), at, o.beneath(step)))
		}
	}
	return rest
}

// dropLeftovers removes the leftovers that Git does not put back.
func (p *pruner) dropLeftovers(obj, desired *unstructured.Unstructured, leftovers []leftover) {
	for _, l := range leftovers {
		path := []string{"metadata", l.section, l.key}
		if !has(obj, path...) || has(desired, path...) {
			continue
		}
		p.removed = append(p.removed, join("/metadata/"+l.section, l.key))
		unstructured.RemoveNestedField(obj.Object, path...)
		if section, _, _ := unstructured.NestedFieldNoCopy(obj.Object, path[:2]...); isEmpty(section) {
			unstructured.RemoveNestedField(obj.Object, path[:2]...)
		}
	}
}

func (p *pruner) record(node any, pointer string) {
	fields, _ := node.(map[string]any)
	if len(fields) == 0 {
		p.removed = append(p.removed, pointer)
	}
	for name, child := range fields {
		p.record(child, join(pointer, name))
	}
}

func isEmpty(node any) bool {
	switch node := node.(type) {
	case map[string]any:
		return len(node) == 0
	case []any:
		return len(node) == 0
	}
	return false
}
