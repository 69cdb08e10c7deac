package kube_test

import (
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/render/sops/sopstest"
)

// keyless is the spec of a Kustomization that decrypts with its controller's own identity.
const keyless = "decryption: {provider: sops}, "

func TestAnUnreadableFileLeavesOtherSecretsUsable(t *testing.T) {
	f := newFleet(t, oneApp(keyless+fromVars), token)
	f.appsHasApplied(stream(configMap("web/a", "mode: a"), secret("web/db", "password: "+newSecret)))
	f.advance(files{"apps/db.yaml": encrypted(t, sopstest.Age(t), secret("web/db", "password: "+newSecret))})

	f.plan(files{"apps/b.yaml": object("v1", "Service", "web/b", "  annotations: {token: '${TOKEN}'}\nspec: {ports: [{port: 70000}]}")}).
		wantOwners("failed "+apps).wantSecrets().shows("must be between 1 and 65535").hides(oldSecret, newSecret)
}

func TestAnUntouchedUnreadableValueIsTakenFromTheCluster(t *testing.T) {
	key := sopstest.Age(t)
	plain := object("v1", "Service", "web/shop", "  annotations: {password: "+oldSecret+"}\nspec: {ports: [{port: 80}]}")
	sealed := string(key.Encrypt(t, "file.yaml", plain, "^password$"))
	f := newFleet(t, oneApp(keyless))
	f.appsHasApplied(stream(configMap("web/a", "mode: a"), plain))
	f.advance(files{"apps/shop.yaml": sealed})
	edit := func(old, next string) files { return files{"apps/shop.yaml": strings.Replace(sealed, old, next, 1)} }

	r := f.plan(edit("port: 80", "port: 81")).wantOwners("applied " + apps).wantChanges("update Service/web/shop").wantFacts().hides(oldSecret)
	if strings.Contains(r.Text, "password") {
		t.Errorf("the encrypted value is shown as changed:\n%s", r.Text)
	}
	f.plan(edit("port: 80", "port: 70000")).wantOwners("failed " + apps).hides(oldSecret)
	// Flux may be unable to read a file that is encrypted for other keys.
	f.plan(edit("recipient: age1", "recipient: age2")).wantOwners("unverified " + apps).wantFacts(fact.NotVerified)
}

func TestAWorkloadThatNamesAnUnreadableGeneratedSecretIsJudged(t *testing.T) {
	uses := func(name, image string) string {
		return podRunner("shop", 1, "containers: [{name: app, image: "+image+", envFrom: [{secretRef: {name: "+name+"}}]}]")
	}
	f := newFleet(t, oneApp(keyless))
	f.appsHasApplied(stream(uses("gen-7h5k2m9f4d", "shop-one"), secret("web/gen-7h5k2m9f4d", "PASSWORD: "+oldSecret)))
	f.advance(files{
		"apps/kustomization.yaml": "resources: [a.yaml]\nsecretGenerator: [{name: gen, namespace: web, envs: [gen.env]}]\n",
		"apps/gen.env":            string(sopstest.Age(t).Encrypt(t, "gen.env", "PASSWORD="+oldSecret+"\n", "")),
		"apps/a.yaml":             uses("gen", "shop-one"),
	})
	f.plan(files{"apps/a.yaml": uses("gen", "shop-two")}).wantChanges("update Deployment/web/shop").wantSecrets().wantOwners("applied " + apps).shows("shop-two").hides("7h5k2m9f4d")
}
