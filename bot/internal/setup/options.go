package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	publicGitHub = "https://github.com"
	webhookPath  = "/webhook"
	longestName  = 34
)

var apiHost = regexp.MustCompile(`^(?:api|www)\.(github\.com|.+\.ghe\.com)$`)

// Options describe the App, and the install.
type Options struct {
	// Repositories, each owner/name or an address, go into the starting configuration.
	Repositories []string
	// Organization owns the App. If it is empty, the user who confirms does.
	Organization string
	// GitHubURL is the web address of a GitHub Enterprise host: "https://github.com".
	GitHubURL string
	// WebhookURL is where GitHub reaches the service. Without a path, it gets /webhook.
	// If it is empty, the App has no webhook, and the service polls.
	WebhookURL string
	// Name is the App's: "preflux-" and the first repository's owner.
	Name string
	// AppID names an App that exists, and whose key is in Dir. None is then created.
	AppID int64
	// Dir receives the credentials, config.yaml, the Helm chart's values, and
	// the same install for Flux: ".". No file is ever overwritten.
	Dir string
	// Listen is the address of the page: a free port on loopback.
	Listen string
	// Image is preflux's container image, as REGISTRY/NAME:TAG: the chart's default.
	Image string
	// Chart is the Helm chart's path, or oci://REGISTRY/NAME:VERSION: "deploy/chart".
	Chart string
	// PullSecret names the Secret with the login for their registry.
	PullSecret string
	// Output, if set, is told which files were written and what to do next, and Progress what happens meanwhile.
	Output, Progress io.Writer
}

// params are valid options, with their defaults.
type params struct {
	Options
	dir folder
	// webhook, image and chart are nil if there is none, or if the chart is a local one.
	webhook *url.URL
	image   *image
	chart   *ociChart
}

// An image is the chart's value of that name.
type image struct {
	Repository string `yaml:"repository"`
	Tag        string `yaml:"tag,omitempty"`
	Digest     string `yaml:"digest,omitempty"`
}

// An ociChart is a chart in a registry. An empty version means the newest.
type ociChart struct{ URL, Version string }

func (o Options) parse() (*params, error) {
	o.Chart = cmp.Or(o.Chart, "deploy/chart")
	o.Output, o.Progress = cmp.Or(o.Output, io.Discard), cmp.Or(o.Progress, io.Discard)
	p := &params{Options: o, dir: folder(cmp.Or(o.Dir, "."))}

	gitHub, err := webAddress(cmp.Or(o.GitHubURL, publicGitHub))
	if err != nil {
		return nil, err
	}
	// People give the API's address too, or that of any page.
	gitHub.Host = apiHost.ReplaceAllString(strings.ToLower(gitHub.Host), "$1")
	p.GitHubURL = gitHub.Scheme + "://" + gitHub.Host
	if p.Repositories, err = repositories(gitHub, o.Repositories); err != nil {
		return nil, err
	}
	if o.Organization != "" {
		if p.Organization, err = organization(gitHub, o.Organization); err != nil {
			return nil, err
		}
	}
	switch {
	case utf8.RuneCountInString(o.Name) > longestName:
		return nil, fmt.Errorf("--name: GitHub allows an App's name %d characters", longestName)
	case o.AppID < 0:
		return nil, errors.New("--app-id: give the number at the top of the App's settings")
	case o.PullSecret != "" && len(validation.IsDNS1123Subdomain(o.PullSecret)) > 0:
		return nil, fmt.Errorf("--pull-secret: %q is not the name of a Secret", o.PullSecret)
	}

	if o.WebhookURL != "" {
		if p.webhook, err = webAddress(o.WebhookURL); err != nil {
			return nil, err
		}
		if strings.Trim(p.webhook.Path, "/") == "" {
			p.webhook.Path = webhookPath
		}
	}
	if o.Image != "" {
		if p.image, err = parseImage(o.Image); err != nil {
			return nil, err
		}
	}
	if strings.HasPrefix(o.Chart, "oci://") {
		p.chart, err = parseChart(o.Chart)
	}
	return p, err
}

func webAddress(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" {
		return nil, fmt.Errorf("%q is not a web address: give it in full, with https://", text)
	}
	return address, nil
}

func parseImage(text string) (*image, error) {
	ref, err := name.ParseReference(text, name.WithDefaultRegistry(""))
	if err != nil || strings.Contains(text, "://") {
		return nil, fmt.Errorf("%q is not an image name: write REGISTRY/NAME:TAG, in lower case", text)
	}
	if digest, pinned := ref.(name.Digest); pinned {
		return &image{Repository: ref.Context().Name(), Digest: digest.DigestStr()}, nil
	}
	return &image{Repository: ref.Context().Name(), Tag: ref.Identifier()}, nil
}

func parseChart(text string) (*ociChart, error) {
	tag, err := name.NewTag(strings.TrimPrefix(text, "oci://"), name.WithDefaultRegistry(""), name.WithDefaultTag(""))
	if err != nil || tag.RegistryStr() == "" {
		return nil, fmt.Errorf("%q is not a chart address: write oci://REGISTRY/NAME:VERSION", text)
	}
	return &ociChart{URL: "oci://" + tag.Context().Name(), Version: tag.TagStr()}, nil
}
