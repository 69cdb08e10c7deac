package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	configFile     = "config.yaml"
	keyFile        = "key.pem"
	secretFile     = "secret"
	valuesFile     = "values.yaml"
	fluxFile       = "flux.yaml"
	fluxSecretFile = "flux-secret.yaml"
	ignoreFile     = ".gitignore"
	// sessionFile is there only while the App is being created, and can hold its credentials.
	sessionFile = ".setup.json"
)

// A file is one of those that setup leaves behind.
type file struct {
	Name, Purpose string
	// Secret marks a file that holds a credential.
	Secret bool
}

var files = []file{
	{keyFile, "The App's private key", true},
	{secretFile, "The webhook secret", true},
	{configFile, "preflux's configuration", false},
	{valuesFile, "The Helm chart's values", true},
	{fluxFile, "The same install for Flux", false},
	{fluxSecretFile, "Its Secret, to encrypt with sops", true},
}

// A folder receives the files. All of them are private to the user, and none is ever overwritten.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// has reports whether all the named files exist.
func (f folder) has(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Lstat(f.path(name))
		return err != nil
	})
}

func (f folder) mentions(name, text string) bool {
	contents, _ := os.ReadFile(f.path(name)) // A file that cannot be read mentions nothing.
	return bytes.Contains(contents, []byte(text))
}

// ignoreCredentials makes the folder, and adds what its .gitignore lacks of the files that hold credentials.
func (f folder) ignoreCredentials() error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	ignore, err := os.OpenFile(f.path(ignoreFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(ignore)
	listed := strings.Fields(string(text))
	var missing string
	for _, file := range append(slices.Clone(files), file{Name: sessionFile, Secret: true}) {
		if file.Secret && !slices.Contains(listed, "/"+file.Name) {
			missing += "/" + file.Name + "\n"
		}
	}
	if err == nil && missing != "" {
		_, err = ignore.WriteString("\n# These files hold the App's credentials.\n" + missing)
	}
	return errors.Join(err, ignore.Close())
}

// checkUnused fails if a file is in the way of a new App's.
func (f folder) checkUnused() error {
	if f.has(keyFile) {
		return fmt.Errorf("%s exists: give its App's id with --app-id, or name another folder for a new App", f.path(keyFile))
	}
	for _, file := range files {
		if f.has(file.Name) {
			return fmt.Errorf("%s exists: move it away, or name another folder", f.path(file.Name))
		}
	}
	return nil
}

// create writes a new file. It accepts one that has these contents already.
func (f folder) create(name string, contents []byte) error {
	switch old, err := os.ReadFile(f.path(name)); {
	case errors.Is(err, fs.ErrNotExist):
		return f.replace(name, contents)
	case err != nil:
		return err
	case !bytes.Equal(old, contents):
		return fmt.Errorf("%s exists: move it away", f.path(name))
	}
	return nil
}

// replace writes a file whole or not at all.
func (f folder) replace(name string, contents []byte) error {
	temporary, err := os.CreateTemp(string(f), name+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temporary.Name()) }()
	_, err = temporary.Write(contents)
	if err := errors.Join(err, temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), f.path(name))
}
