package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

const (
	publicGitHub = "https://github.com"
	webhookPath  = "/webhook"
)

var repositoryName = regexp.MustCompile(`^\w[\w-]*/[\w.-]+$`)

// Options are those of [github.com/preflux/preflux/bot.SetupOptions].
type Options struct {
	WebhookURL              string
	Repositories            []string
	Organization, GitHubURL string
	Name, Dir, Listen       string
	Image, Chart            string
	Output                  io.Writer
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
	o.GitHubURL = strings.TrimSuffix(cmp.Or(o.GitHubURL, publicGitHub), "/")
	o.Chart = cmp.Or(o.Chart, "deploy/chart")
	if o.Output == nil {
		o.Output = io.Discard
	}
	p := &params{Options: o, dir: folder(cmp.Or(o.Dir, "."))}

	_, err := webAddress(o.GitHubURL)
	if err != nil {
		return nil, err
	}
	if p.Repositories, err = repositories(o.Repositories); err != nil {
		return nil, err
	}
	owner, _, _ := strings.Cut(p.Repositories[0], "/")
	p.Name = cmp.Or(o.Name, "preflux-"+owner) // An App's name is unique on its GitHub.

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

// outOfReach returns the repositories of other accounts than the App's, on which a private App cannot be installed.
func (p *params) outOfReach() []string {
	first, _, _ := strings.Cut(p.Repositories[0], "/")
	return slices.DeleteFunc(slices.Clone(p.Repositories), func(name string) bool {
		owner, _, _ := strings.Cut(name, "/")
		return strings.EqualFold(owner, cmp.Or(p.Organization, first))
	})
}

func webAddress(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" {
		return nil, fmt.Errorf("%q is not a web address: give it in full, with https://", text)
	}
	return address, nil
}

// repositories drops repeats, which the configuration would refuse.
func repositories(names []string) (unique []string, err error) {
	if len(names) == 0 {
		return nil, errors.New("name a repository to check, as owner/name")
	}
	for _, name := range names {
		if !repositoryName.MatchString(name) {
			return nil, fmt.Errorf("%q is not a repository name: write owner/name", name)
		}
		if !slices.ContainsFunc(unique, func(other string) bool { return strings.EqualFold(name, other) }) {
			unique = append(unique, name)
		}
	}
	return unique, nil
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
