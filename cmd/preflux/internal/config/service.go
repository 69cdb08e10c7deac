package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/preflux/preflux/bot"
)

// Bot returns the service's configuration, and reads its credentials: from the
// environment where that has them, and else from their files. One that is named
// nowhere stays empty.
func (f *File) Bot() (bot.Config, error) {
	github := f.doc.GitHub
	key, keyErr := f.credential("PREFLUX_PRIVATE_KEY", "github.privateKeyFile", github.PrivateKeyFile)
	secret, secretErr := f.credential("PREFLUX_WEBHOOK_SECRET", "github.webhookSecretFile", github.WebhookSecretFile)
	if err := errors.Join(keyErr, secretErr); err != nil {
		return bot.Config{}, err
	}
	database := f.doc.Database
	if !strings.Contains(database, "://") {
		database = f.resolve(database)
	}
	return bot.Config{
		GitHub:        bot.GitHub{URL: string(github.URL), AppID: github.AppID, PrivateKey: key, WebhookSecret: secret},
		CheckName:     f.doc.CheckName,
		Database:      cmp.Or(strings.TrimSpace(os.Getenv("PREFLUX_DATABASE")), database),
		DataDir:       f.resolve(f.doc.DataDir),
		Listen:        string(f.doc.Listen),
		PublicURL:     string(f.doc.PublicURL),
		MetricsListen: string(f.doc.MetricsListen),
		Overriders:    f.doc.Overriders,
		Repositories:  f.Repositories(),
		Concurrency:   f.doc.Concurrency,
		ReplanDelay:   time.Duration(f.doc.ReplanDelay),
		SweepInterval: time.Duration(f.doc.SweepInterval),

		RefreshInterval: time.Duration(f.doc.RefreshInterval),
	}, nil
}

// credential drops the line break that editors and echo leave at the end.
func (f *File) credential(variable, key, path string) ([]byte, error) {
	value := []byte(os.Getenv(variable))
	if len(value) == 0 && path != "" {
		var err error
		if value, err = os.ReadFile(f.resolve(path)); err != nil {
			return nil, fmt.Errorf("%s: %w; mend the path, or set %s", key, err, variable)
		}
	}
	if value = bytes.TrimRight(value, "\r\n"); len(value) == 0 && path != "" {
		return nil, fmt.Errorf("%s: %s is empty; fill it, or remove the key", key, path)
	}
	return value, nil
}
