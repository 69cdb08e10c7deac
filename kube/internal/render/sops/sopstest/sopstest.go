// Package sopstest makes throwaway keys, and encrypts files with them as the sops program does.
package sopstest

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"io"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	upstream "github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/hcvault"
	"github.com/getsops/sops/v3/keys"
	"github.com/getsops/sops/v3/kms"
	"github.com/getsops/sops/v3/pgp"

	"github.com/preflux/preflux/kube/internal/render/sops"
)

// SecretData is the usual encrypted_regex for Kubernetes manifests.
const SecretData = "^(data|stringData)$"

// A Key encrypts files.
type Key struct {
	// Entry is the name under which a decryption Secret holds Private.
	Entry   string
	Private []byte

	wrap func(dataKey []byte) keys.MasterKey
}

// Secret returns the data of a decryption Secret that holds the key.
func (k Key) Secret() map[string][]byte { return map[string][]byte{k.Entry: k.Private} }

// Age returns a new age key.
func Age(t testing.TB) Key {
	t.Helper()
	identity, err := age.GenerateX25519Identity()
	check(t, err)
	recipient := identity.Recipient().String()
	return Key{
		Entry:   "identity.agekey",
		Private: []byte("# public key: " + recipient + "\n" + identity.String() + "\n"),
		wrap: func(dataKey []byte) keys.MasterKey {
			key := &sopsage.MasterKey{Recipient: recipient}
			check(t, key.Encrypt(dataKey))
			return key
		},
	}
}

// PGP returns a new PGP key.
func PGP(t testing.TB) Key {
	t.Helper()
	entity, err := openpgp.NewEntity("test", "", "test@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	check(t, err)
	return Key{
		Entry:   "identity.asc",
		Private: armored(t, openpgp.PrivateKeyType, func(w io.Writer) { check(t, entity.SerializePrivate(w, nil)) }),
		wrap: func(dataKey []byte) keys.MasterKey {
			key := pgp.NewMasterKeyFromFingerprint(strings.ToUpper(hex.EncodeToString(entity.PrimaryKey.Fingerprint)))
			key.SetEncryptedDataKey(armored(t, "PGP MESSAGE", func(w io.Writer) {
				message, err := openpgp.Encrypt(w, []*openpgp.Entity{entity}, nil, &openpgp.FileHints{IsBinary: true}, nil)
				check(t, err)
				_, err = message.Write(dataKey)
				check(t, err)
				check(t, message.Close())
			}))
			return key
		},
	}
}

// Vault returns a transit key at an address, without contacting it. Its
// ciphertext is the data key in hexadecimal, which a test's server can "decrypt".
func Vault(address, engine, name string) Key {
	return Key{Entry: "sops.vault-token", Private: []byte(rand.Text()), wrap: func(dataKey []byte) keys.MasterKey {
		key := hcvault.NewMasterKey(address, engine, name)
		key.EncryptedKey = hex.EncodeToString(dataKey)
		return key
	}}
}

// KMS returns an AWS key that nothing can open.
func KMS(arn string) Key {
	return Key{wrap: func([]byte) keys.MasterKey {
		key := kms.NewMasterKey(arn, "", nil)
		key.EncryptedKey = "AAAA"
		return key
	}}
}

// Encrypt returns plain encrypted for k and any other keys, in the format that
// the file's name implies. An empty encryptedRegex encrypts every value.
func (k Key) Encrypt(t testing.TB, name, plain, encryptedRegex string, others ...Key) []byte {
	t.Helper()
	store := sops.FormatOf(name).Store()
	branches, err := store.LoadPlainFile([]byte(plain))
	check(t, err)

	dataKey := make([]byte, 32)
	_, err = rand.Read(dataKey)
	check(t, err)
	group := upstream.KeyGroup{k.wrap(dataKey)}
	for _, other := range others {
		group = append(group, other.wrap(dataKey))
	}
	file := upstream.Tree{Branches: branches, Metadata: upstream.Metadata{
		KeyGroups: []upstream.KeyGroup{group}, EncryptedRegex: encryptedRegex, Version: "3.13.3", LastModified: time.Now().UTC(),
	}}
	cipher := aes.NewCipher()
	mac, err := file.Encrypt(dataKey, cipher)
	check(t, err)
	file.Metadata.MessageAuthenticationCode, err = cipher.Encrypt(mac, dataKey, file.Metadata.LastModified.Format(time.RFC3339))
	check(t, err)
	encrypted, err := store.EmitEncryptedFile(file)
	check(t, err)
	return encrypted
}

func armored(t testing.TB, kind string, write func(io.Writer)) []byte {
	t.Helper()
	var text bytes.Buffer
	w, err := armor.Encode(&text, kind, nil)
	check(t, err)
	write(w)
	check(t, w.Close())
	return append(text.Bytes(), '\n')
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
