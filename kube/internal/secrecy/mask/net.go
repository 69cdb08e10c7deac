package mask

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// shortestSecret keeps a [Net] from catching everyday words, which would give them away.
const shortestSecret = 8

// A Net catches known secrets in free text. It is the second line of defence:
// it cannot see one that was cut or re-cased. Its zero value is ready, a nil
// Net catches nothing, and it is safe for concurrent use.
type Net struct {
	mu      sync.Mutex
	secrets map[string]bool
	sorted  []string // longest first; nil after a change
}

// Add learns secrets, as they are, line by line, quoted and in base64.
func (n *Net) Add(secrets ...string) { n.AddAtLeast(shortestSecret, secrets...) }

// AddAtLeast is Add for secrets that count from the given length.
func (n *Net) AddAtLeast(length int, secrets ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, secret := range secrets {
		if len(secret) < length || n.secrets[secret] {
			continue
		}
		if n.secrets == nil {
			n.secrets = map[string]bool{}
		}
		quoted := strconv.Quote(secret)
		forms := append(strings.Split(secret, "\n"), secret, quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(secret)))
		for _, form := range forms {
			if len(form) >= length {
				n.secrets[form], n.sorted = true, nil
			}
		}
	}
}

// Remove forgets texts that are public.
func (n *Net) Remove(public ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, text := range public {
		if n.secrets[text] {
			delete(n.secrets, text)
			n.sorted = nil
		}
	}
}

// Scrub returns text with [Hidden] for every known secret.
func (n *Net) Scrub(text string) string {
	for _, secret := range n.all() {
		text = strings.ReplaceAll(text, secret, Hidden)
	}
	return text
}

// Catches reports whether text holds a known secret.
func (n *Net) Catches(text string) bool {
	return slices.ContainsFunc(n.all(), func(secret string) bool { return strings.Contains(text, secret) })
}

func (n *Net) all() []string {
	if n == nil {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.sorted == nil {
		n.sorted = slices.SortedFunc(maps.Keys(n.secrets), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	}
	return n.sorted
}
