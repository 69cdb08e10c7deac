package flux

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/memo"
)

// OptOutAnnotation lists the rules whose warnings an object, or all that an owner applies, does without.
const OptOutAnnotation = "preflux.dev/ignore"

// An Owner is what it takes to tell whether a change reaches an object of one of
// the [OwnerKinds]. It leaves out variables, values and patches, where secrets
// may stand, so it can be kept between plans.
type Owner struct {
	ID ID
	// Parent is the owner that applied this one, if any did.
	Parent ID
	// Source serves its files or its chart.
	Source ID
	// InlineSource is set if its controller makes Source from the owner's own spec.
	InlineSource bool
	// Path and Components locate a Kustomization's build in its source.
	Path       string
	Components []string
	// EveryCommit is set for a release that each commit to its source upgrades.
	EveryCommit bool
	// Inputs are the ConfigMaps and Secrets that it reads.
	Inputs []ID
	// InputKinds are the kinds of which it reads objects that only its build can name.
	InputKinds []schema.GroupKind
	// DependsOn are the owners that must be ready before it starts, and Requires the objects that must exist.
	DependsOn, Requires []ID
	// ReadyByExpr lists the dependencies whose readiness a CEL expression decides.
	ReadyByExpr []ID
	// Wait and HealthChecks say which of its objects must be ready before it is.
	Wait         bool
	HealthChecks []ID
	Suspended    bool
	// CreatesNamespace is the namespace that a release creates when it is installed.
	CreatesNamespace string
	// Account is the service account that its spec names.
	Account string
	// Remote is set if it applies to another cluster.
	Remote bool
	// ReadsSecrets is set if its spec may bring a secret into what it applies.
	ReadsSecrets bool
	// Ready is set if its last reconciliation, with its present spec, succeeded.
	Ready bool
	// Commit is the commit or digest of its source that it applied last, if its status tells.
	Commit string
	// Progress is another for each object, for each spec that its controller has dealt with, and for each revision of a release.
	Progress memo.Digest
	// Failing is set if its last reconciliation failed by a fault of its own.
	Failing bool
	// FailsLate is set if it had applied all its objects by then.
	FailsLate bool
	// Obstacles are what it is failing on, as far as its Ready condition tells.
	Obstacles []Obstacle
	// Waiting is set if it was last held up by a dependency that was not ready.
	Waiting bool
	// OptOut is the value of its [OptOutAnnotation].
	OptOut string

	// LacksInventory is set for a release that is installed and lists no objects, as before Flux 2.8. Only
	// their labels then tell which are its own, and most are in TargetNamespace.
	LacksInventory  bool
	TargetNamespace string

	inventory []kustomizev1.ResourceRef
}

// OwnerOf returns the summary of an owner.
func OwnerOf(object *unstructured.Unstructured) *Owner {
	owner := &Owner{ID: IDOf(object)}
	if data, err := json.Marshal(object.Object); err == nil {
		_ = owner.UnmarshalJSON(data) // A malformed spec is reported when the owner is built.
	}
	return owner
}

type reference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

type dependency struct {
	reference
	Ready     bool   `json:"ready"`
	ReadyExpr string `json:"readyExpr"`
}

type secretUser struct {
	SecretRef *reference `json:"secretRef"`
}

// ownerJSON is the union of the kinds' fields.
type ownerJSON struct {
	metav1.TypeMeta
	Metadata struct {
		reference
		Labels      map[string]string `json:"labels"`
		UID         string            `json:"uid"`
		Generation  int64             `json:"generation"`
		Annotations struct {
			OptOut    string `json:"preflux.dev/ignore"`
			Reconcile string `json:"fluxcd.controlplane.io/reconcile"`
		} `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		SourceRef reference `json:"sourceRef"`
		ChartRef  reference `json:"chartRef"`
		Chart     struct {
			Kind string `json:"kind"`
			Spec struct {
				SourceRef         reference `json:"sourceRef"`
				ReconcileStrategy string    `json:"reconcileStrategy"`
			} `json:"spec"`
		} `json:"chart"`
		Path       string       `json:"path"`
		Components []string     `json:"components"`
		DependsOn  []dependency `json:"dependsOn"`
		InputsFrom []struct{}   `json:"inputsFrom"`
		ValuesFrom []reference  `json:"valuesFrom"`
		PostBuild  *struct {
			SubstituteFrom []reference `json:"substituteFrom"`
		} `json:"postBuild"`
		Decryption         *secretUser `json:"decryption"`
		ServiceAccountName string      `json:"serviceAccountName"`
		TargetNamespace    string      `json:"targetNamespace"`
		Install            struct {
			CreateNamespace bool `json:"createNamespace"`
		} `json:"install"`
		KubeConfig   *secretUser `json:"kubeConfig"`
		HealthChecks []reference `json:"healthChecks"`
		Wait         bool        `json:"wait"`
		Suspend      bool        `json:"suspend"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition            `json:"conditions"`
		Inventory  kustomizev1.ResourceInventory `json:"inventory"`
		Revision   string                        `json:"lastAppliedRevision"`
		Observed   int64                         `json:"observedGeneration"`
		History    []struct {
			Version int    `json:"version"`
			Status  string `json:"status"`
		} `json:"history"`
	} `json:"status"`
}

// UnmarshalJSON reads an owner of any kind and API version.
func (o *Owner) UnmarshalJSON(data []byte) error {
	var in ownerJSON
	err := json.Unmarshal(data, &in)
	spec, kind := &in.Spec, in.GroupVersionKind().GroupKind()
	id := func(kind schema.GroupKind, namespace, name string) ID {
		return ID{kind, cmp.Or(namespace, in.Metadata.Namespace), name}
	}
	source := cmp.Or(spec.SourceRef, spec.ChartRef, spec.Chart.Spec.SourceRef)
	*o = Owner{
		ID:           id(kind, "", in.Metadata.Name),
		Parent:       OwnerIn(in.Metadata.Labels),
		Source:       id(schema.GroupKind{Group: SourceGroup, Kind: source.Kind}, source.Namespace, source.Name),
		Path:         spec.Path,
		Components:   spec.Components,
		Wait:         spec.Wait,
		Account:      spec.ServiceAccountName,
		EveryCommit:  spec.Chart.Spec.ReconcileStrategy == "Revision",
		Suspended:    spec.Suspend,
		Remote:       spec.KubeConfig != nil,
		ReadsSecrets: spec.PostBuild != nil || spec.Decryption != nil || slices.ContainsFunc(spec.ValuesFrom, func(r reference) bool { return r.Kind == SecretKind.Kind }),
		Ready:        ready(in.Status.Conditions, in.Metadata.Generation),
		Commit:       in.Status.Revision[strings.LastIndexAny(in.Status.Revision, ":/")+1:],
		Failing:      failing(in.Status.Conditions),
		Waiting:      waiting(in.Status.Conditions),
		OptOut:       in.Metadata.Annotations.OptOut,
		inventory:    in.Status.Inventory.Entries,
	}
	if o.InlineSource = spec.Chart.Kind == sourcev1.OCIRepositoryKind; o.InlineSource {
		o.Source = InlineSourceOf(o.ID)
	}
	if o.Failing {
		ready := apimeta.FindStatusCondition(in.Status.Conditions, meta.ReadyCondition)
		o.Obstacles, o.FailsLate = obstaclesIn(ready.Message), slices.Contains([]string{meta.HealthCheckFailedReason, meta.PruneFailedReason, "TestFailed"}, ready.Reason)
	}
	if o.Progress = memo.DigestOf(in.Metadata.UID, in.Status.Observed, len(o.inventory)); kind == HelmReleaseKind {
		o.Progress = memo.DigestOf(o.Progress, in.Status.History)
		o.LacksInventory, o.TargetNamespace = len(in.Status.History) > 0 && len(o.inventory) == 0, cmp.Or(spec.TargetNamespace, o.ID.Namespace)
	}
	if spec.Install.CreateNamespace {
		o.CreatesNamespace = spec.TargetNamespace
	}
	inputs := spec.ValuesFrom
	if spec.PostBuild != nil {
		inputs = append(inputs, spec.PostBuild.SubstituteFrom...)
	}
	for _, user := range []*secretUser{spec.Decryption, spec.KubeConfig} {
		if user != nil && user.SecretRef != nil {
			inputs = append(inputs, reference{Kind: SecretKind.Kind, Name: user.SecretRef.Name})
		}
	}
	for _, input := range inputs {
		o.Inputs = append(o.Inputs, id(schema.GroupKind{Kind: input.Kind}, "", input.Name))
	}
	for _, dependency := range spec.DependsOn {
		o.DependsOn = append(o.DependsOn, id(kind, dependency.Namespace, dependency.Name))
		if dependency.ReadyExpr != "" {
			o.ReadyByExpr = append(o.ReadyByExpr, id(kind, dependency.Namespace, dependency.Name))
		}
	}
	for _, check := range spec.HealthChecks {
		// The controller fills in no namespace.
		kind := schema.FromAPIVersionAndKind(cmp.Or(check.APIVersion, "apps/v1"), check.Kind).GroupKind()
		o.HealthChecks = append(o.HealthChecks, ID{kind, check.Namespace, check.Name})
	}
	if kind.Group == OperatorGroup {
		o.readOperatorFields(&in, data)
	}
	return err
}

// otherFailures are the reasons of a failure that do not say so, such as that of a release that is remediated.
var otherFailures = []string{"RollbackSucceeded", "UninstallSucceeded", "ValuesError", "StateError"}

func ready(conditions []metav1.Condition, generation int64) bool {
	ready := apimeta.FindStatusCondition(conditions, meta.ReadyCondition)
	return ready != nil && ready.Status == metav1.ConditionTrue && (ready.ObservedGeneration == 0 || ready.ObservedGeneration >= generation)
}

func waiting(conditions []metav1.Condition) bool {
	ready := apimeta.FindStatusCondition(conditions, meta.ReadyCondition)
	return ready != nil && ready.Reason == meta.DependencyNotReadyReason
}

func failing(conditions []metav1.Condition) bool {
	ready := apimeta.FindStatusCondition(conditions, meta.ReadyCondition)
	return ready != nil && ready.Status == metav1.ConditionFalse &&
		(strings.HasSuffix(ready.Reason, "Failed") || slices.Contains(otherFailures, ready.Reason) || apimeta.IsStatusConditionTrue(conditions, meta.StalledCondition))
}

// Kind returns what is known of the owner's kind.
func (o *Owner) Kind() *Kind { return KindOf(o.ID.GroupKind) }

// Key tells the owners of one kind apart.
func (o *Owner) Key() string { return o.ID.String() }

// Awaits reports whether o is ready only once its object child is.
func (o *Owner) Awaits(child ID) bool { return o.Wait || slices.Contains(o.HealthChecks, child) }

// An Entry is an object that an owner has applied.
type Entry struct {
	ID
	Version string
}

// Inventory returns the objects that o applied last.
func (o *Owner) Inventory() []Entry {
	entries := make([]Entry, 0, len(o.inventory))
	for _, ref := range o.inventory {
		if parsed, err := object.ParseObjMetadata(ref.ID); err == nil {
			entries = append(entries, Entry{ID{parsed.GroupKind, parsed.Namespace, parsed.Name}, ref.Version})
		}
	}
	return entries
}

// Holds reports whether id is in o's inventory.
func (o *Owner) Holds(id ID) bool {
	want := object.ObjMetadata{GroupKind: id.GroupKind, Namespace: id.Namespace, Name: id.Name}.String()
	return slices.ContainsFunc(o.inventory, func(ref kustomizev1.ResourceRef) bool { return ref.ID == want })
}
