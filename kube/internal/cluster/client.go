package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const (
	defaultConcurrency = 16
	requestTimeout     = time.Minute
	retries            = 2
	firstPause         = 200 * time.Millisecond
)

// A Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	// OfCloud is set if it logs in with a cloud's workload identity.
	OfCloud bool
	// FromWatchCache has an [Index] listed from the server's memory. Before Kubernetes 1.31,
	// or with an older etcd, a list from storage decodes every object of the kind anew.
	FromWatchCache bool

	http  *http.Client
	rest  *rest.RESTClient
	slots chan struct{}
	pulse *pulse
	dial  *firstDial
	user  string
}

// New returns a client that keeps at most concurrency requests in flight; zero means 16.
func New(config *rest.Config, concurrency int) (*Client, error) {
	config = dynamic.ConfigFor(config)
	config.GroupVersion = nil
	config.WarningHandler = rest.NoWarnings{}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("setting up the connection: %w", err)
	}
	// An API server has no reason to redirect, and credentials would follow.
	httpClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	restClient, err := rest.UnversionedRESTClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("setting up the connection: %w", err)
	}
	slots := make(chan struct{}, cmp.Or(concurrency, defaultConcurrency))
	_, ofCloud := config.Transport.(*cloudTransport)
	return &Client{OfCloud: ofCloud, http: httpClient, rest: restClient, slots: slots, pulse: newPulse(restClient), dial: newFirstDial()}, nil
}

// Close drops the idle connections.
func (c *Client) Close() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }

// As returns a client that impersonates a user, or c's own identity for "".
func (c *Client) As(user string) *Client {
	as := *c
	as.user = user
	return &as
}

// Get returns an object, or nil if there is none.
func (c *Client) Get(ctx context.Context, r Resource, namespace, name string) (*unstructured.Unstructured, error) {
	if len(rest.IsValidPathSegmentName(name)) > 0 || len(rest.IsValidPathSegmentName(namespace)) > 0 || name == "" {
		return nil, nil
	}
	answer, err := c.do(ctx, func() *rest.Request { return c.request(http.MethodGet, r, namespace).Name(name) })
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return answer.object()
}

// A Selector narrows a list. Its zero value selects everything.
type Selector struct {
	Namespace, Labels, Fields string
	// fromWatchCache accepts the objects as the server last saw them.
	fromWatchCache bool
}

// List returns the objects that match.
func (c *Client) List(ctx context.Context, r Resource, selector Selector) ([]*unstructured.Unstructured, error) {
	items, _, err := list[map[string]any](ctx, c, r, selector)
	objects := make([]*unstructured.Unstructured, len(items))
	for i, item := range items {
		objects[i] = &unstructured.Unstructured{Object: item}
		objects[i].SetGroupVersionKind(r.GroupVersionKind)
	}
	return objects, err
}

// A DryRun is a write that the server checks and does not store.
type DryRun struct {
	Resource        Resource
	Namespace, Name string
	// Patch is the kind of patch in Body. Without one, Body is an object to create.
	Patch   types.PatchType
	Body    []byte
	Manager string
	// Strict refuses unknown fields.
	Strict bool
}

// DryRun returns what the server would store, and its warnings. An apply forces conflicts.
func (c *Client) DryRun(ctx context.Context, d DryRun) (*unstructured.Unstructured, []string, error) {
	answer, err := c.do(ctx, func() *rest.Request {
		request := c.request(http.MethodPost, d.Resource, d.Namespace).SetHeader("Content-Type", "application/json")
		if d.Patch != "" {
			request.Verb(http.MethodPatch).Name(d.Name).SetHeader("Content-Type", string(d.Patch))
		}
		if d.Patch == types.ApplyPatchType {
			request.Param("force", "true")
		}
		if d.Strict {
			request.Param("fieldValidation", metav1.FieldValidationStrict)
		}
		return request.Param("dryRun", metav1.DryRunAll).Param("fieldManager", d.Manager).Body(d.Body)
	})
	if err != nil {
		return nil, nil, c.withReason(err, d.Resource)
	}
	object, err := answer.object()
	return object, answer.warnings, err
}

// Identity returns the user that the server takes this client for.
func (c *Client) Identity(ctx context.Context) (string, error) {
	var review authenticationv1.SelfSubjectReview
	err := c.review(ctx, authenticationv1.SchemeGroupVersion, "selfsubjectreviews", &review)
	return review.Status.UserInfo.Username, err
}

// May reports whether this client's identity is allowed a request. The namespace and name may be empty.
func (c *Client) May(ctx context.Context, verb string, r Resource, namespace, name string) (bool, error) {
	var review authorizationv1.SelfSubjectAccessReview
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: verb, Group: r.Group, Resource: r.Name, Namespace: namespace, Name: name}
	err := c.review(ctx, authorizationv1.SchemeGroupVersion, "selfsubjectaccessreviews", &review)
	return review.Status.Allowed, err
}

// review sends a question, and fills in the answer.
func (c *Client) review(ctx context.Context, api schema.GroupVersion, resource string, review any) error {
	body, err := json.Marshal(review)
	if err != nil {
		return err
	}
	answer, err := c.do(ctx, func() *rest.Request {
		return c.request(http.MethodPost, Resource{GroupVersionKind: api.WithKind(""), Name: resource}, "").
			Param("dryRun", metav1.DryRunAll).SetHeader("Content-Type", "application/json").Body(body)
	})
	if err != nil {
		return err
	}
	return json.Unmarshal(answer.body, review)
}

func (c *Client) request(verb string, r Resource, namespace string) *rest.Request {
	prefix := "/apis/" + r.Group
	if r.Group == "" {
		prefix = "/api"
	}
	request := c.rest.Verb(verb).AbsPath(prefix, r.Version).NamespaceIfScoped(namespace, r.Namespaced).Resource(r.Name)
	if c.user != "" {
		request.SetHeader(authenticationv1.ImpersonateUserHeader, c.user)
	}
	return request.SetHeader("Accept", "application/json")
}

type answer struct {
	body     []byte
	warnings []string
}

func (a answer) object() (*unstructured.Unstructured, error) {
	var object unstructured.Unstructured
	if err := decode(a.body, &object.Object); err != nil {
		return nil, err
	}
	return &object, nil
}

// do sends a request, and sends it again after a temporary error.
func (c *Client) do(ctx context.Context, build func() *rest.Request) (answer, error) {
	pauses := backoff.WithMaxRetries(backoff.NewExponentialBackOff(backoff.WithInitialInterval(firstPause)), retries)
	return backoff.RetryWithData(func() (answer, error) {
		a, err := c.send(ctx, build())
		if Refusal(err) && !WebhookDown(err) || errors.Is(err, errHangs) {
			err = backoff.Permanent(err)
		}
		return a, err
	}, backoff.WithContext(pauses, ctx))
}

func (c *Client) send(ctx context.Context, request *rest.Request) (answer, error) {
	if err := request.Error(); err != nil {
		return answer{}, apierrors.NewBadRequest(err.Error()) // A name that cannot stand in a URL.
	}
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return answer{}, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ctx, end := c.pulse.attend(ctx)
	defer end()
	ctx, dialled := c.dial.await(ctx)
	defer dialled()
	result := request.Do(ctx)
	if err := result.Error(); err != nil && errors.Is(context.Cause(ctx), errHangs) {
		return answer{}, errHangs
	} else if err != nil {
		return answer{}, withoutURL(err)
	}
	var a answer
	a.body, _ = result.Raw() // Its error is the one above.
	for _, warning := range result.Warnings() {
		a.warnings = append(a.warnings, warning.Text)
	}
	return a, nil
}
