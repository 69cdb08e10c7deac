// Package kustomize builds a Kustomization as kustomize-controller does, on files in memory.
//
// It changes the process's HTTP transport and kustomize's global schema, so it
// belongs in a worker that runs one build at a time.
package kustomize

import (
	"net/http"
	"slices"

	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/render/sops"
)

// Host is all that a build can reach.
type Host struct {
	// Entry looks up a clean path in a tree. Tree 0 is the artifact.
	Entry func(tree int, path string) (Entry, error)
	// Decrypt is nil if decryption is not configured.
	Decrypt func(data []byte, in, out sops.Format) ([]byte, error)
	// File fetches a URL.
	File func(url string) ([]byte, error)
	// Base fetches a remote base as a new tree.
	Base func(spec string) (tree int, folder string, err error)
}

// An Entry is what a tree has at a path.
type Entry struct {
	Exists, IsFolder bool
	Data             []byte
	// Members are a folder's names, in order. Those of folders end in a slash.
	Members []string
	// Manifests holds the content of some members, which then need not be asked for.
	Manifests map[string][]byte
}

type build struct {
	job    job.Kustomize
	limits job.Limits
	host   Host
	files  *files

	top    *layer
	layers []*layer // in the order in which kustomize meets them
	byDir  map[place]*layer
	bases  map[string]*base
	// scanned are the folders that were searched for manifests.
	scanned []place
	// decrypted holds the files that are decrypted before kustomize runs.
	decrypted map[place]bool
}

// Build returns the objects of a Kustomization.
func Build(j job.Kustomize, limits job.Limits, host Host) (*job.Output, error) {
	b := &build{job: j, limits: limits, host: host, files: newFiles(host), byDir: map[place]*layer{}, bases: map[string]*base{}, decrypted: map[place]bool{}}
	defer func(before http.RoundTripper) { http.DefaultTransport = before }(http.DefaultTransport)
	http.DefaultTransport = b.files

	out, err := b.run()
	// Kustomize takes any failure to read for absence, which must not become a verdict.
	if b.files.err != nil {
		return nil, b.files.err
	}
	return out, b.withoutSecretText(err)
}

func (b *build) run() (built *job.Output, err error) {
	switch built = b.job.Built; {
	case b.job.Survey && built == nil:
		return b.surveyLayers()
	case b.job.Survey:
		return b.surveyObjects(*built), nil
	case built == nil:
		built, err = b.build()
	}
	if err != nil || b.job.BuildOnly {
		return built, err
	}
	return b.postBuild(*built)
}

// prepare loads the layers, and decrypts the files that kustomize gets in the clear.
func (b *build) prepare() error {
	if err := b.loadTop(); err != nil {
		return err
	}
	return b.decryptInputs(b.top, map[place]bool{})
}

// build returns what kustomize makes of the files.
func (b *build) build() (*job.Output, error) {
	if err := b.prepare(); err != nil {
		return nil, err
	}
	ownSchema := slices.ContainsFunc(b.layers, func(l *layer) bool { return l.spec != nil && l.spec.OpenAPI != nil })
	if ownSchema {
		// In Flux, a custom schema adds to the built-in one, and lasts for one build.
		openapi.Schema()
		defer openapi.ResetOpenAPI()
	}
	built, err := b.kustomize()
	if err != nil {
		return nil, b.diagnose(err)
	}
	objects, err := b.encode(built.Resources())
	if err != nil {
		return nil, err
	}
	out := &job.Output{
		Objects: objects, Reads: b.files.reads(b.scanned),
		Remote: len(b.bases)+len(b.files.fetched) > 0, OwnSchema: ownSchema,
	}
	if b.job.Lint {
		out.Notes = slices.Concat(b.unknownKeys(), b.misnamedFiles(), b.patchDrops(out.Objects))
	}
	return out, nil
}

func (b *build) kustomize() (resmap.ResMap, error) {
	return kustfile.Run(b.files, b.top.dir.abs())
}
