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

// shortestSecret keeps a [Scrubber] from catching everyday words, which would give them away.
const shortestSecret = 8

// A Scrubber catches known secrets in free text. It is the second line of defence:
// it cannot see one that was cut or re-cased. Its zero value is ready, a nil
// Scrubber catches nothing, and it is safe for concurrent use.
type Scrubber struct {
	mu      sync.Mutex
	secrets map[string]bool
	sorted  []string // longest first; nil after a change
}

// Add learns secrets, as they are, line by line, quoted and in base64.
func (s *Scrubber) Add(secrets ...string) { s.AddAtLeast(shortestSecret, secrets...) }

// AddAtLeast is Add for secrets that count from the given length.
func (s *Scrubber) AddAtLeast(length int, secrets ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range secrets {
		if len(secret) < length || s.secrets[secret] {
			continue
		}
		if s.secrets == nil {
			s.secrets = map[string]bool{}
		}
		quoted := strconv.Quote(secret)
		forms := append(strings.Split(secret, "\n"), secret, quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(secret)))
		for _, form := range forms {
			if len(form) >= length {
				s.secrets[form], s.sorted = true, nil
			}
		}
	}
}

// Remove forgets texts that are public.
func (s *Scrubber) Remove(public ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, text := range public {
		if s.secrets[text] {
			delete(s.secrets, text)
			s.sorted = nil
		}
	}
}

// Scrub returns text with [Hidden] for every known secret.
func (s *Scrubber) Scrub(text string) string {
	for _, secret := range s.All() {
		text = strings.ReplaceAll(text, secret, Hidden)
	}
	return text
}

// Catches reports whether text holds a known secret.
func (s *Scrubber) Catches(text string) bool {
	return slices.ContainsFunc(s.All(), func(secret string) bool { return strings.Contains(text, secret) })
}

// All returns the known secrets in all their forms, the longest first.
func (s *Scrubber) All() []string {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sorted == nil {
		s.sorted = slices.SortedFunc(maps.Keys(s.secrets), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	}
	return s.sorted
}
