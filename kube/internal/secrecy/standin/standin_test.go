package standin_test

import (
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/secrecy/standin"
)

func FuzzTextDiffersEverywhere(f *testing.F) {
	for _, seed := range []string{"", "q", "qzkqzk", "QZ", "8080", "121", "-1.5", "pass word\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, secret string) {
		twin := standin.Text(secret)
		if len(twin) == len(secret) {
			t.Fatalf("%q has the length of %q", twin, secret)
		}
		if twin == "true" || twin == "false" {
			return
		}
		for i := range len(secret) {
			if strings.EqualFold(secret[i:i+1], twin[i:i+1]) || strings.EqualFold(secret[i:i+1], twin[i+1:i+2]) {
				t.Fatalf("%q and %q agree near %d", secret, twin, i)
			}
		}
	})
}
