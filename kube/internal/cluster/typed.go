package cluster

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Typed returns copies of objects as their Go type. It leaves out nil, and what the API server would not decode.
func Typed[T any](objects ...*unstructured.Unstructured) []*T {
	var all []*T
	for _, object := range objects {
		if typed := new(T); object != nil && runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) == nil {
			all = append(all, typed)
		}
	}
	return all
}
