package registry

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"strings"
)

// charts holds each version of a chart with one ConfigMap. The recordings name the digests of these
// archives and of the manifests below, so neither may change by a byte.
//
//go:embed charts
var charts embed.FS

func versions(habit string) []string {
	switch habit {
	case "calver":
		return []string{"2025.12.1", "2026.01.0", "2026.02.0"}
	case "paged":
		return []string{"1.0.0", "1.1.0", "1.2.0", "1.3.0+b7", "2.0.0-rc.1"}
	}
	return []string{"1.0.0", "1.1.0"}
}

func archive(version string) []byte {
	data, _ := charts.ReadFile("charts/shop-" + version + ".tgz") // Every version is embedded.
	return data
}

func tag(version string) string { return strings.ReplaceAll(version, "+", "_") }

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

const manifestType = "application/vnd.oci.image.manifest.v1+json"

// image returns a version's manifest, and its blobs by digest.
func image(habit, version string) (manifest []byte, blobs map[string][]byte) {
	config, layer := fmt.Appendf(nil, `{"apiVersion": "v2", "name": "shop", "version": %q}`, version), archive(version)
	layerType := "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	if habit == "legacy" {
		layerType = "application/tar+gzip"
	}
	describe := func(mediaType string, blob []byte) string {
		return fmt.Sprintf(`{"mediaType": %q, "digest": %q, "size": %d}`, mediaType, digest(blob), len(blob))
	}
	manifest = fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`,
		manifestType, describe("application/vnd.cncf.helm.config.v1+json", config), describe(layerType, layer))
	return manifest, map[string][]byte{digest(config): config, digest(layer): layer}
}

const (
	yamlEntry = `  - apiVersion: "v2"
    name: "shop"
    version: %q
    created: "2026-01-01T00:00:00Z"
    digest: "%x"
    urls: [%q]
`
	// YAML parsers refuse the surrogate pair, which JSON allows.
	jsonEntry = `{"apiVersion": "v2", "name": "shop", "version": %q, "created": "2026-01-01T00:00:00Z", "digest": "%x", "urls": [%q], "description": "Fast \ud83d\ude80"}`

	// largeEntry has the shape of an entry in Bitnami's index.
	largeEntry = `  - annotations:
      category: Database
      images: |
        - name: app
          image: registry.example.com/app:1.0.0-debian-12-r0
      licenses: Apache-2.0
    apiVersion: v2
    appVersion: 1.0.0
    created: "2026-01-01T00:00:00Z"
    dependencies:
    - name: common
      repository: oci://registry.example.com/charts
      tags:
      - common
      version: 2.x.x
    description: %s
    digest: %s
    home: https://example.com
    icon: https://example.com/icon.png
    keywords:
    - database
    - sql
    - cluster
    - replication
    maintainers:
    - name: Example
      url: https://example.com
    name: c%d
    sources:
    - https://example.com/charts
    urls:
    - c.tgz
    version: 1.%d.0
`
)

func index(habit string, port int) []byte {
	format, folder := yamlEntry, ""
	switch habit {
	case "json":
		format = jsonEntry
	case "redirect":
		folder = fmt.Sprintf("http://127.0.0.1:%d/redirect/releases/", port)
	}
	var entries []string
	for _, version := range versions(habit) {
		entries = append(entries, fmt.Sprintf(format, version, sha256.Sum256(archive(version)), folder+"shop-"+version+".tgz"))
	}
	if habit == "json" {
		return fmt.Appendf(nil, `{"apiVersion": "v1", "entries": {"shop": [%s]}}`, strings.Join(entries, ", "))
	}
	text := []byte("apiVersion: v1\nentries:\n  shop:\n" + strings.Join(entries, ""))
	if habit == "large" {
		description, sum := strings.Repeat("An application that stores data. ", 6), strings.Repeat("a", 64)
		for chart := range 125 {
			text = fmt.Appendf(text, "  c%d:\n", chart)
			for minor := range 230 {
				text = fmt.Appendf(text, largeEntry, description, sum, chart, minor)
			}
		}
	}
	return text
}
