package render

import (
	"bufio"
	"encoding/gob"
	"io"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/kustomize"
	"github.com/preflux/preflux/kube/internal/render/sops"
)

// The parent sends an order. The worker then asks questions, each of which gets
// an answer, and ends with a question that holds the result.

type order struct {
	// Task is JSON, since gob cannot tell an empty map or a pointer to false from nil.
	Task  []byte
	Chart map[string][]byte
}

type task struct {
	Limits      Limits
	Kustomize   *KustomizeJob
	Decrypts    bool
	Helm        *HelmJob
	Serial      int
	ResourceSet *ResourceSetJob
}

// A question has one field set.
type question struct {
	Entry   *place
	Decrypt *ciphertext
	File    string
	Base    string
	Lookup  *ObjectID
	Result  *result
}

// A place is a path in the artifact, which is tree 0, or in a remote base.
type place struct {
	Tree int
	Path string
}

type ciphertext struct {
	Data    []byte
	In, Out sops.Format
}

type result struct {
	Output Output
	Err    *fault.Error
	// Spent says that the worker must not be used again.
	Spent bool
}

type answer struct {
	Entry  kustomize.Entry
	Data   []byte
	Tree   int
	Folder string
	Err    *fault.Error
}

// A pipe is one end of the connection between parent and worker.
type pipe struct {
	*gob.Encoder
	*gob.Decoder
}

func newPipe(r io.Reader, w io.Writer) pipe {
	return pipe{gob.NewEncoder(w), gob.NewDecoder(bufio.NewReaderSize(r, 64<<10))}
}
