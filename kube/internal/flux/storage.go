package flux

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/anchors"
)

// A History is what Helm's storage holds of one release.
type History struct {
	// Latest is the newest revision, or nil if nothing is installed. It gives the
	// next revision its number, and it is the one that an uninstall removes.
	Latest *Release
	// Deployed is the revision that an upgrade starts from: the newest that succeeded, or else Latest.
	Deployed *Release
	// Uninstalled is set if an uninstall has kept the history, and so the name is still taken.
	Uninstalled bool
}

// ReadHistory decodes the storage Secrets of a release.
func ReadHistory(secrets []*unstructured.Unstructured) (h History, err error) {
	if len(secrets) == 0 {
		return h, nil
	}
	secrets = slices.SortedFunc(slices.Values(secrets), func(a, b *unstructured.Unstructured) int { return revisionOf(b) - revisionOf(a) })
	if h.Uninstalled = secrets[0].GetLabels()["status"] == "uninstalled"; h.Uninstalled {
		return h, nil
	}
	h.Latest, err = decodeRelease(secrets[0])
	h.Deployed = h.Latest
	if i := slices.IndexFunc(secrets, func(s *unstructured.Unstructured) bool { return s.GetLabels()["status"] == "deployed" }); i > 0 && err == nil {
		h.Deployed, err = decodeRelease(secrets[i])
	}
	return h, err
}

func revisionOf(secret *unstructured.Unstructured) int {
	revision, _ := strconv.Atoi(secret.GetLabels()["version"]) // Without a number, it is the oldest.
	return revision
}

// maxRelease bounds a stored release once it is unpacked.
const maxRelease = 256 << 20

func decodeRelease(secret *unstructured.Unstructured) (*Release, error) {
	unreadable := fault.Unverifiedf("revision %d in Helm's storage cannot be read", revisionOf(secret))
	packed, err := base64.StdEncoding.DecodeString(Data(secret)["release"])
	if err != nil {
		return nil, unreadable
	}
	var content io.Reader = bytes.NewReader(packed)
	if unzipped, err := gzip.NewReader(bytes.NewReader(packed)); err == nil {
		content = io.LimitReader(unzipped, maxRelease)
	}
	var release Release
	if json.NewDecoder(content).Decode(&release) != nil {
		return nil, unreadable
	}
	return &release, nil
}

// A Release is a revision in Helm's storage. Its values and objects may hold secrets.
type Release struct {
	Revision int `json:"version"`
	Info     struct {
		Status string `json:"status"`
		// LastDeployed is in the form of RFC 3339, or empty.
		LastDeployed string `json:"last_deployed"`
	} `json:"info"`
	Chart       StoredChart    `json:"chart"`
	Hooks       []Hook         `json:"hooks"`
	Values      map[string]any `json:"config"`
	Manifest    string         `json:"manifest"`
	ApplyMethod string         `json:"apply_method"`
}

// A StoredChart is the chart of a revision. Helm stores it without its subcharts.
type StoredChart struct {
	// Metadata lists only the subcharts that were switched on, and Lock is set if the chart had locked any.
	Metadata  helm.Metadata `json:"metadata"`
	Lock      *struct{}     `json:"lock"`
	Templates []StoredFile  `json:"templates"`
	Files     []StoredFile  `json:"files"`
	Schema    []byte        `json:"schema"`
	// Defaults may hold secrets: preserveValues merges a release's values into them.
	Defaults map[string]any `json:"values"`
}

// A StoredFile is a file of a [StoredChart], with its path from the chart's root.
type StoredFile struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

// MadeSince reports whether the revision is known to have been made at a time, or later.
func (r *Release) MadeSince(t time.Time) bool {
	made, err := time.Parse(time.RFC3339, r.Info.LastDeployed)
	return err == nil && !made.Before(t)
}

// A Hook is an object that Helm creates at some events of a release.
type Hook struct {
	Kind     string   `json:"kind"`
	Name     string   `json:"name"`
	Weight   int      `json:"weight"`
	Events   []string `json:"events"`
	Manifest string   `json:"manifest"`
}

// HooksOf returns the hooks of an event, in the order in which they run. A nil release has none.
func (r *Release) HooksOf(event string) []Hook {
	if r == nil {
		return nil
	}
	hooks := slices.DeleteFunc(slices.Clone(r.Hooks), func(h Hook) bool { return !slices.Contains(h.Events, event) })
	slices.SortStableFunc(hooks, func(a, b Hook) int { return cmp.Or(a.Weight-b.Weight, strings.Compare(a.Name, b.Name)) })
	return hooks
}

// Objects returns the objects of the release's manifest. A nil release has none.
func (r *Release) Objects() ([]*unstructured.Unstructured, error) {
	if r == nil {
		return nil, nil
	}
	return r.read(r.Manifest)
}

// Tests returns the objects of the release's test hooks, in the order in which they run.
func (r *Release) Tests() ([]*unstructured.Unstructured, error) {
	var manifests []string
	for _, hook := range r.HooksOf("test") {
		manifests = append(manifests, hook.Manifest)
	}
	return r.read(strings.Join(manifests, "\n---\n"))
}

func (r *Release) read(manifest string) ([]*unstructured.Unstructured, error) {
	unreadable := fault.Unverifiedf("the manifest of revision %d in Helm's storage cannot be read", r.Revision)
	if anchors.Check([]byte(manifest)) != nil {
		return nil, unreadable
	}
	objects, err := ssautils.ReadObjects(strings.NewReader(manifest))
	if err != nil {
		return nil, unreadable
	}
	return objects, nil
}
