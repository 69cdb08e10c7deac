// Package anchors finds YAML that would take unreasonable memory to read, through its aliases or its shape.
package anchors

import (
	"bytes"
	"errors"
	"io"
	"strings"

	yaml2 "go.yaml.in/yaml/v2"
	yaml "go.yaml.in/yaml/v3"

	"github.com/preflux/preflux/kube/internal/fault"
)

const (
	// maxWorkerGrowth is how many bytes aliases may add to a file in a worker, and maxGrowth outside one.
	maxWorkerGrowth = 64 << 20
	maxGrowth       = 16 << 20
	// A node counts as nodeWeight bytes beside its text, since copies of it take that much memory.
	nodeWeight = 256

	maxBytes   = 16 << 20
	maxEntries = 400_000
	// maxKeys bounds one map, whose keys the YAML library compares in pairs.
	maxKeys = 20_000
	// maxIndentation bounds the spaces that writing the YAML out again would take.
	maxIndentation = 32 << 20

	// A text this small can pass no limit without aliases, so it need not be parsed.
	smallBytes   = 8 << 10
	smallEntries = 128
)

// Check returns an error if data may not be decoded outside a worker. An alias
// bomb is of class Failed, and has its line. YAML that is merely too large is
// Unverified, since Flux may read it. Check accepts whatever is not YAML.
func Check(data []byte) *fault.Error {
	if len(data) <= smallBytes && countEntries(data) <= smallEntries && !mayHaveAliases(data) {
		return nil
	}
	return new(Budget).Check(data)
}

// CheckAliases is the part of [Check] that a worker needs, since its memory and time are limited anyway.
func CheckAliases(data []byte) *fault.Error {
	if !mayHaveAliases(data) {
		return nil
	}
	m := meter{limit: maxWorkerGrowth}
	m.read(data)
	return m.bomb()
}

// A Budget bounds several texts together, which are held or merged at the same time. The zero value is ready.
type Budget struct {
	bytes, entries int
	meter          meter
}

// Reserve returns an error if data is too large to be parsed into nodes. That expands no alias.
func (b *Budget) Reserve(data []byte) *fault.Error {
	if b.bytes += len(data); b.bytes > maxBytes {
		return tooLarge("%d MiB", maxBytes>>20)
	}
	if b.entries += countEntries(data); b.entries > maxEntries {
		return tooLarge("%d entries", maxEntries)
	}
	return nil
}

// Check is the function [Check], for one more text.
func (b *Budget) Check(data []byte) *fault.Error {
	if err := b.Reserve(data); err != nil {
		return err
	}
	m := &b.meter
	m.limit = maxGrowth
	documents, complete := m.read(data)
	switch {
	case m.bomb() != nil:
		return m.bomb()
	case m.repeats > maxGrowth/nodeWeight:
		return fault.Failf("the YAML repeats its keys too often").Fix("Give each key once.")
	case m.widest > maxKeys:
		return tooLarge("%d keys in one map", maxKeys)
	case m.indentation > maxIndentation:
		return tooLarge("%d MiB of indentation", maxIndentation>>20)
	case !complete && olderParserReads(data, documents+1):
		return fault.Unverifiedf("the YAML is not strictly valid, so preflux cannot tell whether it is safe to expand").
			Fix("Run it through a YAML linter, and mend what that reports.")
	}
	return nil
}

func tooLarge(limit string, amount int) *fault.Error {
	return fault.Unverifiedf("the YAML is past preflux's limit of "+limit, amount).Fix("Make it smaller to have it checked.")
}

func mayHaveAliases(data []byte) bool {
	return bytes.IndexByte(data, '&') >= 0 && bytes.IndexByte(data, '*') >= 0
}

// countEntries returns at least the number of keys, items and documents, without parsing.
func countEntries(data []byte) (n int) {
	for i, c := range data {
		switch c {
		case ',', '[', '{':
			n++
		case ':', '-', '?':
			// Some line breaks are outside ASCII, and UTF-16 has a zero here.
			if i+1 == len(data) || data[i+1] <= ' ' || data[i+1] >= 0x80 {
				n++
			}
		}
	}
	return n
}

// olderParserReads reports whether the parser of Helm and Kubernetes gets through so many documents.
func olderParserReads(data []byte, documents int) bool {
	decoder := yaml2.NewDecoder(bytes.NewReader(data))
	for range documents {
		if decoder.Decode(new(unexpanded)) != nil {
			return false
		}
	}
	return true
}

type unexpanded struct{}

func (*unexpanded) UnmarshalYAML(func(any) error) error { return nil }

// A size is that of a node with its aliases expanded.
type size struct {
	// weight is its memory, and words the lines that it may take when it is written out.
	weight, words int
	// indentation is what those lines are indented by, from the node on.
	indentation int
}

type meter struct {
	limit    int
	anchored map[*yaml.Node]size // the anchors that have ended
	// growth is the weight that aliases add, and line that of the last alias counted.
	growth, line int
	// repeats counts the pairs of equal keys, for each of which the library makes an error.
	repeats, widest, indentation int
}

// read measures documents until the text ends or breaks, or the limit is passed.
func (m *meter) read(data []byte) (documents int, complete bool) {
	m.anchored = map[*yaml.Node]size{}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); m.growth <= m.limit; documents++ {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		m.indentation += m.measure(&document).indentation
	}
	return documents, false
}

func (m *meter) bomb() *fault.Error {
	if m.growth <= m.limit {
		return nil
	}
	return fault.Failf("YAML aliases expand past the limit of %d MiB", m.limit>>20).
		Fix("Remove the aliases that repeat other aliases, or that refer to themselves.").At("", m.line)
}

func (m *meter) measure(node *yaml.Node) size {
	if m.growth > m.limit {
		return size{}
	}
	if node.Kind == yaml.AliasNode {
		s, ended := m.anchored[node.Alias]
		if !ended {
			s.weight = m.limit + 1
		}
		m.growth, m.line = m.growth+s.weight, node.Line
		return s
	}
	s := size{weight: nodeWeight + len(node.Value), words: 1}
	for range strings.FieldsSeq(node.Value) {
		s.words++
	}
	for _, child := range node.Content {
		c := m.measure(child)
		s.weight, s.words, s.indentation = s.weight+c.weight, s.words+c.words, s.indentation+c.indentation+2*c.words
	}
	if node.Kind == yaml.MappingNode {
		m.countKeys(node)
	}
	if node.Anchor != "" {
		m.anchored[node] = s
	}
	return s
}

func (m *meter) countKeys(mapping *yaml.Node) {
	seen := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key := mapping.Content[i].Value
		m.repeats += seen[key]
		seen[key]++
	}
	m.widest = max(m.widest, len(mapping.Content)/2)
}
