package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube"
)

func TestCloudsAndRegistries(t *testing.T) {
	doc, err := parse("preflux.yaml", []byte(`
clusters:
  production: {provider: gcp, cluster: projects/acme/locations/europe-west1/clusters/shop, address: "https://10.0.0.2"}
registries:
  GHCR.io: {username: reader, passwordFile: ghcr}
  acme.azurecr.io: {provider: azure}`))
	if err != nil {
		t.Fatal(err)
	}
	f := &File{path: "/etc/preflux/config.yaml", doc: doc}
	if got := f.cluster("production").Cloud; got != (kube.CloudCluster{Provider: "gcp", Name: "projects/acme/locations/europe-west1/clusters/shop", Address: "https://10.0.0.2"}) {
		t.Errorf("the cluster is %+v", got)
	}
	if got := f.Settings().Registries; got["ghcr.io"].PasswordFile != "/etc/preflux/ghcr" || got["acme.azurecr.io"].Provider != "azure" {
		t.Errorf("the registries are %+v", got)
	}

	for text, want := range map[string]string{
		"clusters: {a: {provider: amazon}}":                                       "provider",
		"clusters: {a: {provider: aws, cluster: production}}":                     "arn:aws:eks:REGION",
		"clusters: {a: {cluster: production}}":                                    "need a provider",
		"clusters: {a: {provider: aws, kubeconfig: a}}":                           "keep one",
		"registries: {'oci://ghcr.io/acme': {provider: aws}}":                     "without a scheme",
		"registries: {ghcr.io: {username: a}}":                                    "either a provider",
		"registries: {ghcr.io: {provider: aws, username: a, passwordFile: file}}": "either a provider",
	} {
		if _, err := parse("preflux.yaml", []byte(text)); !strings.Contains(fmt.Sprint(err), want) || !strings.HasPrefix(fmt.Sprint(err), "preflux.yaml:1:") {
			t.Errorf("%s: got %v, want %q with its line", text, err, want)
		}
	}
}
