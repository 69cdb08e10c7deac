// Package sops decrypts as kustomize-controller does, in memory, with only the
// keys and key services that it is given. Its errors never quote a value.
package sops

import (
	"bytes"
	"strings"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/cmd/sops/formats"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/stores/dotenv"
	"github.com/getsops/sops/v3/stores/ini"
	"github.com/getsops/sops/v3/stores/json"
	"github.com/getsops/sops/v3/stores/yaml"
)

// Format is the syntax of a file.
type Format formats.Format

// The formats. Binary content is stored, when encrypted, as JSON.
const (
	Binary = Format(formats.Binary)
	Dotenv = Format(formats.Dotenv)
	INI    = Format(formats.Ini)
	JSON   = Format(formats.Json)
	YAML   = Format(formats.Yaml)
)

var syntaxes = [...]struct{ name, marker string }{
	Binary: {"binary", `"mac": "ENC[`},
	Dotenv: {"dotenv", "sops_mac=ENC["},
	INI:    {"INI", "[sops]"},
	JSON:   {"JSON", `"mac": "ENC[`},
	YAML:   {"YAML", "mac: ENC["},
}

func (f Format) String() string { return syntaxes[f].name }

// Store returns the library's reader and writer of the format.
func (f Format) Store() sops.Store {
	switch defaults := config.NewStoresConfig(); f {
	case Dotenv:
		return dotenv.NewStore(&defaults.Dotenv)
	case INI:
		return ini.NewStore(&defaults.INI)
	case JSON:
		return json.NewStore(&defaults.JSON)
	case YAML:
		return yaml.NewStore(&defaults.YAML)
	default:
		return json.NewBinaryStore(&defaults.JSONBinary)
	}
}

// FormatOf returns the format that Flux takes a file name or a Secret's key to mean.
func FormatOf(path string) Format {
	if strings.HasSuffix(path, ".dockerconfigjson") {
		return JSON
	}
	return Format(formats.FormatForPath(path))
}

// Marks reports whether Flux takes data for an encrypted file of this format.
func (f Format) Marks(data []byte) bool {
	return bytes.Contains(data, []byte(syntaxes[f].marker))
}

// Detect returns the format of the encrypted file that Flux takes data for, if any.
func Detect(data []byte) (Format, bool) {
	for _, f := range []Format{JSON, YAML, Dotenv, INI} {
		if f.Marks(data) {
			return f, true
		}
	}
	return Binary, false
}
