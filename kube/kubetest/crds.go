package kubetest

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

//go:embed artifactgenerator.yaml
var artifactGeneratorCRD string

// fluxCRDs returns Flux's CRDs.
func fluxCRDs(ctx context.Context) ([]*unstructured.Unstructured, error) {
	file, err := crdFile(ctx)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("reading Flux's CRDs: %w", err)
	}
	return Objects(string(text) + "\n---\n" + artifactGeneratorCRD)
}

// crdFile returns the CRDs that the chosen version of Flux ships, or else those of preflux's API modules.
// The Makefile generates these on first use, and atomically, since the tests of several packages may ask at once.
func crdFile(ctx context.Context) (string, error) {
	if os.Getenv(fluxVariable) != "" {
		return fluxFile("crds.yaml")
	}
	file := filepath.Join(toolDir(), "flux-crds.yaml")
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		if output, err := exec.CommandContext(ctx, "make", "-C", Root(), "crds").CombinedOutput(); err != nil {
			return "", fmt.Errorf("make crds: %w\n%s", err, output)
		}
	}
	return file, nil
}
