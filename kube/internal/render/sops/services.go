package sops

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/getsops/sops/v3/azkv"
	"github.com/getsops/sops/v3/gcpkms"
	"github.com/getsops/sops/v3/hcvault"
	"github.com/getsops/sops/v3/keyservice"
	"github.com/getsops/sops/v3/kms"
	vault "github.com/hashicorp/vault/api"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/preflux/preflux/kube/internal/fault"
)

const serviceTimeout = 30 * time.Second

// services opens data keys at the key services that the operator lists. Without
// credentials from a Secret, a cloud's service is asked under preflux's own identity.
type services struct {
	listed []string

	vault hcvault.Token
	aws   *kms.CredentialsProvider
	azure *azkv.TokenCredential
	gcp   gcpkms.CredentialJSON
}

func (s *services) lists(address string) bool {
	return slices.ContainsFunc(s.listed, func(listed string) bool {
		return strings.TrimSuffix(listed, "/") == strings.TrimSuffix(address, "/")
	})
}

// A remoteKey is a data key that only a service can open.
type remoteKey struct {
	source interface {
		DecryptContext(context.Context) ([]byte, error)
	}
	// addresses must all be listed. The first is the service's.
	addresses []string
	// asFlux says that the credentials are those that Flux would use.
	asFlux bool
}

func (s *services) unwrap(ctx context.Context, key *keyservice.Key, wrapped string) ([]byte, error) {
	remote, err := s.prepare(key, wrapped)
	if err != nil {
		return nil, err
	}
	for _, address := range remote.addresses {
		if !s.lists(address) {
			return nil, fault.Unverifiedf("it needs the key service %s, which preflux may not use", address).
				Fix("List it under sops.addresses in preflux's configuration, and let preflux's identity decrypt with it.")
		}
	}
	limited, cancel := context.WithTimeout(ctx, serviceTimeout)
	defer cancel()
	plain, err := remote.source.DecryptContext(limited)
	switch address := remote.addresses[0]; {
	case err == nil:
		return plain, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case !remote.asFlux:
		return nil, fault.Unverifiedf("preflux's own identity cannot use the key %s", address).
			Fix("Allow it to decrypt with that key.")
	case isRefusal(err):
		return nil, fault.Failf("the key service %s refuses to open it", address).
			Fix("Check the key that it names, and the credentials in the decryption Secret.")
	default:
		return nil, fmt.Errorf("the key service %s did not answer", address)
	}
}

// vaultPath keeps a file from turning a request to decrypt into a write elsewhere in Vault.
var vaultPath = regexp.MustCompile(`^/?(\w[\w.-]*/+)+\w[\w.-]*$`)

func (s *services) prepare(key *keyservice.Key, wrapped string) (remoteKey, error) {
	switch k := key.GetKeyType().(type) {
	case *keyservice.Key_VaultKey:
		source := hcvault.NewMasterKey(k.VaultKey.GetVaultAddress(), k.VaultKey.GetEnginePath(), k.VaultKey.GetKeyName())
		if !vaultPath.MatchString(source.EnginePath + "/" + source.KeyName) {
			return remoteKey{}, fault.Unverifiedf("it names a Vault key whose path preflux will not use")
		}
		if s.vault == "" {
			return remoteKey{}, fault.Unverifiedf("it needs Vault, and the decryption Secret holds no token").
				Fix("Add sops.vault-token to the Secret, or encrypt the file for an age key too.")
		}
		source.EncryptedKey = wrapped
		s.vault.ApplyToMasterKey(source)
		return remoteKey{source, []string{source.VaultAddress}, true}, nil

	case *keyservice.Key_KmsKey:
		pairs := map[string]*string{}
		for name, value := range k.KmsKey.GetContext() {
			pairs[name] = &value
		}
		source := kms.NewMasterKey(k.KmsKey.GetArn(), k.KmsKey.GetRole(), pairs)
		source.EncryptedKey = wrapped
		if s.aws != nil {
			s.aws.ApplyToMasterKey(source)
		}
		addresses := []string{source.Arn}
		if source.Role != "" {
			addresses = append(addresses, source.Role)
		}
		return remoteKey{source, addresses, s.aws != nil}, nil

	case *keyservice.Key_AzureKeyvaultKey:
		source := azkv.NewMasterKey(k.AzureKeyvaultKey.GetVaultUrl(), k.AzureKeyvaultKey.GetName(), k.AzureKeyvaultKey.GetVersion())
		source.EncryptedKey = wrapped
		if s.azure != nil {
			s.azure.ApplyToMasterKey(source)
		}
		return remoteKey{source, []string{source.VaultURL}, s.azure != nil}, nil

	case *keyservice.Key_GcpKmsKey:
		source := gcpkms.NewMasterKeyFromResourceID(k.GcpKmsKey.GetResourceId())
		source.EncryptedKey = wrapped
		s.gcp.ApplyToMasterKey(source)
		return remoteKey{source, []string{source.ResourceID}, s.gcp != nil}, nil

	default:
		return remoteKey{}, fault.Unverifiedf("it needs a kind of key service that preflux does not support")
	}
}

// isRefusal reports whether a service answered that it will not open the key.
func isRefusal(err error) bool {
	var code int
	var awsErr interface{ HTTPStatusCode() int }
	if vaultErr, ok := errors.AsType[*vault.ResponseError](err); ok {
		code = vaultErr.StatusCode
	} else if azureErr, ok := errors.AsType[*azcore.ResponseError](err); ok {
		code = azureErr.StatusCode
	} else if errors.As(err, &awsErr) {
		code = awsErr.HTTPStatusCode()
	}
	return slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}, code) ||
		slices.Contains([]codes.Code{codes.InvalidArgument, codes.Unauthenticated, codes.PermissionDenied, codes.NotFound}, status.Code(err))
}
