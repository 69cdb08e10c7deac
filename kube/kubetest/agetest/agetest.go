// Package agetest encrypts manifests for generated fleets.
package agetest

import (
	"crypto/rand"
	"sync"
	"time"

	"filippo.io/age"
	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/stores/yaml"
)

// Key returns the throwaway private key of every fleet in this process.
func Key() string { return identity().String() }

var identity = sync.OnceValue(func() *age.X25519Identity {
	key, _ := age.GenerateX25519Identity() // Reading random bytes does not fail.
	return key
})

// Encrypt returns a Secret's manifest as the sops program encrypts it.
func Encrypt(manifest string) (string, error) {
	store := yaml.NewStore(&config.YAMLStoreConfig{})
	branches, err := store.LoadPlainFile([]byte(manifest))
	if err != nil {
		return "", err
	}
	dataKey, key := make([]byte, 32), &sopsage.MasterKey{Recipient: identity().Recipient().String()}
	rand.Read(dataKey)
	if err := key.Encrypt(dataKey); err != nil {
		return "", err
	}
	file := sops.Tree{Branches: branches, Metadata: sops.Metadata{
		KeyGroups: []sops.KeyGroup{{key}}, EncryptedRegex: "^stringData$", Version: "3.13.3", LastModified: time.Now().UTC(),
	}}
	cipher := aes.NewCipher()
	mac, err := file.Encrypt(dataKey, cipher)
	if err != nil {
		return "", err
	}
	if file.Metadata.MessageAuthenticationCode, err = cipher.Encrypt(mac, dataKey, file.Metadata.LastModified.Format(time.RFC3339)); err != nil {
		return "", err
	}
	text, err := store.EmitEncryptedFile(file)
	return string(text), err
}
