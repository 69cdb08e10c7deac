package kustomization

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render/sops"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A keyring is what preflux has to decrypt one Kustomization's files with.
type keyring struct {
	*sops.Keyring
	id memo.Digest
	// missing says why Flux's own key is not in it, if it is not.
	missing *fault.Error
	// byIdentity is set if Flux has no Secret with keys, as is usual with a KMS. The key service then says best what is missing.
	byIdentity bool
	// byComments is set if the controller decrypts an object in which comments pick the encrypted values.
	byComments bool
}

// keyring returns the keys of a Kustomization that decrypts.
func (k *Kind) keyring(ctx context.Context, v *view.View, s *spec) (*keyring, error) {
	id := flux.NewID(flux.SecretKind, s.controller.Namespace, s.controller.AgeSecret)
	if ref := s.object.Spec.Decryption.SecretRef; ref != nil {
		id.Namespace, id.Name = s.object.Namespace, ref.Name
	}
	keys, missing, err := fluxKeys(ctx, v, id)
	if err != nil {
		return nil, err
	}
	ringID := memo.DigestOf(keys, missing, s.controller.DecryptsByComments())
	return k.keyrings.Do(ctx, ringID, func() (*keyring, error) {
		ring := &keyring{sops.NewKeyring(k.Tools.keys.Addresses), ringID, missing, id.Name == "", s.controller.DecryptsByComments()}
		if own := k.Tools.keys.Own; missing != nil && own != nil {
			return ring, ring.ImportFile(own)
		}
		return ring, ring.Import(keys)
	})
}

// fluxKeys returns the entries of the Secret with Flux's keys, or the lasting limit that keeps preflux from them.
func fluxKeys(ctx context.Context, v *view.View, id flux.ID) (keys map[string][]byte, missing *fault.Error, err error) {
	const fix = "Let preflux read Flux's key, or give it a key of its own with sops.keyFile."
	if id.Name == "" {
		return nil, fault.Unverifiedf("Flux decrypts with its controller's own identity, which preflux does not have").Fix(fix), nil
	}
	in, err := v.Input(ctx, id)
	if err == nil && in.Real == nil {
		if err = v.MadeLater(id, false); err == nil {
			err = fault.Failf("the decryption key %s will not exist", id).Fix("Create that Secret, or correct spec.decryption.secretRef.")
		}
	}
	switch {
	case fault.Is(err, fault.Unverified):
		return nil, fault.Unverifiedf("preflux has no key: %v", err).Fix(fix), nil
	case err != nil:
		return nil, nil, err
	case in.Any():
		return nil, fault.Unverifiedf("preflux has no key: %s is itself encrypted", id).Fix(fix), nil
	}
	keys = map[string][]byte{}
	for name, value := range flux.Data(in.Real) {
		keys[name] = []byte(value)
		v.Env.Ledger.AddSecrets(value)
	}
	return keys, nil, nil
}

// A decrypter serves the renders of one build. A file that it cannot open
// is given made-up values, so that the rest of the build is still judged.
type decrypter struct {
	keys *keyring
	// metComments is set once it has returned [errByComments].
	metComments atomic.Bool

	mu sync.Mutex
	// used is set once it has met a file, and opened once it has decrypted one.
	used, opened bool
	fault        *fault.Error
	// failures are those of Flux's own keys.
	failures []failure
}

// A failure is why a file was not decrypted. The file is known by one of its ciphertexts, which kustomize leaves as they are.
type failure struct {
	ciphertext []byte
	err        *fault.Error
}

var ciphertext = regexp.MustCompile(`ENC\[AES256_GCM,data:[^,]*,iv:[^,]+`)

// unopened returns an error at each of some files that Flux's own keys have failed on.
func (d *decrypter) unopened(files *tree.Tree, names []string) (errs []*fault.Error) {
	if len(d.failures) == 0 {
		return nil
	}
	for _, name := range names {
		data, _ := files.ReadFile(name) // A folder has no text.
		if i := slices.IndexFunc(d.failures, func(f failure) bool { return bytes.Contains(data, f.ciphertext) }); i >= 0 {
			errs = append(errs, d.failures[i].err.At(name, 1))
		}
	}
	return errs
}

var errByComments = fault.Unverifiedf("comments pick the encrypted values of an object, and preflux cannot decrypt it once kustomize has dropped them").
	Fix("To have it checked, encrypt the file with `--encrypted-regex '^(data|stringData)$'`.")

func (d *decrypter) real(ctx context.Context, data []byte, in, out sops.Format) ([]byte, error) {
	if d.keys.byComments && in == sops.JSON && bytes.Contains(data, []byte(`encrypted_comment_regex":`)) {
		d.metComments.Store(true)
		return nil, errByComments
	}
	plain, err := d.keys.Decrypt(ctx, data, in, out)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.used, d.opened = true, d.opened || err == nil
	if err == nil || fault.Is(err, fault.Temporary) {
		return plain, err
	}
	madeUp, madeUpErr := sops.Blind(0)(ctx, data, in, out)
	if madeUpErr != nil {
		return nil, err // The file itself is broken.
	}
	if d.keys.missing != nil && (!d.keys.byIdentity || !fault.Is(err, fault.Unverified)) {
		d.fault = d.keys.missing
	} else if d.fault == nil || d.fault.Class != fault.Failed {
		d.fault = fault.Of(err)
	}
	if mark := ciphertext.Find(data); mark != nil && d.keys.missing == nil && fault.Is(err, fault.Failed) {
		d.failures = append(d.failures, failure{mark, fault.Of(err)})
	}
	return madeUp, nil
}

func (d *decrypter) standIn(ctx context.Context, data []byte, in, out sops.Format) ([]byte, error) {
	return orOtherValues(d.keys.StandIn)(ctx, data, in, out)
}

// variant is real, but with other made-up values.
func (d *decrypter) variant(ctx context.Context, data []byte, in, out sops.Format) ([]byte, error) {
	return orOtherValues(d.keys.Decrypt)(ctx, data, in, out)
}

// orOtherValues gives a file that open fails on other made-up values than the real render has.
func orOtherValues(open decryptFunc) decryptFunc {
	return func(ctx context.Context, data []byte, in, out sops.Format) ([]byte, error) {
		text, err := open(ctx, data, in, out)
		if err == nil || fault.Is(err, fault.Temporary) {
			return text, err
		}
		return sops.Blind(1)(ctx, data, in, out)
	}
}
