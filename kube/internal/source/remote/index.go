package remote

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	helm "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/anchors"
)

const maxCharts = 100_000

var errNoIndex = fault.Failf("index.yaml is not the index of a Helm repository").Fix("Check the repository's URL.")

// An index is that of a Helm repository. It is cut into charts, and only those that a
// plan asks for are parsed: the whole of a large one would take seconds and a gigabyte.
type index struct {
	text   []byte
	isJSON bool
	// charts holds the text of each chart's versions. It is nil if YAML is not laid out as Helm writes it.
	charts map[string][]byte
}

// A listing is one version of a chart.
type listing struct{ Version, Digest, Created, URL string }

// An entry is a listing as the index has it.
type entry struct {
	helm.Metadata
	Digest  string   `json:"digest"`
	Created string   `json:"created"`
	URLs    []string `json:"urls"`
}

func newIndex(text []byte) (*index, error) {
	var file struct {
		APIVersion string
		Entries    json.RawMessage
	}
	if json.Unmarshal(text, &file) != nil {
		return &index{text: text, charts: cutYAML(text)}, nil
	}
	x := &index{isJSON: true, charts: map[string][]byte{}}
	decoder := json.NewDecoder(bytes.NewReader(file.Entries))
	_, _ = decoder.Token() // The opening brace, if there are entries.
	for decoder.More() {
		var versions json.RawMessage
		name, _ := decoder.Token()
		if len(x.charts) == maxCharts || decoder.Decode(&versions) != nil {
			return nil, errNoIndex
		}
		x.charts[fmt.Sprint(name)] = versions
	}
	if file.APIVersion == "" {
		return nil, errNoIndex
	}
	return x, nil
}

// plainKey matches a key that is written without escapes, and its name.
var plainKey = regexp.MustCompile(`^["']?([\w.+-]+)["']?:(?:\s|$)`)

// cutYAML returns the lines of each key under entries. A key's value is all that is indented further, or a list.
func cutYAML(text []byte) map[string][]byte {
	var (
		charts               = map[string][]byte{}
		section, chart       string
		hasVersion           bool
		indent, start, after int
	)
	for line := range bytes.Lines(text) {
		begin := after
		after += len(line)
		content := bytes.TrimLeft(line, " ")
		depth := len(line) - len(content)
		content = bytes.TrimSpace(content)
		switch {
		case len(content) == 0, content[0] == '#', begin == 0 && string(content) == "---":
		case depth == 0:
			key := plainKey.FindSubmatch(content)
			if key == nil {
				return nil
			}
			section, chart = string(key[1]), ""
			hasVersion = hasVersion || section == "apiVersion"
		case section != "entries":
		case chart == "" || depth <= indent && content[0] != '-':
			key := plainKey.FindSubmatch(content)
			if key == nil || len(charts) == maxCharts {
				return nil
			}
			chart, indent, start = string(key[1]), depth, begin
			fallthrough
		default:
			charts[chart] = text[start:after]
		}
	}
	if !hasVersion || len(charts) == 0 {
		return nil
	}
	return charts
}

// listings returns the versions of a chart that source-controller keeps. The client remembers them by their text.
func (c *Client) listings(x *index, name string) ([]listing, error) {
	own, listed := x.charts[name]
	if x.charts != nil && !listed {
		return nil, nil
	}
	key := sha256.Sum256(own)
	if listings, ok := c.indexes.Get(key); ok {
		return listings, nil
	}
	entries, err := x.parseChart(name)
	if err != nil && !x.isJSON {
		// An alias may lead to another chart's lines.
		entries, err = x.parseWhole(name)
		return valid(entries), err
	}
	listings := valid(entries)
	if err == nil {
		c.indexes.Add(key, listings, weigh(listings))
	}
	return listings, err
}

func (x *index) parseChart(name string) (entries []entry, _ error) {
	text := x.charts[name]
	switch {
	case text == nil:
		return nil, errNoIndex
	case x.isJSON:
		if past := new(anchors.Budget).Reserve(text); past != nil {
			return nil, past
		}
		if json.Unmarshal(text, &entries) != nil {
			return nil, errNoIndex
		}
		return entries, nil
	}
	var charts map[string][]entry
	err := parseYAML(text, &charts)
	return charts[name], err
}

func (x *index) parseWhole(name string) ([]entry, error) {
	var file struct {
		APIVersion string             `json:"apiVersion"`
		Entries    map[string][]entry `json:"entries"`
	}
	err := parseYAML(x.text, &file)
	if err == nil && file.APIVersion == "" {
		err = errNoIndex
	}
	return file.Entries[name], err
}

func parseYAML(text []byte, into any) error {
	if past := anchors.Check(text); past != nil {
		return past.At("", 0)
	}
	if yaml.Unmarshal(text, into) != nil {
		return errNoIndex
	}
	return nil
}

// valid drops the entries that Helm would refuse as a Chart.yaml. Like Flux, it forgives
// dependencies of the same name, since some servers leave their aliases out.
func valid(entries []entry) (listings []listing) {
	for _, e := range entries {
		e.APIVersion = cmp.Or(e.APIVersion, helm.APIVersionV1)
		if err := e.Validate(); err != nil && !strings.Contains(err.Error(), "more than one dependency") {
			continue
		}
		l := listing{Version: e.Version, Digest: e.Digest, Created: e.Created}
		if len(e.URLs) > 0 {
			l.URL = e.URLs[0]
		}
		listings = append(listings, l)
	}
	return listings
}

func weigh(listings []listing) int64 {
	const overhead = 64
	weight := overhead
	for _, l := range listings {
		weight += overhead + len(l.Version) + len(l.Digest) + len(l.Created) + len(l.URL)
	}
	return int64(weight)
}
