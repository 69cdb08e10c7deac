package sops

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/getsops/sops/v3/azkv"
	"github.com/getsops/sops/v3/hcvault"
	"github.com/getsops/sops/v3/kms"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/render/anchors"
)

// importCredentials takes an entry of a decryption Secret. It passes over
// credentials that would read a file, run a program or log in at an unlisted address.
func (s *services) importCredentials(name string, data []byte) error {
	switch name {
	case "sops.vault-token":
		s.vault = hcvault.Token(strings.TrimSpace(string(data)))
	case "sops.aws-kms":
		return s.importAWS(data)
	case "sops.azure-kv":
		return s.importAzure(data)
	case "sops.gcp-kms":
		return s.importGCP(data)
	}
	return nil
}

// readYAML measures its text first, since the change may supply the Secret.
func readYAML(data []byte, into any) error {
	if past := anchors.Check(data); past != nil {
		return past
	}
	return yaml.Unmarshal(data, into)
}

func (s *services) importAWS(data []byte) error {
	var file struct {
		ID     string `json:"aws_access_key_id"`
		Secret string `json:"aws_secret_access_key"`
		Token  string `json:"aws_session_token"`
	}
	if err := readYAML(data, &file); err != nil {
		return err
	}
	s.aws = kms.NewCredentialsProvider(credentials.NewStaticCredentialsProvider(file.ID, file.Secret, file.Token))
	return nil
}

func (s *services) importAzure(data []byte) error {
	// Field names match in any case. Tenant, AppID and Password are as the az program writes them.
	var file struct {
		TenantID, ClientID, ClientSecret             string
		Tenant, AppID, Password                      string
		ClientCertificate, ClientCertificatePassword string
		ClientCertificateSendChain                   bool
		AuthorityHost                                string
	}
	if err := readYAML(data, &file); err != nil {
		return err
	}
	authority := cmp.Or(file.AuthorityHost, cloud.AzurePublic.ActiveDirectoryAuthorityHost)
	known := services{listed: []string{
		cloud.AzurePublic.ActiveDirectoryAuthorityHost,
		cloud.AzureGovernment.ActiveDirectoryAuthorityHost,
		cloud.AzureChina.ActiveDirectoryAuthorityHost,
	}}
	if !known.lists(authority) && !s.lists(authority) {
		return nil
	}
	options := azcore.ClientOptions{Cloud: cloud.Configuration{ActiveDirectoryAuthorityHost: authority}}
	tenant, client := cmp.Or(file.TenantID, file.Tenant), cmp.Or(file.ClientID, file.AppID)

	if secret := cmp.Or(file.ClientSecret, file.Password); secret != "" {
		credential, err := azidentity.NewClientSecretCredential(tenant, client, secret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options})
		if err != nil {
			return err
		}
		s.azure = azkv.NewTokenCredential(credential)
	} else if file.ClientCertificate != "" {
		chain, key, err := azidentity.ParseCertificates([]byte(file.ClientCertificate), []byte(file.ClientCertificatePassword))
		if err != nil {
			return err
		}
		credential, err := azidentity.NewClientCertificateCredential(tenant, client, chain, key,
			&azidentity.ClientCertificateCredentialOptions{ClientOptions: options, SendCertificateChain: file.ClientCertificateSendChain})
		if err != nil {
			return err
		}
		s.azure = azkv.NewTokenCredential(credential)
	}
	return nil
}

func (s *services) importGCP(data []byte) error {
	var file struct {
		Type     string `json:"type"`
		TokenURI string `json:"token_uri"`
		Universe string `json:"universe_domain"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return err
	}
	const tokenURI, universe = "https://oauth2.googleapis.com/token", "googleapis.com"
	if (file.Type == "service_account" || file.Type == "authorized_user") &&
		(cmp.Or(file.TokenURI, tokenURI) == tokenURI || s.lists(file.TokenURI)) && cmp.Or(file.Universe, universe) == universe {
		s.gcp = data
	}
	return nil
}
