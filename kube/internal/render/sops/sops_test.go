package sops_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	yaml "go.yaml.in/yaml/v3"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/sops"
	"github.com/preflux/preflux/kube/internal/render/sops/sopstest"
)

func keyring(t *testing.T, key sopstest.Key, addresses ...string) *sops.Keyring {
	t.Helper()
	ring := sops.NewKeyring(addresses)
	if err := ring.Import(key.Secret()); err != nil {
		t.Fatal(err)
	}
	return ring
}

func wantError(t *testing.T, err error, class fault.Class, text string) {
	t.Helper()
	if !fault.Is(err, class) || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("error = %#v, want class %d, %q and no secret", fault.Of(err), class, text)
	}
}

func TestDecryptsEveryFormatWithEveryKey(t *testing.T) {
	for _, key := range []sopstest.Key{sopstest.Age(t), sopstest.PGP(t)} {
		operator := sops.NewKeyring(nil)
		if err := operator.ImportFile(key.Private); err != nil {
			t.Fatal(err)
		}
		for name, plain := range map[string]string{
			"a.yaml": "# note\na: hunter2\n---\nb: 1\n", ".dockerconfigjson": "{\n\t\"a\": \"hunter2\"\n}\n",
			"a.env": "A=hunter2\n", "a.ini": "[a]\nb = hunter2\n", "a.pem": "hunter2\n\x00",
		} {
			format, encrypted := sops.FormatOf(name), sopstest.Age(t).Encrypt(t, name, plain, "", key)
			if _, detected := sops.Detect(encrypted); !detected || !format.Marks(encrypted) || format.Marks([]byte(plain)) {
				t.Errorf("%s is not told from its plain form", name)
			}
			for _, ring := range []*sops.Keyring{keyring(t, key), operator} {
				if got, err := ring.Decrypt(t.Context(), encrypted, format, format); err != nil || string(got) != plain {
					t.Errorf("%s with %s = %q, %v", name, key.Entry, got, err)
				}
			}
		}
	}
}

func TestAnEntryMayHoldSeveralKeys(t *testing.T) {
	for _, keys := range [][2]sopstest.Key{{sopstest.Age(t), sopstest.Age(t)}, {sopstest.PGP(t), sopstest.PGP(t)}} {
		both := sopstest.Key{Entry: keys[0].Entry, Private: slices.Concat(keys[0].Private, keys[1].Private)}
		if _, err := keyring(t, both).Decrypt(t.Context(), keys[1].Encrypt(t, "a", "b", ""), sops.Binary, sops.Binary); err != nil {
			t.Errorf("%s: %v", both.Entry, err)
		}
	}
}

func TestTheMACIsNotChecked(t *testing.T) {
	key := sopstest.Age(t)
	edited := append([]byte("added: later\n"), key.Encrypt(t, "a.yaml", "data: {a: b}", sopstest.SecretData)...)
	if got, err := keyring(t, key).Decrypt(t.Context(), edited, sops.YAML, sops.YAML); err != nil || string(got) != "added: later\ndata:\n    a: b\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFailuresQuoteNoValue(t *testing.T) {
	key := sopstest.Age(t)
	encrypted := string(key.Encrypt(t, "a.yaml", "a: {b: hunter2}", ""))
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for _, c := range []struct {
		data    string
		in, out sops.Format
		says    string
	}{
		{string(sopstest.Age(t).Encrypt(t, "a.yaml", "a: hunter2", "", sopstest.PGP(t))), sops.YAML, sops.YAML, "none of the decryption keys"},
		{"plain: hunter2\n" + encrypted, sops.YAML, sops.YAML, "calls encrypted"},
		{strings.Replace(encrypted, "a:", "moved:", 1), sops.YAML, sops.YAML, "moved or altered"},
		{"a: *hunter2\n" + encrypted, sops.YAML, sops.YAML, "not a valid SOPS file"},
		{strings.Repeat(`{"a":`, 1<<20), sops.JSON, sops.JSON, "not a valid SOPS file"},
		{bomb + encrypted, sops.YAML, sops.YAML, "aliases expand"},
		{encrypted, sops.YAML, sops.Binary, "cannot be written"},
	} {
		_, err := keyring(t, key).Decrypt(t.Context(), []byte(c.data), c.in, c.out)
		wantError(t, err, fault.Failed, c.says)
	}
	for _, entry := range []string{"a.agekey", "a.asc", "sops.aws-kms", "sops.azure-kv", "sops.gcp-kms"} {
		wantError(t, sops.NewKeyring(nil).Import(map[string][]byte{entry: []byte("hunter2")}), fault.Failed, "cannot be read")
	}
	wantError(t, sops.NewKeyring(nil).ImportFile([]byte("hunter2")), fault.Temporary, "no valid age or PGP")
}

func TestKeysInTheEnvironmentAreNotUsed(t *testing.T) {
	key := sopstest.Age(t)
	t.Setenv("SOPS_AGE_KEY", string(key.Private))
	_, err := sops.NewKeyring(nil).Decrypt(t.Context(), key.Encrypt(t, "a", "b", ""), sops.Binary, sops.Binary)
	wantError(t, err, fault.Failed, "none of the decryption keys")
}

func TestVault(t *testing.T) {
	t.Setenv("VAULT_MAX_RETRIES", "0")
	var requests atomic.Int32
	var token atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		var body struct{ Ciphertext string }
		switch {
		case r.URL.Path == "/v1/transit/decrypt/down":
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path != "/v1/transit/decrypt/app" || r.Header.Get("X-Vault-Token") != token.Load() || json.NewDecoder(r.Body).Decode(&body) != nil:
			w.WriteHeader(http.StatusForbidden)
		default:
			key, _ := hex.DecodeString(body.Ciphertext)
			_ = json.NewEncoder(w).Encode(map[string]any{"data": map[string][]byte{"plaintext": key}})
		}
	}))
	defer server.Close()
	key := sopstest.Vault(server.URL, "transit", "app")
	token.Store(string(key.Private))
	t.Setenv("VAULT_TOKEN", string(key.Private))

	ring, encrypted := keyring(t, key, server.URL+"/"), key.Encrypt(t, "a", "hunter2", "")
	for range 2 {
		if got, err := ring.Decrypt(t.Context(), encrypted, sops.Binary, sops.Binary); string(got) != "hunter2" || requests.Load() != 1 {
			t.Errorf("got %q, %v after %d requests", got, err, requests.Load())
		}
	}

	for _, c := range []struct {
		ring     *sops.Keyring
		name     string
		class    fault.Class
		says     string
		requests int32
	}{
		{keyring(t, key), "app", fault.Unverified, "may not use", 0},
		{keyring(t, key, server.URL+"/other"), "app", fault.Unverified, "may not use", 0},
		{sops.NewKeyring([]string{server.URL}), "app", fault.Unverified, "no token", 0},
		{ring, "../../sys/seal", fault.Unverified, "will not use", 0},
		{ring, "other", fault.Failed, "refuses", 1},
		{ring, "down", fault.Temporary, "did not answer", 1},
	} {
		requests.Store(0)
		encrypted := sopstest.Vault(server.URL, "transit", c.name).Encrypt(t, "a", "hunter2", "", sopstest.Age(t))
		_, err := c.ring.Decrypt(t.Context(), encrypted, sops.Binary, sops.Binary)
		if wantError(t, err, c.class, c.says); requests.Load() != c.requests {
			t.Errorf("%s: %d requests, want %d", c.says, requests.Load(), c.requests)
		}
	}
}

func TestAnUnlistedKMSKeyMattersOnlyIfNoOtherFits(t *testing.T) {
	key := sopstest.Age(t)
	encrypted := sopstest.KMS("arn:aws:kms:eu-west-1:1:key/a").Encrypt(t, "a", "hunter2", "", key)
	if _, err := keyring(t, key).Decrypt(t.Context(), encrypted, sops.Binary, sops.Binary); err != nil {
		t.Error(err)
	}
	_, err := keyring(t, sopstest.Age(t)).Decrypt(t.Context(), encrypted, sops.Binary, sops.Binary)
	wantError(t, err, fault.Unverified, "arn:aws:kms:eu-west-1:1:key/a")
}

const manifest = `apiVersion: v1
kind: Secret
metadata:
  name: db
data:
  # hunter2
  password: aHVudGVyMg==
stringData:
  text: hunter3
  number: 8080
  fraction: 1.5
  flag: true
  date: 2001-01-01T00:00:00Z
`

type secret struct {
	Kind       string
	Metadata   map[string]string
	Data       map[string]string
	StringData map[string]any `yaml:"stringData"`
}

func read(t *testing.T) func([]byte, error) secret {
	return func(data []byte, err error) (s secret) {
		t.Helper()
		if err != nil || yaml.Unmarshal(data, &s) != nil || bytes.Contains(data, []byte("#")) {
			t.Fatalf("got %s, %v", data, err)
		}
		if _, err := base64.StdEncoding.DecodeString(s.Data["password"]); err != nil {
			t.Errorf("data is not base64: %v", err)
		}
		return s
	}
}

// wantUnlike checks that every value of a and b has the same type and another content.
func wantUnlike(t *testing.T, a, b secret) {
	t.Helper()
	if a.Data["password"] == b.Data["password"] {
		t.Errorf("both passwords are %q", a.Data["password"])
	}
	for key, value := range a.StringData {
		other := b.StringData[key]
		if value == other || reflect.TypeOf(value) != reflect.TypeOf(other) && key != "fraction" {
			t.Errorf("%s: %#v against %#v", key, value, other)
		}
	}
}

func TestStandIns(t *testing.T) {
	key := sopstest.Age(t)
	ring, original := keyring(t, key), read(t)([]byte(strings.Replace(manifest, "# hunter2", "", 1)), nil)
	partly := read(t)(ring.StandIn(t.Context(), key.Encrypt(t, "a.yaml", manifest, sopstest.SecretData), sops.YAML, sops.YAML))
	wantUnlike(t, original, partly)
	if want := []string{"aHVudGVyMg==", "hunter2", "hunter3"}; !slices.Equal(ring.Plaintexts(), want) {
		t.Errorf("plaintexts = %q, want %q", ring.Plaintexts(), want)
	}
	wholly := read(t)(ring.StandIn(t.Context(), key.Encrypt(t, "a.yaml", manifest, ""), sops.YAML, sops.YAML))
	wantUnlike(t, original, wholly)
	if partly.Metadata["name"] != "db" || wholly.Metadata["name"] == "db" || wholly.Kind != "Secret" {
		t.Errorf("partly encrypted: %+v; wholly: %+v", partly, wholly)
	}
}

func TestBlind(t *testing.T) {
	key := sopstest.Age(t)
	encrypted, again := key.Encrypt(t, "a.yaml", manifest, sopstest.SecretData), key.Encrypt(t, "a.yaml", manifest, sopstest.SecretData)
	blind := func(variant int, data []byte) secret {
		return read(t)(sops.Blind(variant)(t.Context(), data, sops.YAML, sops.YAML))
	}
	first := blind(0, encrypted)
	wantUnlike(t, first, blind(1, encrypted))
	if !reflect.DeepEqual(first, blind(0, encrypted)) || first.Data["password"] == blind(0, again).Data["password"] ||
		first.Metadata["name"] != "db" || reflect.TypeOf(first.StringData["number"]).Kind() != reflect.Int {
		t.Errorf("got %+v", first)
	}
}

func TestFilesAreBoundedBeforeTheyAreParsed(t *testing.T) {
	for _, c := range []struct {
		format      sops.Format
		text, words string
	}{
		{sops.YAML, "a: &a [*a]", "aliases expand"},
		{sops.YAML, strings.Repeat("a: 1\n", 1000), "repeats its keys"},
		{sops.JSON, strings.Repeat(`{"a":`, 101) + "1" + strings.Repeat("}", 101), "100 levels"},
		{sops.JSON, `{"a": [` + strings.Repeat("1,", 500_000) + "1]}", "too large"},
		{sops.Dotenv, "sops_a" + strings.Repeat("__map_a", 100_001) + "=1", "100000 entries"},
	} {
		if _, err := sops.Blind(0)(t.Context(), []byte(c.text), c.format, c.format); err == nil || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%.20q: got %v, want %q", c.text, err, c.words)
		}
	}
}
