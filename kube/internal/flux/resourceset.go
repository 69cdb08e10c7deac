package flux

import (
	"encoding/json"
	"regexp"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// OperatorPrefix begins the keys of Flux Operator's annotations.
const OperatorPrefix = OperatorGroup + "/"

// The annotations with which a ResourceSet takes data from ConfigMaps and Secrets, and the one in which it puts a checksum.
const (
	CopyFrom              = OperatorPrefix + "copyFrom"
	ConvertKubeConfigFrom = OperatorPrefix + "convertKubeConfigFrom"
	ChecksumFrom          = OperatorPrefix + "checksumFrom"
	Checksum              = OperatorPrefix + "checksum"
)

// A ResourceSet holds the fields of that kind's spec which shape its objects.
type ResourceSet struct {
	Templates
	Steps         []Templates       `json:"steps"`
	Inputs        []json.RawMessage `json:"inputs"`
	InputsFrom    []ProviderRef     `json:"inputsFrom"`
	InputStrategy struct {
		Name                  string `json:"name"`
		IncludeEmptyProviders bool   `json:"includeEmptyProviders"`
	} `json:"inputStrategy"`
	CommonMetadata *kustomizev1.CommonMetadata `json:"commonMetadata"`
}

// Templates are those of a ResourceSet, or of one of its steps.
type Templates struct {
	Resources         []json.RawMessage `json:"resources,omitempty"`
	ResourcesTemplate string            `json:"resourcesTemplate,omitempty"`
}

// Empty reports whether there is no template.
func (t Templates) Empty() bool { return len(t.Resources) == 0 && t.ResourcesTemplate == "" }

// A ProviderRef picks ResourceSetInputProviders in the set's namespace.
type ProviderRef struct {
	Name     string                `json:"name"`
	Selector *metav1.LabelSelector `json:"selector"`
}

// ReadResourceSet reads a ResourceSet's spec.
func ReadResourceSet(object *unstructured.Unstructured) (*ResourceSet, error) {
	var typed struct {
		Spec ResourceSet `json:"spec"`
	}
	if err := read(object, &typed); err != nil {
		return nil, err
	}
	return &typed.Spec, nil
}

// IsStatic reports whether a ResourceSetInputProvider has its inputs in its spec. Any other asks an outside service.
func IsStatic(provider *unstructured.Unstructured) bool {
	return StringAt(provider, "spec", "type") == "Static"
}

// OperatorSuspends reports whether Flux Operator leaves one of its own objects alone.
func OperatorSuspends(object *unstructured.Unstructured) bool {
	return strings.EqualFold(object.GetAnnotations()[OperatorNoReconcile.key], OperatorNoReconcile.value)
}

// OperatorForces reports whether a ResourceSet recreates all its objects on an immutable field.
func OperatorForces(set *unstructured.Unstructured) bool {
	return strings.EqualFold(set.GetAnnotations()[OperatorForce.key], OperatorForce.value)
}

var takesData = regexp.MustCompile(CopyFrom + "|" + ConvertKubeConfigFrom + "|" + ChecksumFrom)

// readOperatorFields fills in what Flux Operator's kinds say in a way of their own. data is the whole object.
func (o *Owner) readOperatorFields(in *ownerJSON, data []byte) {
	o.Suspended = strings.EqualFold(in.Metadata.Annotations.Reconcile, OperatorNoReconcile.value)
	if len(in.Spec.InputsFrom) > 0 {
		o.InputKinds = append(o.InputKinds, ProviderKind)
	}
	// A provider's inputs may hold the annotations too.
	if len(in.Spec.InputsFrom) > 0 || takesData.Match(data) {
		o.InputKinds = append(o.InputKinds, ConfigMapKind, SecretKind)
	}
	o.ReadsSecrets = len(o.InputKinds) > 0 || o.Parent == ID{} && o.ID.GroupKind == ResourceSetKind
	o.DependsOn, o.ReadyByExpr = nil, nil
	for _, dependency := range in.Spec.DependsOn {
		id := ID{schema.FromAPIVersionAndKind(dependency.APIVersion, dependency.Kind).GroupKind(), dependency.Namespace, dependency.Name}
		if !dependency.Ready || !id.IsOwner() {
			o.Requires = append(o.Requires, id)
			continue
		}
		if o.DependsOn = append(o.DependsOn, id); dependency.ReadyExpr != "" {
			o.ReadyByExpr = append(o.ReadyByExpr, id)
		}
	}
}
