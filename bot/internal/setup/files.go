package setup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-github/v66/github"
)

const (
	keyFile    = "key.pem"
	secretFile = "secret"
	configFile = "config.yaml"
)

// prepare finds out, before there is an App whose key could be lost, whether the files can be written.
func prepare(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, name := range []string{keyFile, secretFile, configFile} {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s exists: move it away, or name another folder", path)
		}
	}
	probe, err := os.MkdirTemp(dir, "")
	if err != nil {
		return err
	}
	return os.Remove(probe)
}

func (o Options) write(app *github.AppConfig) error {
	var err error
	for name, text := range map[string]string{keyFile: app.GetPEM(), secretFile: app.GetWebhookSecret(), configFile: o.config(app.GetID())} {
		err = errors.Join(err, os.WriteFile(filepath.Join(o.Dir, name), []byte(text), 0o600))
	}
	if err == nil && app.GetWebhookSecret() == "" {
		err = fmt.Errorf("GitHub gave the App no webhook secret: set one in its settings, and put it in %s", filepath.Join(o.Dir, secretFile))
	}
	return err
}

// config names the credentials by relative paths, which hold here and in a pod alike.
func (o Options) config(appID int64) string {
	var text strings.Builder
	text.WriteString("github:\n")
	if o.GitHubURL != publicGitHub {
		fmt.Fprintf(&text, "  url: %s\n", o.GitHubURL)
	}
	fmt.Fprintf(&text, "  appID: %d\n  privateKeyFile: %s\n  webhookSecretFile: %s\n", appID, keyFile, secretFile)
	text.WriteString("clusters:\n  production: {} # the cluster that preflux runs in, or else kubectl's current context\nrepositories:\n")
	for _, name := range o.Repositories {
		fmt.Fprintf(&text, "  %s: {clusters: [production]}\n", name)
	}
	return text.String()
}
