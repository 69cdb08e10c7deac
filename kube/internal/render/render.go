// Package render runs kustomize, Helm and the templates of ResourceSets in worker processes.
//
// A worker is this same program with none of its environment. It gets files,
// plaintext, remote content and live objects only by asking its parent. It
// contains crashes and runaway builds, and is no sandbox.
package render

import (
	"context"
	"fmt"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/render/kustomize"
	"github.com/preflux/preflux/kube/internal/render/sops"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// The data that goes to and from a worker; package job describes it.
type (
	// Limits bound one render.
	Limits = job.Limits
	// KustomizeJob asks for the objects of a Kustomization.
	KustomizeJob = job.Kustomize
	// HelmJob asks for the objects of a HelmRelease.
	HelmJob = job.Helm
	// ResourceSetJob asks for the objects of a ResourceSet.
	ResourceSetJob = job.ResourceSet
	// Provider gives a ResourceSet inputs.
	Provider = job.Provider
	// Output is the result of a render.
	Output = job.Output
	// Object is one rendered manifest.
	Object = job.Object
	// ObjectID names an object.
	ObjectID = job.ObjectID
	// Note is a likely mistake that does not fail the render.
	Note = job.Note
	// UnknownValue is a key in a release's values of which the chart seems not to know.
	UnknownValue = job.UnknownValue
	// Operation is an operator with a variable that goes into it.
	Operation = job.Operation
	// Decrypted is a file that is decrypted before kustomize runs.
	Decrypted = job.Decrypted
	// NoteKind is what a note is about.
	NoteKind = job.NoteKind
)

// The kinds of note.
const (
	UnknownKey    = job.UnknownKey
	MisnamedFile  = job.MisnamedFile
	PatchDrops    = job.PatchDrops
	SchemaSkipped = job.SchemaSkipped
)

// EncodeValues returns a release's values as a [HelmJob] holds them.
func EncodeValues(values map[string]any) job.Values { return job.EncodeValues(values) }

// KustomizeHost answers a build's questions, one at a time.
// The class of an error that it returns is the class of the build's error.
type KustomizeHost struct {
	// Files is the source's artifact.
	Files *tree.Tree
	// Decrypt is nil if decryption is not configured.
	Decrypt func(ctx context.Context, data []byte, in, out sops.Format) ([]byte, error)
	// File fetches an HTTP URL. If it is nil, a build that needs one is unverified.
	File func(ctx context.Context, url string) ([]byte, error)
	// Base fetches a remote base, and returns its repository and its folder there.
	// If it is nil, a build that needs one is unverified.
	Base func(ctx context.Context, spec string) (*tree.Tree, string, error)
}

// HelmHost answers a chart's questions, one at a time.
type HelmHost struct {
	// Lookup returns an object as JSON, a list if name is empty, or nil if there
	// is none. If Lookup is nil, the cluster looks empty.
	Lookup func(ctx context.Context, apiVersion, kind, namespace, name string) ([]byte, error)
	// File fetches an HTTP URL that a values schema refers to. If it is nil, such a schema is skipped.
	File func(ctx context.Context, url string) ([]byte, error)
}

var errNotFetched = fault.Unverifiedf("the build needs remote content, which is not fetched here")

// Kustomize does what kustomize-controller does, up to decrypting, substituting and parsing each object.
func (p *Pool) Kustomize(ctx context.Context, j KustomizeJob, host KustomizeHost) (*Output, error) {
	trees := []*tree.Tree{host.Files}
	return p.run(ctx, task{Kustomize: &j, Decrypts: host.Decrypt != nil}, nil, func(q question) (a answer, err error) {
		switch {
		case q.Entry != nil:
			a.Entry, err = entryOf(trees[q.Entry.Tree], q.Entry.Path)
		case q.Decrypt != nil:
			a.Data, err = host.Decrypt(ctx, q.Decrypt.Data, q.Decrypt.In, q.Decrypt.Out)
		case q.File != "" && host.File != nil:
			a.Data, err = host.File(ctx, q.File)
		case q.Base != "" && host.Base != nil:
			var repository *tree.Tree
			repository, a.Folder, err = host.Base(ctx, q.Base)
			a.Tree, trees = len(trees), append(trees, repository)
		default:
			err = errNotFetched
		}
		return a, err
	})
}

func entryOf(files *tree.Tree, name string) (kustomize.Entry, error) {
	e, found := files.Lookup(name)
	switch {
	case found && e.Kind == tree.File:
		data, err := e.Read()
		if err != nil {
			return kustomize.Entry{}, fmt.Errorf("reading %s: %w", name, err)
		}
		return kustomize.Entry{Exists: true, Data: data}, nil
	case found && e.Kind == tree.Folder:
		folder := kustomize.Entry{Exists: true, IsFolder: true, Manifests: manifestsIn(e.Tree)}
		for member := range e.Tree.Entries() {
			switch member.Kind {
			case tree.File:
				folder.Members = append(folder.Members, member.Name)
			case tree.Folder:
				folder.Members = append(folder.Members, member.Name+"/")
			}
		}
		return folder, nil
	default:
		return kustomize.Entry{}, nil
	}
}

// sentAhead bounds the bytes that go to a worker along with a folder.
const sentAhead = 1 << 20

// manifestsIn returns a folder's own YAML files, as far as they are small. A build
// reads most of them, and asking for each takes longer than parsing it.
func manifestsIn(folder *tree.Tree) map[string][]byte {
	var files []tree.Entry
	room := int64(sentAhead)
	for e := range folder.Entries() {
		if e.Kind == tree.File && kustfile.IsManifest(e.Name) && e.Size <= min(room, sentAhead/16) {
			files, room = append(files, e), room-e.Size
		}
	}
	contents, err := tree.ReadAll(files)
	if err != nil {
		return nil // The build meets the error if it asks for the file.
	}
	manifests := make(map[string][]byte, len(files))
	for _, e := range files {
		manifests[e.Name] = contents[e.ID]
	}
	return manifests
}

// Helm gives the manifest that helm-controller would store, with the release's hooks and CRDs.
func (p *Pool) Helm(ctx context.Context, j HelmJob, host HelmHost) (*Output, error) {
	chart := map[string][]byte{}
	for name, e := range j.Chart.Files() {
		if e.Kind != tree.File {
			continue
		}
		data, err := e.Read()
		if err != nil {
			return nil, fmt.Errorf("reading the chart's %s: %w", name, err)
		}
		chart[name] = data
	}
	return p.run(ctx, task{Helm: &j, Serial: int(p.charts.Add(1))}, chart, func(q question) (a answer, err error) {
		switch l := q.Lookup; {
		case l != nil && host.Lookup != nil:
			a.Data, err = host.Lookup(ctx, l.APIVersion, l.Kind, l.Namespace, l.Name)
		case l == nil && host.File != nil:
			a.Data, err = host.File(ctx, q.File)
		case l == nil:
			err = errNotFetched
		}
		return a, err
	})
}

// ResourceSet renders a set's templates for each of its inputs.
func (p *Pool) ResourceSet(ctx context.Context, j ResourceSetJob) (*Output, error) {
	return p.run(ctx, task{ResourceSet: &j}, nil, func(question) (answer, error) { return answer{}, nil })
}
