package sops

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"

	"github.com/preflux/preflux/kube/internal/secrecy/standin"
)

const ciphertextPrefix = "ENC[AES256_GCM,data:"

// Decrypt opens a file. Like Flux, it does not check the MAC.
//
// The error is of class Failed where the keys do not fit, and Unverified where
// a key service that may not be used could open the file.
func (k *Keyring) Decrypt(ctx context.Context, data []byte, in, out Format) ([]byte, error) {
	return convert(data, in, out, func(file *sops.Tree) error {
		return k.openLeaves(ctx, file, func(plain any, _ string, _ bool) any { return plain })
	})
}

// StandIn is [Keyring.Decrypt] with a stand-in for each encrypted value but
// apiVersion and kind, and without comments.
func (k *Keyring) StandIn(ctx context.Context, data []byte, in, out Format) ([]byte, error) {
	return convert(data, in, out, func(file *sops.Tree) error {
		defer dropComments(file)
		return k.openLeaves(ctx, file, standInFor)
	})
}

func standInFor(plain any, path string, encoded bool) any {
	switch v := plain.(type) {
	case time.Time:
		return v.AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second)
	case string:
		if v == "" || path == "apiVersion:" || path == "kind:" {
			return v
		}
		if encoded {
			return standin.Base64(v)
		}
	}
	return standin.Value(plain)
}

// isEncoded reports whether Kubernetes wants base64 at a path of an object.
func isEncoded(kind, path string) bool {
	return kind == "Secret" && strings.HasPrefix(path, "data:") || kind == "ConfigMap" && strings.HasPrefix(path, "binaryData:")
}

// openLeaves puts what show makes of its plaintext in the place of each encrypted value.
func (k *Keyring) openLeaves(ctx context.Context, file *sops.Tree, show func(plain any, path string, encoded bool) any) error {
	key, err := k.dataKey(ctx, &file.Metadata)
	if err != nil {
		return err
	}
	gcm := aes.NewCipher()
	return openLeaves(file, func(document sops.TreeBranch) opener {
		kind := kindOf(document)
		if plain, err := gcm.Decrypt(kind, key, "kind:"); err == nil {
			kind = fmt.Sprint(plain)
		}
		return func(ciphertext, path string) (any, error) {
			plain, err := gcm.Decrypt(ciphertext, key, path)
			if err != nil {
				return nil, err
			}
			encoded := isEncoded(kind, path)
			if text, ok := plain.(string); ok && path != "apiVersion:" && path != "kind:" {
				k.remember(text, encoded)
			}
			return show(plain, path, encoded), nil
		}
	})
}

func (k *Keyring) remember(text string, encoded bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.plaintexts[text] = true
	if encoded {
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			k.plaintexts[string(decoded)] = true
		}
	}
	delete(k.plaintexts, "")
}

// Plaintexts returns the strings decrypted so far, sorted. Those of a Secret's data are there decoded too.
func (k *Keyring) Plaintexts() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Sorted(maps.Keys(k.plaintexts))
}

// Blind returns a substitute for [Keyring.Decrypt] that needs no key. It gives a
// placeholder of the declared type for each encrypted value. Placeholders differ
// between variants 0 and 1, and, but for booleans, between ciphertexts and between the file's sets of keys.
func Blind(variant int) func(ctx context.Context, data []byte, in, out Format) ([]byte, error) {
	return func(_ context.Context, data []byte, in, out Format) ([]byte, error) {
		return convert(data, in, out, func(file *sops.Tree) error {
			defer dropComments(file)
			var keys []byte
			for _, key := range slices.Concat(file.Metadata.KeyGroups...) {
				keys = append(append(keys, key.ToString()...), key.EncryptedDataKey()...)
			}
			return openLeaves(file, func(document sops.TreeBranch) opener {
				kind := kindOf(document)
				return func(ciphertext, path string) (any, error) {
					return placeholder(ciphertext, keys, variant&1, isEncoded(kind, path))
				}
			})
		})
	}
}

// Filled returns a substitute for [Keyring.Decrypt] that gives one text for each encrypted value, whatever its ciphertext.
func Filled(text string) func(ctx context.Context, data []byte, in, out Format) ([]byte, error) {
	return func(_ context.Context, data []byte, in, out Format) ([]byte, error) {
		return convert(data, in, out, func(file *sops.Tree) error {
			defer dropComments(file)
			return openLeaves(file, func(document sops.TreeBranch) opener {
				kind := kindOf(document)
				return func(ciphertext, path string) (any, error) {
					switch {
					case strings.HasSuffix(ciphertext, ",type:comment]"):
						return sops.Comment{}, nil
					case isEncoded(kind, path):
						return base64.StdEncoding.EncodeToString([]byte(text)), nil
					default:
						return text, nil
					}
				}
			})
		})
	}
}

func placeholder(ciphertext string, keys []byte, variant int, encoded bool) (any, error) {
	if ciphertext == "" {
		return "", nil
	}
	_, declared, found := strings.Cut(ciphertext, ",type:")
	if !found || !strings.HasPrefix(ciphertext, ciphertextPrefix) {
		return nil, errors.New("not encrypted")
	}
	sum := sha256.Sum256(append([]byte(ciphertext), keys...))
	number := int(binary.BigEndian.Uint32(sum[:])>>2)&^1 | variant
	switch strings.TrimSuffix(declared, "]") {
	case "comment":
		return sops.Comment{}, nil
	case "bool":
		return (int(sum[0])+variant)%2 == 0, nil
	case "int":
		return number, nil
	case "float":
		return float64(number) + 0.5, nil
	case "time":
		return time.Unix(int64(number), 0).UTC().AddDate(variant, variant, variant), nil
	}
	// Each variant has its own letters and length, so that no slice of the two is the same.
	letters := [...]string{"abcdeghi", "jklmpqrs"}[variant]
	text := make([]byte, 16+variant)
	for i := range text {
		text[i] = letters[int(sum[i])%len(letters)]
	}
	if encoded {
		return base64.StdEncoding.EncodeToString(text), nil
	}
	return string(text), nil
}
