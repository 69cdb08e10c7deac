package kustomize

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

var (
	quotedText  = regexp.MustCompile("'[^'\n]+'|\"[^\"\n]+\"|`[^`]+`")
	documents   = regexp.MustCompile(`(?m)^---`)
	secretKind  = regexp.MustCompile(`(?i)kind["']?:\s*["']?secret\b`)
	dataKey     = regexp.MustCompile(`(?i)\b(string)?data["']?:`)
	literalsKey = regexp.MustCompile(`\bliterals["']?:`)
)

// withoutSecretText returns a failure without what it quotes of a Secret that is not encrypted.
// No stand-in takes the place of such a Secret, and the build that would tell its values has failed.
func (b *build) withoutSecretText(err error) error {
	if !fault.Is(err, fault.Failed) {
		return err
	}
	f, secret := fault.Of(err), b.secretText()
	f.Message = quotedText.ReplaceAllStringFunc(f.Message, func(quoted string) string {
		if text := quoted[1 : len(quoted)-1]; strings.Contains(secret, strings.TrimSuffix(text, "...")) {
			return mask.Hidden
		}
		return quoted
	})
	f.Message = mask.Replace(f.Message, func(word string) bool { return isUnusual(word) && strings.Contains(secret, word) })
	return f
}

// isUnusual reports whether a word is none of a sentence's: it has a digit, or a capital letter past its first.
func isUnusual(word string) bool {
	const shortest = 5
	return len(word) >= shortest && strings.ContainsFunc(word[1:], func(r rune) bool { return unicode.IsDigit(r) || unicode.IsUpper(r) })
}

// secretText returns what the build has read of Secrets' entries. The files need not be valid.
func (b *build) secretText() string {
	var text strings.Builder
	for _, e := range b.files.entries {
		for _, document := range documents.Split(string(e.Data), -1) {
			if secretKind.MatchString(document) {
				text.WriteString(blockOf(document, dataKey))
			}
		}
	}
	for _, l := range b.layers {
		if l.spec == nil {
			text.WriteString(blockOf(string(l.written), literalsKey))
			continue
		}
		for _, generator := range l.spec.SecretGenerator {
			text.WriteString(strings.Join(generator.LiteralSources, "\n") + "\n")
			for _, name := range generator.EnvSources {
				if p, inside := l.dir.join(name); inside {
					text.Write(b.files.entry(p).Data)
				}
			}
		}
	}
	return text.String()
}

// blockOf returns what a YAML text has under a key: the rest of its line, and the lines that are indented further or are items.
func blockOf(text string, key *regexp.Regexp) string {
	var block strings.Builder
	depth := -1
	for line := range strings.Lines(text) {
		content := strings.TrimLeft(line, " \t")
		indent := len(line) - len(content)
		if depth >= 0 && (indent > depth || strings.TrimSpace(content) == "" || indent == depth && strings.HasPrefix(content, "- ")) {
			block.WriteString(line)
		} else if at := key.FindStringIndex(line); at != nil {
			block.WriteString(line[at[1]:])
			depth = indent
		} else {
			depth = -1
		}
	}
	return block.String()
}

// diagnoseSecrets returns the first mistake in the inputs of a layer's Secret generators. Kustomize's own words for those quote the input.
func (b *build) diagnoseSecrets(l *layer) error {
	for _, generator := range l.spec.SecretGenerator {
		if err := b.diagnoseSecret(l, generator.GeneratorArgs); err != nil {
			return err
		}
	}
	return nil
}

func (b *build) diagnoseSecret(l *layer, generator types.GeneratorArgs) error {
	for i, literal := range generator.LiteralSources {
		if strings.Index(literal, "=") <= 0 {
			return b.in(l, literal, fault.Failf("literal %d of the Secret generator %s is not of the form key=value", i+1, generator.Name).
				Fix("Write it with an equals sign."))
		}
	}
	for _, name := range append([]string{generator.EnvSource}, generator.EnvSources...) {
		p, inside := l.dir.join(name)
		if !inside || name == "" {
			continue
		}
		for i, line := range bytes.Split(b.files.entry(p).Data, []byte("\n")) {
			if !utf8.Valid(line) {
				return b.at(p, i+1, fault.Failf("%s is not in UTF-8", p.path).Fix("Save it as UTF-8."))
			}
		}
	}
	return nil
}
