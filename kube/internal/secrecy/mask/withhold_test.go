package mask_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/standin"
)

func TestWhatIsWithheldTellsNothingOfASecretsFormOrLength(t *testing.T) {
	const x = standin.Withheld
	want := map[string]any{"plain": int64(2), "whole": x, "lines": "a: b\nurl: https://" + x + "@db", "list": []any{"a", x}}
	for text, value := range map[string]any{"s3cret": "s3cret", "-a.b-": "-a.b-", "": nil, "12345": int64(12345), "true": true, "[a, b]": []any{"a", "b"}} {
		form := func(text string, value any) map[string]any {
			return map[string]any{"plain": int64(2), "whole": value, "lines": "a: b\nurl: https://" + text + "@db", "list": []any{"a", value}, "key-" + text: "a"}
		}
		got, other := mask.Withhold(form(text, value), form(standin.Text(text), standin.Text(text)))
		if diff := cmp.Diff(want, got); diff != "" || cmp.Equal(got, other) {
			t.Errorf("for %q (-want +got):\n%s", text, diff)
		}
	}
}
