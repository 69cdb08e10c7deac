package render_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/sops"
	"github.com/preflux/preflux/kube/internal/render/sops/sopstest"
)

func keyring(t *testing.T, key sopstest.Key) *sops.Keyring {
	t.Helper()
	ring := sops.NewKeyring(nil)
	if err := ring.Import(key.Secret()); err != nil {
		t.Fatal(err)
	}
	return ring
}

func secret(name string) string { return strings.Replace(configMap(name), "ConfigMap", "Secret", 1) }

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestDecryptsWhatFluxDecrypts(t *testing.T) {
	key := sopstest.Age(t)
	file := func(name, plain, regex string) string {
		return "-- " + name + " --\n" + strings.TrimSuffix(string(key.Encrypt(t, name, plain, regex)), "\n") + "\n"
	}
	source := files(`
-- kustomization.yaml --
namespace: web
resources: [whole.yaml, entry.yaml, exempt.yaml, patched.yaml, lib]
bases: [old]
patches: [{path: patch.yaml}]
configMapGenerator: [{name: config, files: [a=config.json]}]
-- lib/kustomization.yaml --
secretGenerator: [{name: generated, envs: [vars.env], files: [blob]}]
-- old/kustomization.yaml --
secretGenerator: [{name: under-bases, envs: [vars.env]}]
-- patched.yaml --
` + configMap("patched") +
		"-- entry.yaml --\n" + secret("entry") + "data:\n  a.json: " + encoded(string(key.Encrypt(t, "a.yaml", "a: one", ""))) + "\n" +
		file("whole.yaml", secret("whole")+"stringData: {a: 'two-${V}'}", sopstest.SecretData) +
		file("exempt.yaml", secret("exempt")+"  annotations: {kustomize.toolkit.fluxcd.io/decrypt: Disabled}\nstringData: {a: b}", sopstest.SecretData) +
		file("patch.yaml", configMap("patched")+"data: {a: three}", "") +
		file("lib/vars.env", "A=four", "") + file("lib/blob", "five", "") + file("old/vars.env", "A=b", "") + file("config.json", `{"a": "b"}`, ""))

	job := render.KustomizeJob{Vars: map[string]string{"V": "v"}}
	out := build(t, job, render.KustomizeHost{Files: source, Decrypt: keyring(t, key).Decrypt})
	if len(out.Objects) != 7 {
		t.Fatalf("objects = %s", names(t, out.Objects))
	}
	for i, want := range []string{
		`"a":"two-v"`, encoded("{\n\t\"a\": \"one\"\n}\n"), "ENC[", `"a":"three"`,
		`"A":"` + encoded("four") + `","blob":"` + encoded("five"), encoded("ENC[AES256_G"), "ENC[",
	} {
		if o := out.Objects[i]; !strings.Contains(string(o.JSON), want) || o.Err != nil {
			t.Errorf("%s lacks %s; error = %v", o.JSON, want, o.Err)
		}
	}
}

func TestAnObjectThatCannotBeDecryptedFailsAlone(t *testing.T) {
	source := files("-- a.yaml --\n" + configMap("a") + "-- b.yaml --\n" +
		string(sopstest.Age(t).Encrypt(t, "b.yaml", secret("${N}")+"stringData: {a: b}", sopstest.SecretData)))
	job := render.KustomizeJob{Vars: map[string]string{"N": "b"}, Lint: true}

	objects := build(t, job, render.KustomizeHost{Files: source, Decrypt: keyring(t, sopstest.Age(t)).Decrypt}).Objects
	err := wantError(t, objects[1].Err, fault.Failed, "none of the decryption keys fits")
	if objects[0].Err != nil || err.File != "b.yaml" || !strings.Contains(string(objects[1].JSON), "ENC[") || names(t, objects) != "a b" {
		t.Errorf("got %+v and %s", err, objects[1].JSON)
	}

	if out := build(t, job, render.KustomizeHost{Files: source}); out.Objects[1].Err != nil || !strings.Contains(string(out.Objects[1].JSON), "ENC[") {
		t.Errorf("without decryption: got %+v", out)
	}
}

func TestAnInputThatCannotBeDecryptedFailsTheBuild(t *testing.T) {
	const top = "-- kustomization.yaml --\nsecretGenerator: [{name: a, envs: [a.env]}]\n-- a.env --\n"
	for _, c := range []struct {
		content string
		class   fault.Class
	}{
		{string(sopstest.Age(t).Encrypt(t, "a.env", "A=b", "")), fault.Failed},
		{string(sopstest.KMS("arn:aws:kms:eu-west-1:1:key/a").Encrypt(t, "a.env", "A=b", "")), fault.Unverified},
		{strings.Repeat("#\n", 3<<20), fault.Failed},
	} {
		_, err := pool.Kustomize(t.Context(), render.KustomizeJob{}, render.KustomizeHost{Files: files(top + c.content), Decrypt: sops.NewKeyring(nil).Decrypt})
		if got := wantError(t, err, c.class, "cannot decrypt a.env"); got.File != "a.env" {
			t.Errorf("error is at %q", got.File)
		}
	}
}
