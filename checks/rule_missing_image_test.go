package checks_test

import (
	"strings"
	"testing"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

func TestCountsOnlyNamesNoMissingImage(t *testing.T) {
	for _, kind := range []fact.Kind{fact.ImageMissing, fact.ImageMissingOrPrivate, fact.ImageInvalid, fact.ImageForeign, fact.ImageForeignYet} {
		comment := judge(checks.Policy{CountsOnly: true}, kube.Fact{Kind: kind, Object: deployment("shop"), Subject: "registry.example.com/app:7"}).Markdown(0)
		if strings.Contains(comment, "app:7") || !strings.Contains(comment, "a new image") {
			t.Errorf("%s gives:\n%s", kind, comment)
		}
	}
}
