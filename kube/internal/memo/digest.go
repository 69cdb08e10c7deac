package memo

import (
	"crypto/sha256"
	"encoding/json"
)

// A Digest stands for content.
type Digest [sha256.Size]byte

// DigestOf hashes plain data.
func DigestOf(values ...any) (sum Digest) {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values) // Plain data always encodes.
	hash.Sum(sum[:0])
	return sum
}
