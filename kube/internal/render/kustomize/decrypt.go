package kustomize

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/kustomize/api/resource"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/render/sops"
)

// maxInputSize is Flux's limit for the files that it may decrypt before a build, encrypted or not.
const maxInputSize = 5 << 20

var decryptKey = kustomizev1.GroupVersion.Group + "/decrypt"

// decryptInputs decrypts the Secret generators' files and the patches of a layer,
// and of those that it reaches through local resources and components.
func (b *build) decryptInputs(l *layer, done map[place]bool) error {
	if b.host.Decrypt == nil || l == nil || l.spec == nil || done[l.dir] {
		return nil
	}
	done[l.dir] = true

	type input struct {
		file   string
		format sops.Format
	}
	var inputs []input
	for _, generator := range l.spec.SecretGenerator {
		for _, source := range generator.FileSources {
			key, file := kustfile.SplitSource(source)
			inputs = append(inputs, input{file, sops.FormatOf(key)})
		}
		for _, file := range generator.EnvSources {
			format := sops.FormatOf(file)
			if format == sops.Binary {
				format = sops.Dotenv
			}
			inputs = append(inputs, input{file, format})
		}
	}
	for _, patch := range l.spec.Patches {
		if patch.Path != "" && !kustfile.IsURL(patch.Path) {
			inputs = append(inputs, input{patch.Path, sops.FormatOf(patch.Path)})
		}
	}
	for _, in := range inputs {
		if p, inside := l.dir.join(in.file); inside && !done[p] {
			done[p] = true
			if err := b.decryptFile(p, in.format); err != nil {
				return fault.Of(fmt.Errorf("cannot decrypt %s: %w", p.path, err)).At(p.path, 1)
			}
		}
	}

	// A remote base's mount lies outside the tree.
	for _, target := range slices.Concat(l.spec.Resources, l.spec.Components) {
		if p, inside := l.dir.join(target); inside {
			if err := b.decryptInputs(b.byDir[p], done); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *build) decryptFile(p place, format sops.Format) error {
	data := b.files.entry(p).Data
	if len(data) > maxInputSize {
		return fault.Failf("it is larger than Flux's limit of %d MiB", maxInputSize>>20).Fix("Split the file.")
	}
	if !format.Marks(data) {
		return nil
	}
	plain, err := b.decrypt(data, format, format)
	if err == nil {
		b.files.write(p, plain)
		b.decrypted[p] = true
	}
	return err
}

func (b *build) decrypt(data []byte, in, out sops.Format) ([]byte, error) {
	return b.host.Decrypt(data, in, out)
}

// decryptObject returns an object's JSON with the whole of it decrypted, or else the entries of a Secret.
func (b *build) decryptObject(o job.Object) ([]byte, error) {
	if b.host.Decrypt == nil || o.Written.Kind != "Secret" && !bytes.Contains(o.JSON, []byte(`"sops"`)) {
		return o.JSON, nil
	}
	var res resource.Resource
	if res.UnmarshalJSON(o.JSON) != nil {
		return nil, errInvalid
	}
	var err error
	switch metadata := res.Field("sops"); {
	case strings.EqualFold(res.GetAnnotations(decryptKey)[decryptKey], kustomizev1.DisabledValue):
		return o.JSON, nil
	case !metadata.IsNilOrEmpty() && !metadata.Value.Field("mac").IsNilOrEmpty():
		var plain []byte
		if plain, err = b.decrypt(o.JSON, sops.JSON, sops.JSON); err == nil && res.UnmarshalJSON(plain) != nil {
			err = errInvalid
		}
	case o.Written.Kind == "Secret":
		err = b.decryptEntries(&res)
	default:
		return o.JSON, nil
	}
	if err != nil {
		return nil, err
	}
	plain, err := res.MarshalJSON()
	if err != nil {
		return nil, errInvalid
	}
	return plain, nil
}

func (b *build) decryptEntries(secret *resource.Resource) error {
	entries := secret.GetDataMap()
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		data, err := base64.StdEncoding.DecodeString(entries[key])
		if format, encrypted := sops.Detect(data); err == nil && encrypted {
			plain, err := b.decrypt(data, format, sops.FormatOf(key))
			if err != nil {
				return err
			}
			entries[key] = base64.StdEncoding.EncodeToString(plain)
		}
	}
	secret.SetDataMap(entries)
	return nil
}
