package resourceset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
	"github.com/preflux/preflux/kube/internal/secrecy/standin"
)

// A source is a ConfigMap or a Secret that an annotation names.
type source struct {
	flux.ID
	// shown names it without what a secret has made of the annotation.
	shown string
}

// A taker fills objects from the ConfigMaps and Secrets that their annotations name.
type taker struct {
	view      *view.View
	manifests []*build.Manifest
	sources   []source
	// use returns the use that the set makes of an object's data.
	use func(flux.ID) secretuse.Use
}

// takeData replaces each manifest that takes data with one that has it, and returns what was read from the cluster.
func takeData(ctx context.Context, v *view.View, manifests []*build.Manifest, use func(flux.ID) secretuse.Use) ([]source, error) {
	t := &taker{view: v, manifests: manifests, use: use}
	for _, pass := range []struct {
		key  string
		fill func(context.Context, *build.Manifest, annotation) error
	}{{flux.CopyFrom, t.copy}, {flux.ConvertKubeConfigFrom, t.convert}, {flux.ChecksumFrom, t.checksum}} {
		for i := range manifests {
			for _, at := range annotationsOf(manifests[i].Object, pass.key) {
				manifests[i] = new(*manifests[i])
				err := pass.fill(ctx, manifests[i], at)
				if manifests[i].Withheld {
					err = manifests[i].Doubt(err)
				}
				if fault.Is(err, fault.Unverified) {
					manifests[i].Err = fault.Of(err) // The other objects can still be judged.
				} else if err != nil {
					return nil, err
				}
			}
		}
	}
	return t.sources, nil
}

// An annotation is one of an object's own, or one of a template within it.
type annotation struct {
	path diff.Path
	// shown is value without what a secret has made of it.
	value, shown string
}

func (a annotation) key() string    { return a.path[len(a.path)-1].Key }
func (a annotation) isSecret() bool { return a.value != a.shown }

// isOn reports whether it is an annotation of the object itself, and the object is of that kind.
func (a annotation) isOn(m *build.Manifest, kind schema.GroupKind) bool {
	return a.path.Under("metadata") && flux.IDOf(m.Real).GroupKind == kind
}

func (a annotation) malformed(format string) error {
	return fault.Failf("the annotation %s says %q, which is not of the form %s", a.key(), a.shown, format)
}

// source returns an object that the annotation names.
func (a annotation) source(kind, namespace, name string) source {
	id := flux.NewID(schema.GroupKind{Kind: kind}, namespace, name)
	if a.isSecret() {
		return source{id, fmt.Sprintf("what %q names", a.shown)}
	}
	return source{id, id.String()}
}

func annotationsOf(object mask.Object, key string) (found []annotation) {
	diff.Walk(object.Real.Object, func(path diff.Path, leaf any) {
		if value, ok := leaf.(string); ok && len(path) >= 3 && path[len(path)-3:].Under("metadata", "annotations", key) {
			other, _ := path.Get(object.StandIn.Object)
			standIn, _ := other.(string)
			found = append(found, annotation{slices.Clone(path), value, mask.Name(value, standIn)})
		}
	})
	slices.SortFunc(found, func(a, b annotation) int { return strings.Compare(a.path.Pointer(), b.path.Pointer()) })
	return found
}

// read returns a ConfigMap or a Secret of the cluster, for a manifest.
func (t *taker) read(ctx context.Context, m *build.Manifest, at annotation, s source) (mask.Object, error) {
	t.view.Env.Ledger.AddRead(m.Object)
	var data view.Data
	err := data.Read(ctx, t.view, s.ID, false, func(_, value string) string { return standin.Text(value) })
	switch {
	case fault.Is(err, fault.Unverified) && at.isSecret():
		return mask.Object{}, fault.Unverifiedf("%s cannot be read yet", s.shown)
	case cluster.Refusal(err), err == nil && data.Real[s.ID] == nil:
		return mask.Object{}, fault.Failf("the annotation %s needs %s, which will not exist", at.key(), s.shown).Fix("Create it first, or correct the annotation.")
	case err != nil:
		return mask.Object{}, err
	}
	if !slices.Contains(t.sources, s) {
		t.sources = append(t.sources, s)
	}
	in, err := t.view.Input(ctx, s.ID)
	if takesUnknown(m, in.MadeUp); err != nil || s.GroupKind != flux.SecretKind && !in.Tainted() {
		return in.Object, err
	}
	gate, err := t.view.Secrets.Gate(ctx, t.use(s.ID))
	if err != nil || !gate.Withholds(s.name(at)) {
		return in.Object, err
	}
	takesUnknown(m, build.MadeUp{Withheld: true})
	empty := &unstructured.Unstructured{}
	empty.SetGroupVersionKind(in.Real.GroupVersionKind())
	return mask.New(empty, empty), nil
}

// name names a source in a note.
func (s source) name(at annotation) redact.Text {
	if at.isSecret() {
		return redact.Sprintf("a %s", redact.Kind(s.GroupKind))
	}
	return secretuse.Name(s.ID)
}

// takesUnknown marks all of a manifest as made up, if what it takes data from is.
func takesUnknown(m *build.Manifest, madeUp build.MadeUp) {
	if madeUp.Any() {
		m.MadeUp, m.Unknown = m.And(madeUp), []diff.Path{nil}
	}
}

// put sets a key of the map at a path, in each form of a manifest.
func put(m *build.Manifest, path diff.Path, key string, value, standIn any) {
	with := func(form *unstructured.Unstructured, value any) *unstructured.Unstructured {
		if form == nil {
			return nil
		}
		form = form.DeepCopy()
		parent, _ := path.Get(form.Object)
		if fields, ok := parent.(map[string]any); ok {
			fields[key] = value
		}
		return form
	}
	again := with(m.Again, value)
	m.Object = mask.New(with(m.Real, value), with(m.StandIn, standIn))
	m.Again = again
}

// entries returns a copy of the map in a field, which is not nil.
func entries(object *unstructured.Unstructured, field string) map[string]any {
	all := map[string]any{}
	found, _ := object.Object[field].(map[string]any)
	maps.Copy(all, found)
	return all
}

func (t *taker) copy(ctx context.Context, m *build.Manifest, at annotation) error {
	if !at.isOn(m, flux.ConfigMapKind) && !at.isOn(m, flux.SecretKind) {
		return nil
	}
	parts := strings.Split(at.value, "/")
	if len(parts) != 2 || slices.Contains(parts, "") {
		return at.malformed("namespace/name")
	}
	from, err := t.read(ctx, m, at, at.source(m.Real.GetKind(), parts[0], parts[1]))
	if err != nil {
		return err
	}
	if at.isOn(m, flux.SecretKind) {
		data := entries(m.Real, "data")
		maps.Copy(data, entries(from.Real, "data"))
		put(m, nil, "data", data, standin.Value(data))
		if flux.StringAt(m.Real, "type") == "" {
			kind := cmp.Or(flux.StringAt(from.Real, "type"), string(corev1.SecretTypeOpaque))
			put(m, nil, "type", kind, cmp.Or(flux.StringAt(from.StandIn, "type"), kind))
		}
		return nil
	}
	data, standIn := entries(from.Real, "data"), any(entries(from.StandIn, "data"))
	if at.isSecret() {
		standIn = mask.Words{}.StandIn(data)
	}
	put(m, nil, "data", data, standIn)
	if binary := entries(from.Real, "binaryData"); len(binary) > 0 {
		put(m, nil, "binaryData", binary, standin.Value(entries(from.StandIn, "binaryData")))
	}
	return nil
}

// convert gives a ConfigMap the address and the certificate authority of a kubeconfig's first cluster.
func (t *taker) convert(ctx context.Context, m *build.Manifest, at annotation) error {
	if !at.isOn(m, flux.ConfigMapKind) {
		return nil
	}
	name, key, _ := strings.Cut(at.value, ":")
	parts := strings.Split(name, "/")
	if len(parts) != 2 || slices.Contains(parts, "") {
		return at.malformed("namespace/name or namespace/name:key")
	}
	s := at.source(flux.SecretKind.Kind, parts[0], parts[1])
	from, err := t.read(ctx, m, at, s)
	if err != nil {
		return err
	}
	secret := flux.Data(from.Real)
	text := secret[key]
	if key == "" {
		text = cmp.Or(secret["kubeconfig"], secret["value"])
	}
	first, valid := firstCluster([]byte(text))
	if !valid && !m.Any() {
		return fault.Failf("%s holds no kubeconfig whose clusters each have a server and certificate-authority-data", s.shown).
			Fix("Put one under the key kubeconfig or value, or name its key as namespace/name:key.")
	}
	data, standIn := entries(m.Real, "data"), entries(m.StandIn, "data")
	for key, value := range map[string]string{"address": first.Server, "ca.crt": string(first.CertificateAuthorityData)} {
		if _, set := data[key]; !set {
			data[key], standIn[key] = value, standin.Text(value)
		}
	}
	put(m, nil, "data", data, standIn)
	return nil
}

func firstCluster(kubeconfig []byte) (first clientcmdv1.Cluster, valid bool) {
	var config struct {
		Clusters []clientcmdv1.NamedCluster `json:"clusters"`
	}
	if anchors.Check(kubeconfig) != nil || yaml.Unmarshal(kubeconfig, &config) != nil || len(config.Clusters) == 0 {
		return first, false
	}
	return config.Clusters[0].Cluster, !slices.ContainsFunc(config.Clusters, func(c clientcmdv1.NamedCluster) bool {
		return c.Cluster.Server == "" || len(c.Cluster.CertificateAuthorityData) == 0
	})
}

// checksum puts the digest of some ConfigMaps and Secrets beside the annotation that names them. The set's own objects come first.
func (t *taker) checksum(ctx context.Context, m *build.Manifest, at annotation) error {
	if at.value == "" {
		return nil
	}
	var content []byte
	isSecret := at.isSecret()
	for ref := range strings.SplitSeq(at.value, ",") {
		parts := strings.Split(strings.TrimSpace(ref), "/")
		if len(parts) == 1 && parts[0] == "" {
			continue
		}
		if len(parts) != 3 || slices.Contains(parts, "") || parts[0] != flux.ConfigMapKind.Kind && parts[0] != flux.SecretKind.Kind {
			return at.malformed("ConfigMap/namespace/name or Secret/namespace/name")
		}
		s := at.source(parts[0], parts[1], parts[2])
		from, err := t.ownOrRead(ctx, m, at, s)
		if err != nil {
			return err
		}
		isSecret = isSecret || s.GroupKind == flux.SecretKind || from.Tainted() || from.Again != nil || from.Real.Object["binaryData"] != nil
		content = appendEntries(fmt.Appendf(content, "%s\x00", s.ID), from.Real)
	}
	sum := fmt.Sprintf("sha256:%x", sha256.Sum256(content))
	standIn := sum
	if isSecret {
		standIn = standin.Text(sum)
	}
	put(m, at.path[:len(at.path)-1], flux.Checksum, sum, standIn)
	return nil
}

func (t *taker) ownOrRead(ctx context.Context, m *build.Manifest, at annotation, s source) (mask.Object, error) {
	i := slices.IndexFunc(t.manifests, func(own *build.Manifest) bool { return flux.IDOf(own.Real) == s.ID })
	if i < 0 {
		return t.read(ctx, m, at, s)
	}
	takesUnknown(m, t.manifests[i].MadeUp)
	m.Err = cmp.Or(m.Err, t.manifests[i].Err)
	return t.manifests[i].Object, nil
}

// appendEntries appends each key and value of a ConfigMap or a Secret, in the order of the keys, each ending in a zero byte.
func appendEntries(content []byte, object *unstructured.Unstructured) []byte {
	data := flux.Data(object)
	for key, value := range entries(object, "binaryData") {
		decoded, _ := base64.StdEncoding.DecodeString(fmt.Sprint(value)) // The server refuses what is not base64.
		data[key] = string(decoded)
	}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		content = fmt.Appendf(content, "%s\x00%s\x00", key, data[key])
	}
	return content
}
