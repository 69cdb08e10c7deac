package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"go.yaml.in/yaml/v3"
)

// An app is the App as the folder holds it. Its exported fields are the parts of config.yaml that setup reads.
type app struct {
	GitHub struct {
		URL               string `yaml:"url"`
		AppID             int64  `yaml:"appID"`
		WebhookSecretFile string `yaml:"webhookSecretFile"`
	} `yaml:"github"`
	Repositories map[string]struct{} `yaml:"repositories"`

	// config is the whole file.
	config *yaml.Node
	// credentials has the contents of each file, by its name.
	credentials map[string]string
	// url and owner come from GitHub.
	url, owner string
}

func (a *app) hasWebhook() bool { return a.GitHub.WebhookSecretFile != "" }

// saveApp stores what GitHub hands over only once. What was confirmed decides on the webhook, and not
// this run's flags. The configuration goes last, since it tells later runs that the App is saved.
func (p *params) saveApp(s *session) error {
	if err := p.dir.create(keyFile, []byte(s.App.Key)); err != nil {
		return err
	}
	webhook := s.Webhook != "" && s.App.WebhookSecret != ""
	if webhook {
		if err := p.dir.create(secretFile, []byte(s.App.WebhookSecret)); err != nil {
			return err
		}
	}
	return p.dir.create(configFile, p.config(s.GitHub, s.App.ID, webhook))
}

// config names the credentials by relative paths, which hold here and in a Pod alike.
func (p *params) config(gitHubURL string, appID int64, webhook bool) []byte {
	text := []byte("github:\n")
	if gitHubURL != publicGitHub {
		text = fmt.Appendf(text, "  url: %s\n", gitHubURL)
	}
	text = fmt.Appendf(text, "  appID: %d\n  privateKeyFile: %s\n", appID, keyFile)
	if webhook {
		text = fmt.Appendf(text, "  webhookSecretFile: %s\n", secretFile)
	}
	text = append(text, "clusters:\n  production: {} # the cluster that preflux runs in, or else kubectl's current context\nrepositories:\n"...)
	for _, name := range p.Repositories {
		text = fmt.Appendf(text, "  %s: {clusters: [production]}\n", name)
	}
	return text
}

func (f folder) loadApp() (*app, error) {
	config, err := os.ReadFile(f.path(configFile))
	if err != nil {
		return nil, err
	}
	return f.readApp(config)
}

// readApp returns the App that a configuration names, with its credentials from the folder.
func (f folder) readApp(config []byte) (*app, error) {
	a := &app{credentials: map[string]string{}}
	var document yaml.Node
	if yaml.Unmarshal(config, &document) != nil || document.Decode(a) != nil || a.GitHub.AppID <= 0 {
		return nil, fmt.Errorf("%s exists, and names no App in github.appID: move it away, or name another folder", f.path(configFile))
	}
	a.config = document.Content[0]

	read := func(name, replacement string) error {
		contents, err := os.ReadFile(f.path(name))
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is missing: %s in the settings of the App %d, save it in that file, and run setup again", f.path(name), replacement, a.GitHub.AppID)
		}
		a.credentials[name] = string(contents)
		return err
	}
	err := read(keyFile, "generate a private key")
	if a.hasWebhook() {
		err = errors.Join(err, read(secretFile, "set a webhook secret"))
	}
	return a, err
}
