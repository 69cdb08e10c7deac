package pattern

import "testing"

func TestTheMostSpecificEntryApplies(t *testing.T) {
	entries := []string{"acme/*", "acme/*-fleet", "acme/team-*", "acme/Team-a"}
	for name, want := range map[string]string{
		"ACME/web": "acme/*", "acme/team-b": "acme/team-*", "acme/team-a": "acme/Team-a", "acme/team-fleet": "acme/*-fleet", "other/web": "", "acme/a/b": "",
	} {
		if got, found := Best(entries, func(s string) string { return s }, name); got != want || found != (want != "") {
			t.Errorf("%s: got %q, %t; want %q", name, got, found, want)
		}
	}
}
