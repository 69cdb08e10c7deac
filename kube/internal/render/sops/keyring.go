package sops

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"filippo.io/age"
	agearmor "filippo.io/age/armor"
	"github.com/ProtonMail/go-crypto/openpgp"
	pgparmor "github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/keyservice"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/memo"
)

// A Keyring holds the keys of one Kustomization, and what they have opened. It
// must not outlive a plan. Once its keys are imported, it is safe for concurrent use.
type Keyring struct {
	age []age.Identity
	// overlooked are the age keys in entries that Flux does not read.
	overlooked []age.Identity
	pgp        openpgp.EntityList
	services   services
	dataKeys   memo.Group[string, []byte]

	mu         sync.Mutex
	plaintexts map[string]bool
}

// NewKeyring returns a keyring without keys, which may use only the listed key
// services: Vault and Azure Key Vault addresses, AWS key and role ARNs, and GCP key names.
func NewKeyring(addresses []string) *Keyring {
	return &Keyring{services: services{listed: addresses}, plaintexts: map[string]bool{}}
}

// Import adds the keys and credentials in the data of a decryption Secret.
func (k *Keyring) Import(secretData map[string][]byte) error {
	for _, name := range slices.Sorted(maps.Keys(secretData)) {
		var err error
		switch data := secretData[name]; path.Ext(name) {
		case ".agekey":
			err = k.importAge(data)
		case ".asc":
			err = k.importPGP(data)
		default:
			if overlooked := new(Keyring); overlooked.importAge(data) == nil {
				k.overlooked = append(k.overlooked, overlooked.age...)
			}
			err = k.services.importCredentials(name, data)
		}
		if err != nil {
			// The cause may quote the key, and the entry's name is part of a Secret.
			return fault.Failf("the decryption Secret has a *%s entry that cannot be read", path.Ext(name)).
				Fix("Put a valid key in it.")
		}
	}
	return nil
}

// ImportFile adds the age or PGP private keys in a file.
func (k *Keyring) ImportFile(data []byte) error {
	read := k.importPGP
	if bytes.Contains(data, []byte("AGE-SECRET-KEY-")) {
		read = k.importAge
	}
	if before := len(k.age) + len(k.pgp); read(data) != nil || len(k.age)+len(k.pgp) == before {
		return errors.New("the key file holds no valid age or PGP private key")
	}
	return nil
}

func (k *Keyring) importAge(data []byte) error {
	for line := range strings.Lines(string(data)) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "#") {
			continue
		}
		for word := range strings.FieldsSeq(line) {
			if strings.HasPrefix(word, "AGE-PLUGIN-") {
				continue // It needs a program, which Flux's image lacks too.
			}
			identities, err := age.ParseIdentities(strings.NewReader(word))
			if err != nil {
				return err
			}
			k.age = append(k.age, identities...)
		}
	}
	return nil
}

func (k *Keyring) importPGP(data []byte) error {
	const begin = "-----BEGIN PGP "
	blocks := strings.Split(string(data), begin)[1:]
	if len(blocks) == 0 {
		entities, err := openpgp.ReadKeyRing(bytes.NewReader(data))
		k.pgp = append(k.pgp, entities...)
		return err
	}
	for _, block := range blocks {
		entities, err := openpgp.ReadArmoredKeyRing(strings.NewReader(begin + block))
		if err != nil {
			return err
		}
		k.pgp = append(k.pgp, entities...)
	}
	return nil
}

var errNoFit = fault.Failf("none of the decryption keys fits it").
	Fix("Encrypt it for a key that the Kustomization's decryption Secret holds, with `sops updatekeys`.")

var errOverlooked = fault.Failf("its age key is in the decryption Secret, but in an entry whose name does not end in .agekey, which Flux does not read").
	Fix("Rename that entry of the Secret, for example to age.agekey. The file can stay as it is.")

// dataKey returns the key of a file's values.
func (k *Keyring) dataKey(ctx context.Context, metadata *sops.Metadata) ([]byte, error) {
	// Of the reasons why keys did not open, the least final one counts.
	var reason error = errNoFit
	service := keyService{unwrap: func(request *keyservice.DecryptRequest) ([]byte, error) {
		key, err := k.dataKeys.Do(ctx, request.String(), func() ([]byte, error) { return k.unwrap(ctx, request) })
		if err != nil && !errors.Is(err, errNoFit) && !fault.Is(reason, fault.Temporary) &&
			(fault.Is(reason, fault.Failed) || fault.Is(err, fault.Temporary)) {
			reason = err
		}
		return key, err
	}}
	clients := []keyservice.KeyServiceClient{keyservice.NewCustomLocalClient(service)}
	key, err := metadata.GetDataKeyWithKeyServices(clients, sops.DefaultDecryptionOrder)
	if err != nil {
		return nil, reason
	}
	return key, nil
}

type keyService struct {
	keyservice.UnimplementedKeyServiceServer
	unwrap func(*keyservice.DecryptRequest) ([]byte, error)
}

func (s keyService) Decrypt(_ context.Context, request *keyservice.DecryptRequest) (*keyservice.DecryptResponse, error) {
	key, err := s.unwrap(request)
	return &keyservice.DecryptResponse{Plaintext: key}, err
}

// unwrap opens one copy of a data key. The library's own age and PGP sources are
// not used, since they look for keys in the environment and run programs.
func (k *Keyring) unwrap(ctx context.Context, request *keyservice.DecryptRequest) ([]byte, error) {
	var plain io.Reader
	var err error
	switch wrapped := bytes.NewReader(request.GetCiphertext()); {
	case request.GetKey().GetAgeKey() != nil:
		if plain, err = age.Decrypt(agearmor.NewReader(wrapped), k.age...); err != nil {
			if _, err := age.Decrypt(agearmor.NewReader(bytes.NewReader(request.GetCiphertext())), k.overlooked...); err == nil {
				return nil, errOverlooked
			}
		}
	case request.GetKey().GetPgpKey() != nil:
		plain, err = k.openPGP(wrapped)
	default:
		return k.services.unwrap(ctx, request.GetKey(), string(request.GetCiphertext()))
	}
	if err != nil {
		return nil, errNoFit
	}
	const maxKeySize = 1 << 10 // A PGP message can be compressed.
	key, err := io.ReadAll(io.LimitReader(plain, maxKeySize))
	if err != nil {
		return nil, errNoFit
	}
	return key, nil
}

func (k *Keyring) openPGP(wrapped io.Reader) (io.Reader, error) {
	block, err := pgparmor.Decode(wrapped)
	if err != nil {
		return nil, fmt.Errorf("reading PGP armor: %w", err)
	}
	message, err := openpgp.ReadMessage(block.Body, k.pgp, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("reading a PGP message: %w", err)
	}
	return message.UnverifiedBody, nil
}
