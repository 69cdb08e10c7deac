package kube

import (
	"context"
	"sync"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render/sops"
)

// A keyring is what preflux has to decrypt one Kustomization's files with.
type keyring struct {
	*sops.Keyring
	id digest
	// missing says why Flux's own key is not in it, if it is not.
	missing *fault.Error
}

// keyring returns a Kustomization's keys, or nil if it does not decrypt.
func (v *view) keyring(ctx context.Context, k *kustomizev1.Kustomization, controller flux.Controller) (*keyring, error) {
	decryption := k.Spec.Decryption
	if decryption == nil || decryption.Provider != "sops" {
		return nil, nil
	}
	id := flux.NewID(flux.SecretKind, controller.Namespace, controller.AgeSecret)
	if decryption.SecretRef != nil {
		id.Namespace, id.Name = k.Namespace, decryption.SecretRef.Name
	}
	keys, missing, err := v.fluxKeys(ctx, id)
	if err != nil {
		return nil, err
	}
	ringID := digestOf(keys, missing)
	return v.keys.Do(ctx, ringID, func() (*keyring, error) {
		ring := &keyring{sops.NewKeyring(v.planner.settings.KeyAddresses), ringID, missing}
		if missing != nil && v.planner.ownKey != nil {
			return ring, ring.ImportFile(v.planner.ownKey)
		}
		return ring, ring.Import(keys)
	})
}

// fluxKeys returns the entries of the Secret with Flux's keys, or the lasting limit that keeps preflux from them.
func (v *view) fluxKeys(ctx context.Context, id flux.ID) (keys map[string][]byte, missing *fault.Error, err error) {
	const fix = "Let preflux read Flux's key, or give it a key file of its own."
	if id.Name == "" {
		return nil, fault.Unverifiedf("Flux decrypts with its controller's own identity, which preflux does not have").Fix(fix), nil
	}
	in, err := v.input(ctx, id)
	if err == nil && in.Real == nil {
		if err = v.madeLater(id, false); err == nil {
			err = fault.Failf("the decryption key %s will not exist", v.names.owner(id)).Fix("Create that Secret, or correct spec.decryption.secretRef.")
		}
	}
	switch {
	case fault.Is(err, fault.Unverified):
		return nil, fault.Unverifiedf("preflux has no key: %v", err).Fix(fix), nil
	case err != nil:
		return nil, nil, err
	case in.blind:
		return nil, fault.Unverifiedf("preflux has no key: %s is itself encrypted", v.names.owner(id)).Fix(fix), nil
	}
	keys = map[string][]byte{}
	for name, value := range flux.Data(in.Real) {
		keys[name] = []byte(value)
		v.net.Add(value)
	}
	return keys, nil, nil
}

// A decrypter serves the two renders of one build. A file that it cannot open
// is given made-up values, so that the rest of the build is still judged.
type decrypter struct {
	keys *keyring

	mu    sync.Mutex
	used  bool
	fault *fault.Error
}

func (d *decrypter) real(ctx context.Context, data []byte, in, out sops.Format) ([]byte, error) {
	plain, err := d.keys.Decrypt(ctx, data, in, out)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.used = true
	if err == nil || fault.Is(err, fault.Passing) {
		return plain, err
	}
	made, blindErr := sops.Blind(0)(ctx, data, in, out)
	if blindErr != nil {
		return nil, err // The file itself is broken.
	}
	if d.keys.missing != nil {
		d.fault = d.keys.missing
	} else if d.fault == nil || d.fault.Class != fault.Failed {
		d.fault = fault.Of(err)
	}
	return made, nil
}

func (d *decrypter) twin(ctx context.Context, data []byte, in, out sops.Format) ([]byte, error) {
	standIn, err := d.keys.StandIn(ctx, data, in, out)
	if err == nil || fault.Is(err, fault.Passing) {
		return standIn, err
	}
	return sops.Blind(1)(ctx, data, in, out)
}
