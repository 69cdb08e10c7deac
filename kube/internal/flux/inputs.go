package flux

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/anchors"
)

// Data returns the entries of a ConfigMap, or the decoded ones of a Secret.
func Data(object *unstructured.Unstructured) map[string]string {
	data := map[string]string{}
	entries, _ := object.Object["data"].(map[string]any)
	for key, entry := range entries {
		value, _ := entry.(string)
		if object.GetKind() == SecretKind.Kind {
			if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
				value = string(decoded)
			}
		}
		data[key] = value
	}
	return data
}

// Inputs holds the entries of the ConfigMaps and Secrets that an owner reads. One that does not exist is absent.
type Inputs map[ID]map[string]string

var variableName = regexp.MustCompile(`^[_[:alpha:]][_[:alpha:][:digit:]]*$`)

// Variables composes a Kustomization's variables. It returns nil if nothing is substituted.
func (in Inputs) Variables(k *kustomizev1.Kustomization) (map[string]string, error) {
	if k.Spec.PostBuild == nil {
		return nil, nil
	}
	vars := map[string]string{}
	for _, ref := range k.Spec.PostBuild.SubstituteFrom {
		id := ID{Namespace: k.Namespace, Name: ref.Name}
		id.Kind = ref.Kind
		data, exists := in[id]
		if !exists && !ref.Optional {
			return nil, fault.Failf("substituteFrom names %s, which will not exist", id).Fix("Create it first, or mark it optional.")
		}
		if slices.ContainsFunc(slices.Collect(maps.Keys(data)), invalidName) {
			return nil, fault.Failf("a key of %s is not a valid variable name", id).Fix("Use only letters, digits and _, and no digit first.")
		}
		maps.Copy(vars, data)
	}
	for _, name := range slices.Sorted(maps.Keys(k.Spec.PostBuild.Substitute)) {
		if invalidName(name) {
			return nil, fault.Failf("%q is not a valid variable name", name).Fix("Use only letters, digits and _, and no digit first.")
		}
		vars[name] = k.Spec.PostBuild.Substitute[name]
	}
	if len(vars) == 0 && k.GetSubstituteStrategy() != kustomizev1.SubstituteStrategyAlways {
		return nil, nil
	}
	for name, value := range vars {
		vars[name] = strings.ReplaceAll(value, "\n", "")
	}
	return vars, nil
}

func invalidName(name string) bool { return !variableName.MatchString(name) }

// Values composes a HelmRelease's values. Its errors quote none.
func (in Inputs) Values(ctx context.Context, hr *helmv2.HelmRelease) (map[string]any, error) {
	if err := in.measureValues(hr); err != nil {
		return nil, err
	}
	values, err := chartutil.ChartValuesFromReferences(ctx, logr.Discard(), inputReader{inputs: in}, hr.Namespace, hr.GetValues(), hr.Spec.ValuesFrom...)
	if bad, ok := errors.AsType[*chartutil.ErrValuesReference](err); ok {
		return nil, fault.Failf("valuesFrom: %s/%s, key %s: %s", bad.Kind, bad.Name, bad.Key, bad.Reason).
			Fix("Give the release that object and key, with valid values, or mark the reference optional.")
	}
	return values, err
}

// maxListItems bounds the items that Helm makes for the list indexes in target paths and their values.
const maxListItems = 1 << 20

// listIndex matches an index in a key of Helm's --set syntax.
var listIndex = regexp.MustCompile(`\[\+?0*(\d{1,9})\]`)

// measureValues returns an error if what valuesFrom names would grow past a limit once it is parsed.
func (in Inputs) measureValues(hr *helmv2.HelmRelease) error {
	var budget anchors.Budget
	items := 0
	for _, ref := range hr.Spec.ValuesFrom {
		entry := in[NewID(schema.GroupKind{Kind: ref.Kind}, hr.Namespace, ref.Name)][ref.GetValuesKey()]
		var past *fault.Error
		if ref.TargetPath == "" {
			past = budget.Check([]byte(entry))
		} else if items += indexedItems(ref.TargetPath + "=" + entry); items > maxListItems {
			past = fault.Unverifiedf("its list indexes add up to more than preflux's limit of %d", maxListItems).Fix("Use smaller indexes, or quote the value.")
		}
		if past != nil {
			return fmt.Errorf("valuesFrom: %s/%s, key %s: %w", ref.Kind, ref.Name, ref.GetValuesKey(), past.At("", 0))
		}
	}
	return nil
}

// indexedItems adds up the list indexes in the keys of a line of Helm's --set syntax.
func indexedItems(line string) (items int) {
	for _, match := range listIndex.FindAllStringSubmatchIndex(line, -1) {
		if index, _ := strconv.Atoi(line[match[2]:match[3]]); strings.IndexAny(line[match[1]:], "[.=") == 0 {
			items += index
		}
	}
	return items
}

// inputReader serves chartutil, which calls only Get.
type inputReader struct {
	client.Client
	inputs Inputs
}

func (r inputReader) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	var data map[string]string
	switch into := into.(type) {
	case *corev1.ConfigMap:
		data = r.inputs[ID{ConfigMapKind, key.Namespace, key.Name}]
		into.Data = data
	case *corev1.Secret:
		data = r.inputs[ID{SecretKind, key.Namespace, key.Name}]
		into.Data = map[string][]byte{}
		for key, value := range data {
			into.Data[key] = []byte(value)
		}
	}
	if data == nil {
		return apierrors.NewNotFound(corev1.Resource("values"), key.Name)
	}
	return nil
}
