package secretuse

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/takeover"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A Field is a place in an object that holds a secret.
type Field struct {
	Path diff.Path
	// Name says which secret that is, as far as that is known, and where.
	Name redact.Text
}

// Names returns the names of some fields.
func Names(fields []Field) []redact.Text {
	return redact.Each(fields, func(f Field) redact.Text { return f.Name })
}

// NamesIn is [Names] for a note on another object than the one that has the fields.
func NamesIn(id flux.ID, fields []Field) []redact.Text {
	return redact.Each(fields, func(f Field) redact.Text { return redact.Sprintf("%s (%s)", f.Name, Name(id)) })
}

// Name names an object within a sentence.
func Name(id flux.ID) redact.Text {
	if id.Namespace == "" {
		return redact.Sprintf("%s %s", redact.Kind(id.GroupKind), redact.Name(id))
	}
	return redact.Sprintf("%s %s/%s", redact.Kind(id.GroupKind), redact.Namespace(id), redact.Name(id))
}

var variable = regexp.MustCompile(`\$\{#?(\w+)`)

// FieldsOf returns the fields of a rendered object that are derived from a secret.
func FieldsOf(object mask.Object) (fields []Field) {
	withheld := object.WithoutSecrets() // Which fields there are must not depend on the secret's form.
	lens := redact.NewLens(flux.IDOf(object.Real), withheld)
	for _, part := range withheld.Parts() {
		what := redact.Const("a secret")
		if object.Template != nil {
			template, _ := part.Path.Get(object.Template.Object)
			text, _ := template.(string)
			if names := variable.FindAllStringSubmatch(text, 2); len(names) == 1 {
				what = redact.Sprintf("the variable %s", redact.PublicWords(names[0][1]))
			}
		}
		fields = append(fields, Field{part.Path, redact.Sprintf("%s in %s", what, lens.Path(part.Path))})
	}
	for _, part := range object.Parts() {
		if !slices.ContainsFunc(fields, func(f Field) bool { return part.Path.Within(f.Path) }) {
			fields = append(fields, Field{part.Path, redact.Const("a key that is made of a secret")})
		}
	}
	return fields
}

// FieldsOver returns the secret fields of an object once its rendered forms are applied over its live one,
// which may be nil. A string that someone has written to the cluster, and that no form explains, may be a secret too.
func FieldsOver(live *unstructured.Unstructured, forms ...mask.Object) (fields []Field) {
	for _, form := range forms {
		fields = append(fields, FieldsOf(form)...)
	}
	if live == nil {
		return fields
	}
	public := map[string]bool{} // The server copies some values to other fields.
	for _, form := range forms {
		for _, text := range mask.Strings(form.StandIn.Object) {
			public[text] = true
		}
	}
	lens, managersOf := mask.NewLens(forms...), takeover.ManagersOf(live)
	diff.Walk(live.Object, func(path diff.Path, leaf any) {
		if text, isText := leaf.(string); !isText || public[text] || isBookkeeping(path) || lens.Value(path, leaf) == leaf {
			return
		}
		written := slices.ContainsFunc(managersOf(path.Pointer()), func(manager string) bool { return manager != "kube-controller-manager" })
		if written && !slices.ContainsFunc(fields, func(f Field) bool { return path.Within(f.Path) }) {
			fields = append(fields, Field{path, redact.Const("a value that Git does not explain")})
		}
	})
	return fields
}

// isBookkeeping reports whether a field is one that Kubernetes, Helm or a controller keeps for itself.
func isBookkeeping(path diff.Path) bool {
	key := path[len(path)-1].Key
	isOwn := strings.Contains(key, "kubernetes.io/") || strings.Contains(key, "helm.sh/") || strings.Contains(key, "fluxcd.")
	return path.Under("status") || isOwn && key != corev1.LastAppliedConfigAnnotation ||
		path.Under("metadata") && !path.Under("metadata", "labels") && !path.Under("metadata", "annotations")
}
