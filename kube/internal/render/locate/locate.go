// Package locate finds the line that a finding should point at, and the word that was meant.
package locate

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	yaml "go.yaml.in/yaml/v3"

	"github.com/preflux/preflux/kube/internal/render/anchors"
)

// Text returns the line on which needle first occurs, or 1.
func Text(data []byte, needle string) int {
	at := max(bytes.Index(data, []byte(needle)), 0)
	return bytes.Count(data[:at], []byte("\n")) + 1
}

// Line returns the line of a rendered object in its manifest or kustomization
// file, or 1. The name may have gained a prefix, a suffix, a hash or the values of
// variables. Given a path such as "spec.containers[0].image" or
// "/spec/containers/0/image", it is the line of the deepest part that is there.
func Line(data []byte, kind, name, fieldPath string) int {
	if new(anchors.Budget).Reserve(data) != nil {
		return 1
	}
	var best *yaml.Node
	bestScore := -1
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if decoder.Decode(&document) != nil || len(document.Content) == 0 {
			break
		}
		for _, c := range candidates(document.Content[0], kind) {
			if score := likeness(c.name, name); score > bestScore {
				best, bestScore = c.node, score
			}
		}
	}
	if best == nil {
		return 1
	}
	return descend(best, fieldPath)
}

type candidate struct {
	node *yaml.Node
	name string
}

var generatorKeys = map[string]string{"ConfigMap": "configMapGenerator", "Secret": "secretGenerator"}

func candidates(document *yaml.Node, kind string) []candidate {
	if field(document, "kind").Value == kind {
		return []candidate{{document, field(field(document, "metadata"), "name").Value}}
	}
	var found []candidate
	for _, item := range field(document, "items").Content {
		if field(item, "kind").Value == kind {
			found = append(found, candidates(item, kind)...)
		}
	}
	if key, ok := generatorKeys[kind]; ok {
		for _, generator := range field(document, key).Content {
			found = append(found, candidate{generator, field(generator, "name").Value})
		}
	}
	return found
}

// field returns the value of a key, or an empty node.
func field(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return resolve(mapping.Content[i+1])
		}
	}
	return &yaml.Node{}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Alias != nil {
		return node.Alias
	}
	return node
}

var variable = regexp.MustCompile(`\$\{[^}]*\}`)

// likeness is higher the more of a rendered name the written one explains, and 0 if it does not fit.
func likeness(written, rendered string) int {
	if written == rendered {
		return len(rendered) + 2
	}
	score := 1
	for _, literal := range variable.Split(written, -1) {
		var found bool
		if _, rendered, found = strings.Cut(rendered, literal); !found {
			return 0
		}
		score += len(literal)
	}
	return score
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// descend follows a path as far as it exists. It matches the keys that are there
// against the path, rather than split the path, since keys may hold dots and slashes.
func descend(node *yaml.Node, path string) int {
	if strings.HasPrefix(path, "/") {
		path = pointerEscapes.Replace(path)
	}
	line := node.Line
	for {
		path = strings.TrimLeft(path, `./[]"`)
		var label, next *yaml.Node
		var length int
		switch node.Kind {
		case yaml.MappingNode:
			for i := 0; i+1 < len(node.Content); i += 2 {
				key := strings.TrimLeft(node.Content[i].Value, "./")
				if rest, ok := strings.CutPrefix(path, key); ok && len(key) > length && (rest == "" || strings.ContainsAny(rest[:1], `./[]"`)) {
					label, next, length = node.Content[i], node.Content[i+1], len(key)
				}
			}
		case yaml.SequenceNode:
			next, length = item(node, path)
			label = next
		}
		if next == nil {
			return line
		}
		node, line, path = resolve(next), label.Line, path[length:]
	}
}

// selector matches an index, or the first field of a key such as name="web",port=80.
var selector = regexp.MustCompile(`^(?:(\d+)|(\w+)="?([^\]",]*)[^\]]*)`)

// item returns the member of a list that the start of path selects, and the length of that start.
func item(list *yaml.Node, path string) (*yaml.Node, int) {
	match := selector.FindStringSubmatch(path)
	if match == nil {
		return nil, 0
	}
	for i, member := range list.Content {
		if match[1] == strconv.Itoa(i) || match[2] != "" && field(member, match[2]).Value == match[3] {
			return member, len(match[0])
		}
	}
	return nil, 0
}
