package sops

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/logging"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/anchors"
)

// The library logs parts of the files that it reads. Level 0 is panics only.
func init() { logging.SetLevel(0) }

const encryptAgain = "Restore the file, and change it only with `sops edit`."

// convert parses an encrypted file, lets open put plain values in it, and writes it out.
// It drops the library's errors, which may quote values.
func convert(data []byte, in, out Format, open func(*sops.Tree) error) (plain []byte, err error) {
	malformed := fault.Failf("it is not a valid SOPS file in %s format", in).Fix(encryptAgain)
	defer func() {
		if recover() != nil {
			plain, err = nil, malformed
		}
	}()
	if (in == JSON || in == Binary) && !json.Valid(data) {
		return nil, malformed
	}
	if past := checkSize(data, in); past != nil {
		return nil, past
	}
	file, err := in.Store().LoadEncryptedFile(data)
	if err != nil {
		return nil, malformed
	}
	if err := open(&file); err != nil {
		return nil, err
	}
	if plain, err = out.Store().EmitPlainFile(file.Branches); err != nil {
		return nil, fault.Failf("its content, in %s format, cannot be written in %s format", in, out).
			Fix("Give the key the extension of the file's format.")
	}
	return plain, nil
}

// checkSize keeps a file small, since it is parsed in the service's own process and the library sets no bounds.
func checkSize(data []byte, format Format) *fault.Error {
	const maxDepth, maxFlatEntries = 100, 100_000
	if format == YAML {
		return anchors.Check(data)
	}
	if past := new(anchors.Budget).Reserve(data); past != nil {
		return fault.Unverifiedf("it is too large for preflux to decrypt").Fix("Split it to have it checked.")
	}
	switch format {
	case JSON, Binary:
		if jsonDepth(data) > maxDepth {
			return fault.Unverifiedf("it is nested past preflux's limit of %d levels", maxDepth)
		}
	default:
		// In these formats, each __ in a key of the metadata opens a map or a list.
		if bytes.Count(data, []byte("\n"))+bytes.Count(data, []byte("__")) > maxFlatEntries {
			return fault.Unverifiedf("it is past preflux's limit of %d entries", maxFlatEntries)
		}
	}
	return nil
}

func jsonDepth(data []byte) (deepest int) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for depth := 0; ; deepest = max(deepest, depth) {
		switch token, err := decoder.Token(); {
		case err != nil:
			return deepest
		case token == json.Delim('{'), token == json.Delim('['):
			depth++
		case token == json.Delim('}'), token == json.Delim(']'):
			depth--
		}
	}
}

// An opener gives the plain value of the ciphertext at a path such as "data:password:".
type opener func(ciphertext, path string) (any, error)

// A cipher lets the library walk a file with an opener.
type cipher struct {
	sops.Cipher
	open opener
}

func (c cipher) Decrypt(ciphertext string, _ []byte, path string) (any, error) {
	return c.open(ciphertext, path)
}

// openLeaves replaces the encrypted values of each document, with the opener that is made for it.
func openLeaves(file *sops.Tree, openerFor func(document sops.TreeBranch) opener) error {
	for _, document := range file.Branches {
		part := sops.Tree{Metadata: file.Metadata, Branches: sops.TreeBranches{document}}
		if _, err := part.Decrypt(nil, cipher{open: openerFor(document)}); err != nil {
			return fault.Failf("a value that its SOPS metadata calls encrypted is not, or was moved or altered").
				Fix("Change the file only with `sops edit`. If kustomize adds fields to it, encrypt it with `--encrypted-regex '^(data|stringData)$'`.")
		}
	}
	return nil
}

// kindOf returns a document's kind as it stands there, which may be encrypted.
func kindOf(document sops.TreeBranch) string {
	for _, item := range document {
		if kind, ok := item.Value.(string); ok && item.Key == "kind" {
			return kind
		}
	}
	return ""
}

func dropComments(file *sops.Tree) {
	for i, document := range file.Branches {
		file.Branches[i], _ = withoutComments(document).(sops.TreeBranch)
	}
}

func withoutComments(value any) any {
	switch v := value.(type) {
	case sops.TreeBranch:
		v = slices.DeleteFunc(v, func(item sops.TreeItem) bool { return isComment(item.Key) })
		for i := range v {
			v[i].Value = withoutComments(v[i].Value)
		}
		return v
	case []any:
		v = slices.DeleteFunc(v, isComment)
		for i := range v {
			v[i] = withoutComments(v[i])
		}
		return v
	default:
		return v
	}
}

func isComment(value any) bool {
	_, ok := value.(sops.Comment)
	return ok
}
