package remotetest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// The media types of the layers that Helm and Flux push.
const (
	ChartMediaType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	FluxMediaType  = "application/vnd.cncf.flux.content.v1.tar+gzip"

	manifestMediaType = "application/vnd.oci.image.manifest.v1+json"
)

// A Layer is one part of an artifact.
type Layer struct {
	MediaType string
	Data      []byte
}

type descriptor struct {
	MediaType string `json:"mediaType"`
	Digest    string `json:"digest"`
	Size      int    `json:"size"`
}

// Push puts an artifact into the registry as Registry/repository, and returns its digest.
func (s *Server) Push(repository, tag string, layers ...Layer) string {
	return s.push(repository, tag, Layer{"application/vnd.cncf.helm.config.v1+json", []byte("{}")}, layers...)
}

func (s *Server) push(repository, tag string, config Layer, layers ...Layer) string {
	upload := func(l Layer) descriptor {
		s.store(http.MethodPost, "/v2/"+repository+"/blobs/uploads/?digest="+digest(l.Data), l)
		return descriptor{l.MediaType, digest(l.Data), len(l.Data)}
	}
	var uploaded []descriptor
	for _, l := range layers {
		uploaded = append(uploaded, upload(l))
	}
	manifest, _ := json.Marshal(map[string]any{
		"schemaVersion": 2,
		"mediaType":     manifestMediaType,
		"config":        upload(config),
		"layers":        uploaded,
	})
	s.store(http.MethodPut, "/v2/"+repository+"/manifests/"+tag, Layer{manifestMediaType, manifest})
	return digest(manifest)
}

// store goes straight to the registry, so it needs no password and is not counted.
func (s *Server) store(method, path string, content Layer) {
	req := httptest.NewRequest(method, path, bytes.NewReader(content.Data))
	req.Header.Set("Content-Type", content.MediaType)
	answer := httptest.NewRecorder()
	s.registry.ServeHTTP(answer, req)
	if answer.Code != http.StatusCreated {
		panic(fmt.Sprintf("remotetest: %s %s: %d %s", method, path, answer.Code, answer.Body))
	}
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// PushImage puts an empty container image for Linux into the registry. For several architectures, it puts an index.
func (s *Server) PushImage(repository, tag string, architectures ...string) {
	const indexMediaType = "application/vnd.oci.image.index.v1+json"
	var index v1.IndexManifest
	for _, architecture := range architectures {
		config := Layer{"application/vnd.oci.image.config.v1+json", fmt.Appendf(nil, `{"os": "linux", "architecture": %q}`, architecture)}
		hash, _ := v1.NewHash(s.push(repository, tag, config))
		index.Manifests = append(index.Manifests, v1.Descriptor{MediaType: manifestMediaType, Digest: hash, Platform: &v1.Platform{OS: "linux", Architecture: architecture}})
	}
	if data, _ := json.Marshal(index); len(architectures) > 1 {
		s.store(http.MethodPut, "/v2/"+repository+"/manifests/"+tag, Layer{indexMediaType, data})
	}
}
