package kube_test

import (
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/preflux/preflux/kube/fact"
)

func TestAWebhookMayQuoteASecretThatTheObjectOnlyNames(t *testing.T) {
	f := newFleet(t, oneApp(""), secret("web/db", "url: 'postgres://shop:"+oldSecret+"@db'"), secret("flux-system/door", "pin: '739184'"))
	f.enforce("web", houseWebhook(t, func(*admissionv1.AdmissionRequest) (string, []string) {
		return "the password " + oldSecret + " and the PIN 739184 are too weak", nil
	}))
	f.plan(files{"apps/b.yaml": configMap("web/b", "secretName: db, auth: flux-system/door")}).shows("are too weak").hides(oldSecret, "739184")
}

func TestAWebhookNeverGetsWhatIsWithheld(t *testing.T) {
	f := newFleet(t, oneApp(fromVars), token, secret("web/db", "password: "+oldSecret))
	var mu sync.Mutex
	var sent strings.Builder
	f.enforce("web", houseWebhook(t, func(r *admissionv1.AdmissionRequest) (string, []string) {
		mu.Lock()
		defer mu.Unlock()
		sent.Write(r.Object.Raw)
		return "", nil
	}))
	looksUp := configMap("templated", `a: '{{ .Values.token }}', b: '{{ (lookup "v1" "Secret" "web" "db").data.password | b64dec }}'`)
	f.unaccepted(gitChart("shop", looksUp).with(files{
		"apps/shop.yaml": gitRelease("shop", "values: {token: '${TOKEN}'}"), "apps/b.yaml": configMap("web/operated", "a: '${TOKEN:0:8}', b: '${TOKEN}'"),
	})).wantFacts(fact.SecretUsed)

	mu.Lock()
	defer mu.Unlock()
	if got := sent.String(); !strings.Contains(got, "templated") || !strings.Contains(got, "operated") || strings.Contains(got, oldSecret[:8]) {
		t.Errorf("the webhook got:\n%s", got)
	}
}
