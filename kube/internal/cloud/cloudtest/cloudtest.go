// Package cloudtest plays the three clouds behind the seams of Flux's package auth, so that no test looks for a real credential.
package cloudtest

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	acr "github.com/Azure/azure-sdk-for-go/sdk/containers/azcontainerregistry"
	aks "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice"
	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	ecrtypes "github.com/aws/aws-sdk-go-v2/service/ecr/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/fluxcd/pkg/auth/aws"
	"github.com/fluxcd/pkg/auth/azure"
	"github.com/fluxcd/pkg/auth/gcp"
	"golang.org/x/oauth2"
	"google.golang.org/api/container/v1"

	"github.com/preflux/preflux/kube/internal/cloud"
)

// Clusters and Registries hold a name of each cloud's form, by provider.
var (
	Clusters = map[string]string{
		"aws":   "arn:aws:eks:eu-west-1:123456789012:cluster/production",
		"azure": "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/fleet/providers/Microsoft.ContainerService/managedClusters/production",
		"gcp":   "projects/acme/locations/europe-west1/clusters/production",
	}
	Registries = map[string]string{"aws": "123456789012.dkr.ecr.eu-west-1.amazonaws.com", "azure": "acme.azurecr.io", "gcp": "europe-docker.pkg.dev"}
)

// A Cloud has one cluster, and issues a new token whenever it is asked.
type Cloud struct {
	// URL and CA are the cluster's.
	URL string
	CA  []byte
	// Lifetime is that of its tokens. EKS's own is always 15 minutes.
	Lifetime time.Duration
	// Refusal, if set, is its answer to each request for a token.
	Refusal error

	issued atomic.Int64
}

// Serve puts the cloud behind an identity.
func (c *Cloud) Serve(t *testing.T, id *cloud.Identity) *cloud.Identity {
	metadata := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("a cloud's SDK has asked for %s", r.URL) }))
	t.Cleanup(metadata.Close)
	t.Setenv("GCE_METADATA_HOST", metadata.Listener.Addr().String())
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	id.AWS.Implementation, id.Azure.Implementation, id.GCP.Implementation = amazon{Cloud: c}, microsoft{Cloud: c}, google{Cloud: c}
	return id
}

// Issued reports whether a bearer token or a registry's password is made of one of the cloud's tokens.
func (c *Cloud) Issued(token string) bool {
	if presigned, ok := strings.CutPrefix(token, "k8s-aws-v1."); ok {
		decoded, _ := base64.RawURLEncoding.DecodeString(presigned) // What cannot be decoded was not issued.
		token = string(decoded)
	}
	return strings.Contains(token, "token000")
}

func (c *Cloud) issue() (token string, expires time.Time) {
	return fmt.Sprintf("token%07d", c.issued.Add(1)), time.Now().Add(c.Lifetime)
}

func (c *Cloud) encodedCA() string { return base64.StdEncoding.EncodeToString(c.CA) }

// Each of these embeds a nil Implementation, so that any other call panics.
type (
	amazon struct {
		aws.Implementation
		*Cloud
	}
	microsoft struct {
		azure.Implementation
		*Cloud
	}
	google struct {
		gcp.Implementation
		*Cloud
	}
)

func (a amazon) LoadDefaultConfig(context.Context, ...func(*config.LoadOptions) error) (awssdk.Config, error) {
	return awssdk.Config{Credentials: a}, nil
}

func (a amazon) Retrieve(context.Context) (awssdk.Credentials, error) {
	token, expires := a.issue()
	return awssdk.Credentials{AccessKeyID: "id", SecretAccessKey: "key", SessionToken: token, CanExpire: true, Expires: expires}, a.Refusal
}

func (a amazon) GetAuthorizationToken(context.Context, awssdk.Config) (any, error) {
	token, expires := a.issue()
	login := base64.StdEncoding.EncodeToString([]byte("AWS:" + token))
	return &ecr.GetAuthorizationTokenOutput{AuthorizationData: []ecrtypes.AuthorizationData{{AuthorizationToken: &login, ExpiresAt: &expires}}}, nil
}

func (a amazon) DescribeCluster(context.Context, *eks.DescribeClusterInput, eks.Options) (*eks.DescribeClusterOutput, error) {
	return &eks.DescribeClusterOutput{Cluster: &ekstypes.Cluster{Endpoint: &a.URL, CertificateAuthority: &ekstypes.Certificate{Data: new(a.encodedCA())}}}, nil
}

// PresignGetCallerIdentity signs for real, which sends nothing.
func (amazon) PresignGetCallerIdentity(ctx context.Context, option func(*sts.PresignOptions), options sts.Options) (*signer.PresignedHTTPRequest, error) {
	return sts.NewPresignClient(sts.New(options)).PresignGetCallerIdentity(ctx, nil, option)
}

func (m microsoft) NewDefaultAzureCredentialWithoutShellOut(*azidentity.DefaultAzureCredentialOptions) (azcore.TokenCredential, error) {
	return m, nil
}

func (m microsoft) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, expires := m.issue()
	return azcore.AccessToken{Token: token, ExpiresOn: expires}, m.Refusal
}

func (m microsoft) ExchangeAADAccessTokenForACRRefreshToken(
	context.Context, *acr.AuthenticationClient, acr.PostContentSchemaGrantType, string, *acr.AuthenticationClientExchangeAADAccessTokenForACRRefreshTokenOptions,
) (answer acr.AuthenticationClientExchangeAADAccessTokenForACRRefreshTokenResponse, _ error) {
	token, expires := m.issue()
	encode := base64.RawURLEncoding.EncodeToString
	answer.RefreshToken = new(encode([]byte(`{"alg":"HS256"}`)) + "." + encode(fmt.Appendf(nil, `{"exp":%d}`, expires.Unix())) + "." + token)
	return answer, nil
}

func (m microsoft) NewManagedClustersClient(string, azcore.TokenCredential, *arm.ClientOptions) (azure.AKSClient, error) {
	return m, nil
}

func (microsoft) Get(context.Context, string, string, *aks.ManagedClustersClientGetOptions) (answer aks.ManagedClustersClientGetResponse, _ error) {
	answer.Properties = &aks.ManagedClusterProperties{AADProfile: &aks.ManagedClusterAADProfile{}}
	return answer, nil
}

func (m microsoft) ListClusterUserCredentials(
	context.Context, string, string, *aks.ManagedClustersClientListClusterUserCredentialsOptions,
) (answer aks.ManagedClustersClientListClusterUserCredentialsResponse, _ error) {
	answer.Kubeconfigs = []*aks.CredentialResult{{Value: fmt.Appendf(nil,
		`{"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}], "clusters": [{"name": "a", "cluster": {"server": %q, "certificate-authority-data": %q}}]}`,
		m.URL, m.encodedCA())}}
	return answer, nil
}

func (g google) DefaultTokenSource(context.Context, ...string) (oauth2.TokenSource, error) {
	token, expires := g.issue()
	return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token, Expiry: expires}), g.Refusal
}

// GetCluster gives the endpoint without a scheme, as GKE does.
func (g google) GetCluster(context.Context, string, *container.Service) (*container.Cluster, error) {
	return &container.Cluster{Endpoint: strings.TrimPrefix(g.URL, "https://"), MasterAuth: &container.MasterAuth{ClusterCaCertificate: g.encodedCA()}}, nil
}
