package config

import (
	"bytes"
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxValues bounds the reading of a file whose aliases multiply.
const maxValues = 100_000

// A reader fills a document from YAML nodes. Unlike yaml's own decoder, it says
// what a wrong key should be, and quotes no value that could be a credential.
type reader struct {
	mistakes []mistake
	// lines has the line of each key and list item, by its path.
	lines  map[string]int
	values int
}

type mistake struct {
	line int
	text string
}

var syntaxPrefix = regexp.MustCompile(`^yaml:(?: line (\d+):)?`)

func parse(name string, data []byte) (document, error) {
	var root, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for _, node := range []*yaml.Node{&root, &second} {
		if err := decoder.Decode(node); err != nil && !errors.Is(err, io.EOF) {
			prefix := append(syntaxPrefix.FindStringSubmatch(err.Error()), "", "")
			return document{}, fmt.Errorf("%s:%s: not valid YAML:%s", name, cmp.Or(prefix[1], "1"), strings.TrimPrefix(err.Error(), prefix[0]))
		}
	}

	var doc document
	r := reader{lines: map[string]int{}}
	if len(root.Content) > 0 {
		r.read(root.Content[0], reflect.ValueOf(&doc).Elem(), "")
	}
	if len(second.Content) > 0 && second.Content[0].ShortTag() != "!!null" {
		r.fail(second.Line, "", errors.New("a second YAML document starts here; join it to the first"))
	}
	if len(r.mistakes) == 0 {
		r.crossCheck(doc)
	}

	slices.SortStableFunc(r.mistakes, func(a, b mistake) int { return a.line - b.line })
	var errs []error
	for _, m := range slices.Compact(r.mistakes) {
		errs = append(errs, fmt.Errorf("%s:%d: %s", name, m.line, m.text))
	}
	return doc, errors.Join(errs...)
}

func (r *reader) fail(line int, path string, err error) {
	if err == nil {
		return
	}
	text := err.Error()
	if path != "" {
		text = path + ": " + text
	}
	r.mistakes = append(r.mistakes, mistake{line, text})
}

// read fills into from node. The type's depth bounds the recursion.
func (r *reader) read(node *yaml.Node, into reflect.Value, path string) {
	if r.values++; r.values > maxValues {
		r.fail(1, "", fmt.Errorf("more than %d values; use fewer aliases", maxValues))
		return
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	switch kind := into.Kind(); {
	case node.ShortTag() == "!!null":
	case kind == reflect.Struct || kind == reflect.Map:
		r.readMapping(node, into, path)
	case kind == reflect.Slice:
		r.readList(node, into, path)
	default:
		r.fail(node.Line, path, readScalar(node, into))
	}
}

func (r *reader) readList(node *yaml.Node, into reflect.Value, path string) {
	if node.Kind != yaml.SequenceNode {
		r.fail(node.Line, path, errors.New("want a list, such as [a, b]"))
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		r.lines[itemPath] = item.Line
		r.read(item, into.Index(i), itemPath)
	}
}

func (r *reader) readMapping(node *yaml.Node, into reflect.Value, path string) {
	if node.Kind != yaml.MappingNode {
		r.fail(node.Line, path, errors.New("want keys with values, such as {key: value}"))
		return
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		keyPath := strings.TrimPrefix(path+"."+key.Value, ".")
		r.lines[keyPath] = key.Line
		switch first, twice := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode || key.Value == "" || key.ShortTag() == "!!merge":
			r.fail(key.Line, path, errors.New("want a plain name as the key"))
		case twice:
			r.fail(key.Line, path, fmt.Errorf("%q is set on line %d already; keep one", key.Value, first))
		case into.Kind() == reflect.Map:
			if into.IsNil() {
				into.Set(reflect.MakeMap(into.Type()))
			}
			name, entry := reflect.New(into.Type().Key()).Elem(), reflect.New(into.Type().Elem()).Elem()
			r.fail(key.Line, path, readScalar(key, name))
			r.read(value, entry, keyPath)
			into.SetMapIndex(name, entry)
		default:
			keys := keysOf(into.Type())
			r.fail(key.Line, path, oneOf("key", key.Value, keys))
			if i := slices.Index(keys, key.Value); i >= 0 {
				r.read(value, into.Field(i), keyPath)
			}
		}
		seen[key.Value] = key.Line
	}
}

func keysOf(structType reflect.Type) []string {
	var keys []string
	for field := range structType.Fields() {
		keys = append(keys, field.Tag.Get("yaml"))
	}
	return keys
}

func readScalar(node *yaml.Node, into reflect.Value) error {
	if node.Kind != yaml.ScalarNode {
		return errors.New("want a single value")
	}
	target := into.Addr().Interface()
	switch target := target.(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(node.Value))
	case *string:
		*target = node.Value
	case *int, *int64:
		if node.ShortTag() != "!!int" || node.Decode(target) != nil || into.Int() < 0 {
			return errors.New("want a whole number that is not negative, without quotes")
		}
	default:
		if node.Decode(target) != nil {
			return errors.New("want true or false")
		}
	}
	return nil
}

// crossCheck finds the mistakes that no single value shows.
func (r *reader) crossCheck(doc document) {
	fail := func(path string, err error) { r.fail(r.lines[path], path, err) }
	if scheme, _, isURL := strings.Cut(doc.Database, "://"); isURL && scheme != "postgres" && scheme != "postgresql" {
		fail("database", errors.New("want the path of a SQLite file, or a postgres:// URL"))
	}
	if strings.Contains(doc.GitHub.PrivateKeyFile, "PRIVATE KEY") {
		fail("github.privateKeyFile", errors.New("want a path, not the key itself; or set PREFLUX_PRIVATE_KEY"))
	}
	clusters := slices.Sorted(maps.Keys(doc.Clusters))
	for _, name := range clusters {
		fail("clusters."+name, doc.Clusters[name].checkCloud())
	}
	for _, host := range slices.Sorted(maps.Keys(doc.Registries)) {
		fail("registries."+string(host), doc.Registries[host].check())
	}
	seen := map[string]repositoryName{}
	for _, name := range slices.Sorted(maps.Keys(doc.Repositories)) {
		repo, path := doc.Repositories[name], "repositories."+string(name)
		if other, twice := seen[strings.ToLower(string(name))]; twice {
			fail(path, fmt.Errorf("GitHub takes this for %s, which is listed too; keep one", other))
		}
		seen[strings.ToLower(string(name))] = name
		if len(repo.Clusters) == 0 {
			fail(path, errors.New("no cluster to plan on; add clusters: [NAME]"))
		}
		for i, cluster := range repo.Clusters {
			item := fmt.Sprintf("%s.clusters[%d]", path, i)
			fail(item, oneOf("cluster", cluster, clusters))
			if slices.Index(repo.Clusters, cluster) < i {
				fail(item, fmt.Errorf("%q is listed twice; keep one", cluster))
			}
			if strings.Contains(string(name), "*") && len(doc.Clusters[cluster].Sources) > 0 {
				fail(item, fmt.Errorf("%q has sources, which every repository that matches would stand in for; name the repository in full", cluster))
			}
		}
		repo.checkRules(func(key string, err error) { fail(path+"."+key, err) })
	}
}
