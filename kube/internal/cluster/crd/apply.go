package crd

import (
	"context"
	"math"
	"net/http"
	"path"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
)

// Apply returns what the API server would store, field owners included, for a forced server-side
// apply of desired over live, which may be nil. The field manager is the controller whose owner
// labels desired has, and otherwise kustomize-controller. Admission and conversion webhooks play
// no part. The arguments are left as they are.
//
// A refusal is a status error with a cause for each field. As on the server, it
// is Invalid unless a field is unknown or of the wrong type, so force ignores those.
func (s *Schema) Apply(ctx context.Context, desired, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if s.defaults.addedTo(desired.Object) > maxDefaults || live != nil && s.defaults.addedTo(live.Object) > maxDefaults {
		return nil, apierrors.NewRequestEntityTooLargeError("the defaults of its CRD add more than 3 MiB")
	}
	if live != nil {
		live = live.DeepCopy()
		s.readBack(live, s.storedAlike)
	}
	obj, errs := s.merger.apply(desired, live)
	if len(errs) > 0 {
		refusal := apierrors.NewInvalid(s.kind.GroupKind(), desired.GetName(), errs)
		refusal.ErrStatus.Code, refusal.ErrStatus.Reason = http.StatusInternalServerError, metav1.StatusReasonUnknown
		return nil, refusal
	}
	s.keepServerFields(obj, live)
	errs = s.validate(ctx, obj, live)
	if err := ctx.Err(); err != nil {
		return nil, err // an interrupted rule is no verdict
	}
	if len(errs) > 0 {
		return nil, apierrors.NewInvalid(s.kind.GroupKind(), desired.GetName(), errs)
	}
	s.readBack(obj, true)
	return obj, nil
}

// Reread returns a live object as the server shows it under this schema, although nobody has written it.
func (s *Schema) Reread(live *unstructured.Unstructured) *unstructured.Unstructured {
	live = live.DeepCopy()
	s.readBack(live, s.storedAlike && s.defaults.addedTo(live.Object) <= maxDefaults)
	return live
}

// CheckManagers returns the server's refusal of any apply over live, if its managedFields name a version that the CRD lacks.
func (s *Schema) CheckManagers(live *unstructured.Unstructured) error {
	for _, entry := range live.GetManagedFields() {
		if s.versions[path.Base(entry.APIVersion)] == nil {
			refusal := metav1.Status{Code: http.StatusInternalServerError, Message: VersionGone + ": " + entry.APIVersion}
			return &apierrors.StatusError{ErrStatus: refusal}
		}
	}
	return nil
}

// VersionGone begins the refusal that [Schema.CheckManagers] predicts.
const VersionGone = "request to convert CR to an invalid group/version"

// readBack does what the server does to an object as it reads it from storage.
// Only the version that it is stored in gives defaults then.
func (s *Schema) readBack(obj *unstructured.Unstructured, inStorageVersion bool) {
	obj.SetGroupVersionKind(s.kind)
	if inStorageVersion {
		pruning.Prune(obj.Object, s.stored, true)
		defaulting.PruneNonNullableNullsWithoutDefaults(obj.Object, s.stored)
		defaulting.Default(obj.Object, s.stored)
	}
	if !inStorageVersion || s.stored != s.structure {
		pruning.Prune(obj.Object, s.structure, true)
		defaulting.PruneNonNullableNullsWithoutDefaults(obj.Object, s.structure)
	}
	// Dropping malformed metadata, rather than refusing it, cannot fail.
	_ = objectmeta.Coerce(nil, obj.Object, s.structure, true, true)
}

// keepServerFields undoes the changes that a client may not make.
func (s *Schema) keepServerFields(obj, live *unstructured.Unstructured) {
	if !s.namespaced {
		obj.SetNamespace("")
	}
	if s.subresources.Status == nil {
		return
	}
	delete(obj.Object, "status")
	if live != nil && live.Object["status"] != nil {
		obj.Object["status"] = live.Object["status"]
	}
}

// validate follows the server's order. On an update, a value that was invalid may stay as it is.
func (s *Schema) validate(ctx context.Context, obj, live *unstructured.Unstructured) field.ErrorList {
	errs := metavalidation.ValidateObjectMetaAccessor(obj, s.namespaced, s.validateName, field.NewPath("metadata"))
	var old any
	var ratchet []cel.Option
	if live == nil {
		errs = append(errs, validation.ValidateCustomResource(nil, obj.Object, s.openAPI)...)
	} else {
		pair := common.NewCorrelatedObject(obj.Object, live.Object, &model.Structural{Structural: s.structure})
		errs = append(errs, validation.ValidateCustomResourceUpdate(nil, obj.Object, live.Object, s.openAPI, validation.WithRatcheting(pair))...)
		old, ratchet = live.Object, []cel.Option{cel.WithRatcheting(pair)}
	}
	errs = append(errs, s.validateReplicas(obj)...)
	errs = append(errs, objectmeta.Validate(ctx, nil, obj.Object, s.structure, false)...)
	if live == nil || len(listtype.ValidateListSetsAndMaps(nil, s.structure, live.Object)) == 0 {
		errs = append(errs, listtype.ValidateListSetsAndMaps(nil, s.structure, obj.Object)...)
	}
	if s.rules == nil || slices.ContainsFunc(errs, blocksRules) {
		return errs
	}
	broken, _ := s.rules.Validate(ctx, nil, s.structure, obj.Object, old, celconfig.RuntimeCELCostBudget, ratchet...)
	return append(errs, broken...)
}

// blocksRules reports whether the error breaks what CEL rules may assume about types and sizes.
func blocksRules(err *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid,
	}, err.Type)
}

func (s *Schema) validateReplicas(obj *unstructured.Unstructured) field.ErrorList {
	if s.subresources.Scale == nil {
		return nil
	}
	path := s.subresources.Scale.SpecReplicasPath
	replicas, _, err := unstructured.NestedInt64(obj.Object, strings.Split(strings.TrimPrefix(path, "."), ".")...)
	if err != nil || replicas < 0 || replicas > math.MaxInt32 {
		return field.ErrorList{field.Invalid(field.NewPath(path), replicas, "should be a non-negative 32-bit integer")}
	}
	return nil
}
