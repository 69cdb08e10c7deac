package source_test

import (
	"testing"

	"github.com/preflux/preflux/kube/internal/source"
)

// spellings holds one group for each repository.
var spellings = [][]string{
	{
		"https://github.com/acme/fleet", "https://GitHub.com/Acme/Fleet.git/", "https://user:token@github.com:443/acme/fleet",
		"ssh://git@github.com/acme/fleet.git", "ssh://git@ssh.github.com:443/acme/fleet", "git@github.com:acme/fleet.git", "github.com:/acme/fleet",
	},
	{"https://github.com/acme/fleet2"},
	{"https://github.com.example.com/acme/fleet", "https://github.com@github.com.example.com/acme/fleet"},
	{"https://org@dev.azure.com/org/project/_git/fleet", "git@ssh.dev.azure.com:v3/org/project/fleet"},
	{"https://example.com/scm/ops/fleet.git", "ssh://git@example.com:7999/ops/fleet.git"},
	{"http://[::1]:3000/fleet"},
	{"http://[::1]:3001/fleet"},
	{"/srv/fleet.git", "file:///srv/fleet"},
}

func TestSameRepository(t *testing.T) {
	for i, group := range spellings {
		for j, other := range spellings {
			for _, a := range group {
				for _, b := range other {
					if got := source.SameRepository(a, b); got != (i == j) {
						t.Errorf("SameRepository(%q, %q) = %t", a, b, got)
					}
				}
			}
		}
	}
	if source.SameRepository("", "") || source.SameRepository("https://%/a", "https://%/b") {
		t.Error("malformed URLs name one repository")
	}
}

func FuzzSameRepository(f *testing.F) {
	for _, group := range spellings {
		for _, url := range group {
			f.Add(url, group[0])
		}
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		same := source.SameRepository(a, b)
		if same != source.SameRepository(b, a) || same && !source.SameRepository(a, a) {
			t.Errorf("SameRepository is not symmetric and reflexive on %q and %q", a, b)
		}
	})
}

func TestHost(t *testing.T) {
	for url, want := range map[string]string{
		"https://user:token@Example.com/a": "example.com",
		"oci://example.com:5000/a":         "example.com:5000",
		"http://[::1]:80":                  "[::1]:80",
		"git@example.com:a/b":              "example.com",
		"/srv/fleet":                       "",
	} {
		if got := source.Host(url); got != want {
			t.Errorf("Host(%q) = %q, want %q", url, got, want)
		}
	}
}
