package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	release "helm.sh/helm/v4/pkg/release/v1"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/render/job"
)

// storedSize returns [job.Output.StoredSize]. Packing a release as Helm does is
// slow, so that is done only if a quick packing comes near the limit.
func storedSize(c *chart.Chart, values map[string]any, objects []job.Object) int {
	pack := func(level int, text func([]byte) ([]byte, error)) int {
		var manifest strings.Builder
		for _, object := range objects {
			document, _ := text(object.JSON) // JSON is valid YAML.
			fmt.Fprintf(&manifest, "---\n# Source: %s/%s\n%s\n", c.Name(), object.File, document)
		}
		var packed bytes.Buffer
		packer, _ := gzip.NewWriterLevel(&packed, level) // The level is valid.
		// All of it came from YAML or JSON, and a buffer takes any write.
		_ = json.NewEncoder(packer).Encode(release.Release{Chart: c, Config: values, Manifest: manifest.String()})
		_ = packer.Close()
		return base64.StdEncoding.EncodedLen(packed.Len())
	}
	if rough := pack(gzip.BestSpeed, func(data []byte) ([]byte, error) { return data, nil }); rough < job.MaxStored*3/4 {
		return rough
	}
	return pack(gzip.BestCompression, yaml.JSONToYAML)
}
