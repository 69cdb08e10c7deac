package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/go-github/v66/github"
	"go.yaml.in/yaml/v3"
)

// An app is the App as the folder holds it.
type app struct {
	// config is the whole of config.yaml, and github the part that setup reads.
	config *yaml.Node
	github struct {
		URL               string `yaml:"url"`
		AppID             int64  `yaml:"appID"`
		WebhookSecretFile string `yaml:"webhookSecretFile"`
	}
	// credentials has the contents of each file, by its name.
	credentials map[string]string
}

// saveApp stores what GitHub hands over only once. The configuration goes first: with the App's id
// at hand, a later run can say how to replace a credential that did not follow.
func (p *params) saveApp(created *github.AppConfig) error {
	if err := p.dir.create(configFile, p.config(created.GetID())); err != nil {
		return err
	}
	if err := p.dir.create(keyFile, []byte(created.GetPEM())); err != nil {
		return err
	}
	if p.webhook == nil || created.GetWebhookSecret() == "" {
		return nil
	}
	return p.dir.create(secretFile, []byte(created.GetWebhookSecret()))
}

// config names the credentials by relative paths, which hold here and in a Pod alike.
func (p *params) config(appID int64) []byte {
	text := []byte("github:\n")
	if p.GitHubURL != publicGitHub {
		text = fmt.Appendf(text, "  url: %s\n", p.GitHubURL)
	}
	text = fmt.Appendf(text, "  appID: %d\n  privateKeyFile: %s\n", appID, keyFile)
	if p.webhook != nil {
		text = fmt.Appendf(text, "  webhookSecretFile: %s\n", secretFile)
	}
	text = append(text, "clusters:\n  production: {} # the cluster that preflux runs in, or else kubectl's current context\nrepositories:\n"...)
	for _, name := range p.Repositories {
		text = fmt.Appendf(text, "  %s: {clusters: [production]}\n", name)
	}
	return text
}

func (f folder) loadApp() (*app, error) {
	text, err := os.ReadFile(f.path(configFile))
	if err != nil {
		return nil, err
	}
	a := &app{credentials: map[string]string{}}
	var document yaml.Node
	var config struct {
		GitHub yaml.Node `yaml:"github"`
	}
	if yaml.Unmarshal(text, &document) != nil || document.Decode(&config) != nil || config.GitHub.Decode(&a.github) != nil || a.github.AppID <= 0 {
		return nil, fmt.Errorf("%s exists, and names no App in github.appID: move it away, or name another folder", f.path(configFile))
	}
	a.config = document.Content[0]

	read := func(name, replacement string) error {
		contents, err := os.ReadFile(f.path(name))
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is missing: %s in the settings of the App %d, save it in that file, and run setup again", f.path(name), replacement, a.github.AppID)
		}
		a.credentials[name] = string(contents)
		return err
	}
	err = read(keyFile, "generate a private key")
	if a.github.WebhookSecretFile != "" {
		err = errors.Join(err, read(secretFile, "set a webhook secret"))
	}
	return a, err
}
