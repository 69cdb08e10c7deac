package controllers

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

const (
	rootSource = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
spec: {interval: 1h, url: %q, ref: {branch: main}}`

	rootKustomization = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
spec: {interval: 1h, path: %q, prune: true, sourceRef: {kind: GitRepository, name: flux-system}}`
)

// Bootstrap makes a GitRepository for the branch main of a URL, and a Kustomization for one of its
// folders. Both are named flux-system, and the namespace must exist.
func (s *Set) Bootstrap(ctx context.Context, namespace, url, path string) error {
	for _, manifest := range []string{fmt.Sprintf(rootSource, url), fmt.Sprintf(rootKustomization, path)} {
		obj := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(manifest), obj); err != nil {
			return err
		}
		obj.SetNamespace(namespace)
		obj.SetName("flux-system")
		if err := s.client.Create(ctx, obj, client.FieldOwner("kubectl-create")); err != nil {
			return fmt.Errorf("bootstrapping %s: %w", url, err)
		}
		if err := s.Index.AwaitWrite(ctx, obj); err != nil {
			return err
		}
	}
	return nil
}
