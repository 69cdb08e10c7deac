package flux

import (
	"cmp"
	"reflect"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/render/anchors"
)

// An Instance holds the fields of a FluxInstance's spec that bear on what Flux applies.
type Instance struct {
	Distribution struct {
		Version string `json:"version"`
	} `json:"distribution"`
	Cluster struct {
		Multitenant    bool   `json:"multitenant"`
		DefaultAccount string `json:"tenantDefaultServiceAccount"`
	} `json:"cluster"`
	Kustomize struct {
		Patches []kustomize.Patch `json:"patches"`
	} `json:"kustomize"`
	CommonMetadata *kustomizev1.CommonMetadata `json:"commonMetadata"`
	// Sync is nil if the instance makes no root.
	Sync *Sync `json:"sync"`
}

// A Sync describes the root Kustomization and its source.
type Sync struct {
	Name       string           `json:"name"`
	Interval   *metav1.Duration `json:"interval"`
	Kind       string           `json:"kind"`
	URL        string           `json:"url"`
	Ref        string           `json:"ref"`
	Path       string           `json:"path"`
	PullSecret string           `json:"pullSecret"`
	Provider   string           `json:"provider"`
}

// ReadInstance reads a FluxInstance's spec, and fills in the name of its root.
func ReadInstance(object *unstructured.Unstructured) (*Instance, error) {
	var typed struct {
		Spec Instance `json:"spec"`
	}
	if err := read(object, &typed); err != nil {
		return nil, err
	}
	if sync := typed.Spec.Sync; sync != nil {
		sync.Name = cmp.Or(sync.Name, object.GetNamespace())
	}
	return &typed.Spec, nil
}

// Under returns the named controller once a FluxInstance has changed. before is nil for a new one.
func (c Controller) Under(name string, before, after *unstructured.Unstructured) Controller {
	instance, err := ReadInstance(after)
	if err != nil || OperatorSuspends(after) {
		return c
	}
	var earlier *Instance
	if before != nil && !OperatorSuspends(before) {
		earlier, _ = ReadInstance(before) // One that cannot be read has installed nothing.
	}
	if earlier == nil || earlier.Distribution != instance.Distribution {
		c = c.In(name, instance.Distribution.Version)
	}
	flags := withFlags(instance.flagsOf(name))
	if earlier != nil && reflect.DeepEqual(withFlags(earlier.flagsOf(name)), flags) {
		return c
	}
	flags.Namespace, flags.Account, flags.Version = after.GetNamespace(), c.Account, c.Version
	return flags
}

// flagsOf returns the flags that the instance gives a controller, beyond those that Flux ships.
func (in *Instance) flagsOf(controller string) (flags []string) {
	if in.Cluster.Multitenant {
		flags = append(flags, "--no-cross-namespace-refs=true", "--default-service-account="+cmp.Or(in.Cluster.DefaultAccount, "default"))
		if controller == KustomizeController {
			flags = append(flags, "--no-remote-bases=true")
		}
	}
	deployment := &unstructured.Unstructured{}
	deployment.SetGroupVersionKind(DeploymentKind.WithVersion("v1"))
	deployment.SetName(controller)
	deployment.SetLabels(map[string]string{"app.kubernetes.io/component": controller, "app.kubernetes.io/part-of": "flux", "control-plane": "controller"})
	for _, patch := range in.Kustomize.Patches {
		if Patches(patch, deployment) {
			flags = append(flags, argumentsIn(parsePatch(patch))...)
		}
	}
	return flags
}

// Patches reports whether a patch applies to an object. Namespaces are not compared.
func Patches(patch kustomize.Patch, object *unstructured.Unstructured) bool {
	t := patch.Target
	if t == nil {
		fields, _ := parsePatch(patch).(map[string]any)
		named := &unstructured.Unstructured{Object: fields}
		return named.GetKind() == object.GetKind() && named.GetName() == object.GetName()
	}
	selector, err := jsondiff.NewSelectorRegex(&jsondiff.Selector{
		Group: t.Group, Version: t.Version, Kind: t.Kind, Name: t.Name, AnnotationSelector: t.AnnotationSelector, LabelSelector: t.LabelSelector,
	})
	return err == nil && selector.MatchUnstructured(object)
}

// parsePatch returns a list of operations, an object, or nil.
func parsePatch(patch kustomize.Patch) (parsed any) {
	if anchors.Check([]byte(patch.Patch)) == nil {
		_ = yaml.Unmarshal([]byte(patch.Patch), &parsed) // What cannot be read sets nothing.
	}
	return parsed
}

// argumentsIn returns the arguments that a parsed patch gives a container.
func argumentsIn(patch any) (arguments []string) {
	diff.Walk(patch, func(path diff.Path, leaf any) {
		pointer := path.Pointer()
		if len(path) > 1 && path[0].InList && path[1].Key == "value" {
			operation, _ := path[:1].Get(patch)
			target, _ := diff.Keys("path").Get(operation)
			within, _ := target.(string)
			pointer = within + path[2:].Pointer()
		}
		if text, ok := leaf.(string); ok && strings.HasPrefix(pointer, "/spec/template/spec/containers/") && strings.Contains(pointer, "/args/") {
			arguments = append(arguments, text)
		}
	})
	return arguments
}
