package view

import "testing"

func TestOnlyTheVersionOfARemoteResourceIsABump(t *testing.T) {
	for _, c := range []struct {
		before, after string
		bump          bool
	}{
		{"https://github.com/acme/crds/releases/download/v1.2.0/all.yaml", "https://github.com/acme/crds/releases/download/v1.10.1/all.yaml", true},
		{"github.com/acme/crds//config?ref=v1.2.0", "github.com/acme/crds//config?ref=v1.3.0", true},
		{"github.com/acme/crds?ref=v1.2.0", "github.com/acme/crds?ref=v1.3.0", true},
		{"github.com/acme/crds?ref=v1.2.0", "github.com/acme/crds?ref=mine", false},
		{"https://github.com/acme/crds1.0/all.yaml", "https://github.com/acme/crds1.1/all.yaml", false},
		{"https://10.0.0.1/a/b/all.yaml", "https://10.0.0.2/a/b/all.yaml", false},
		{"crds/v1.2.0/all.yaml", "crds/v1.3.0/all.yaml", false},
	} {
		if bump := withoutVersions("resources:\n  - "+c.before+"\n") == withoutVersions("resources:\n  - "+c.after+"\n"); bump != c.bump {
			t.Errorf("%s to %s is a bump: %t, want %t", c.before, c.after, bump, c.bump)
		}
	}
}
