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

// fluxCRDs returns Flux's CRDs, generating them on first use.
func fluxCRDs(ctx context.Context) ([]*unstructured.Unstructured, error) {
	file := filepath.Join(toolDir(), "flux-crds.yaml")
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = generateCRDs(ctx, file)
	}
	if err != nil {
		return nil, fmt.Errorf("reading Flux's CRDs: %w", err)
	}
	return Objects(string(text) + "\n---\n" + artifactGeneratorCRD)
}

// generateCRDs has the Makefile generate the file, which it does atomically, since the tests of
// several packages may ask at once.
func generateCRDs(ctx context.Context, file string) ([]byte, error) {
	if output, err := exec.CommandContext(ctx, "make", "-C", Root(), "crds").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("make crds: %w\n%s", err, output)
	}
	return os.ReadFile(file)
}
