package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing/fstest"
)

// A chartServer is a Helm repository at every path, which counts its downloads, and a registry that has every image.
type chartServer struct {
	*httptest.Server

	mu      sync.Mutex
	files   map[string][]byte
	fetches map[string]int
}

func startChartServer() *chartServer {
	s := &chartServer{files: map[string][]byte{"index.yaml": []byte("apiVersion: v1\nentries:\n  app:\n")}, fetches: map[string]int{}}
	mux := http.NewServeMux()
	mux.HandleFunc("/", s.serveChart)
	mux.HandleFunc("/v2/", serveImage)
	s.Server = httptest.NewServer(mux)
	return s
}

// fill puts the server's address into a manifest.
func (s *chartServer) fill(text string) string {
	return strings.ReplaceAll(text, "$SERVER", s.Listener.Addr().String())
}

// publish adds a version of the chart.
func (s *chartServer) publish(version string, files map[string]string) error {
	folder := fstest.MapFS{}
	for name, text := range files {
		folder["app/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	err := errors.Join(archive.AddFS(folder), archive.Close(), zipped.Close())

	s.mu.Lock()
	defer s.mu.Unlock()
	name := "app-" + version + ".tgz"
	s.files[name] = packed.Bytes()
	s.files["index.yaml"] = fmt.Appendf(s.files["index.yaml"],
		"    - {apiVersion: v2, name: app, version: %s, digest: \"%x\", urls: [%s]}\n", version, sha256.Sum256(packed.Bytes()), name)
	return err
}

func (s *chartServer) serveChart(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := path.Base(r.URL.Path)
	if s.files[name] == nil {
		http.NotFound(w, r)
		return
	}
	if name != "index.yaml" {
		s.fetches[name]++
	}
	_, _ = w.Write(s.files[name]) // A client that hangs up reports that itself.
}

func serveImage(w http.ResponseWriter, _ *http.Request) {
	const mediaType = "application/vnd.oci.image.index.v1+json"
	index := []byte(`{"schemaVersion": 2, "mediaType": "` + mediaType + `", "manifests": []}`)
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Docker-Content-Digest", fmt.Sprintf("sha256:%x", sha256.Sum256(index)))
	_, _ = w.Write(index)
}

// mostFetches returns how often the most fetched version was fetched since the last call.
func (s *chartServer) mostFetches() (most int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, count := range s.fetches {
		most = max(most, count)
	}
	clear(s.fetches)
	return most
}
