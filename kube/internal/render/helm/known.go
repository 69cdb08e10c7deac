package helm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/locate"
)

// A knownValue is a place in the values that a chart declares, or that its templates spell out.
// It also knows of the templates that are switched off, of which no render can tell.
type knownValue struct {
	children map[string]*knownValue
	// freeForm is set if any key may stand anywhere under it.
	freeForm bool
	// passedOn is set if a template takes it as a whole, and so may read its keys under another name.
	passedOn bool
}

func (k *knownValue) at(keys ...string) *knownValue {
	for _, key := range keys {
		if k.children[key] == nil {
			if k.children == nil {
				k.children = map[string]*knownValue{}
			}
			k.children[key] = &knownValue{}
		}
		k = k.children[key]
	}
	return k
}

// knownValues is what a chart and its dependencies know.
type knownValues struct {
	root knownValue
	// texts are the templates, and the values that tpl may run.
	texts [][]byte
}

// unknownValues returns the outermost keys of a release's values that a chart neither declares nor
// spells out. The chart must still have the dependencies that the values switch off.
func unknownValues(c *chart.Chart, values map[string]any) []job.UnknownValue {
	var known knownValues
	known.declare(&known.root, c)
	if len(known.unknown(nil, &known.root, values, false)) == 0 {
		return nil // Most releases set only what values.yaml has.
	}
	known.read(&known.root, c)
	known.readValues(&known.root, values)
	unknown := known.unknown(nil, &known.root, values, false)
	for i := range unknown {
		unknown[i].Meant = known.meant(unknown[i].Path)
	}
	return unknown
}

// eachDependency visits a chart's dependencies under each key that holds their values.
func eachDependency(c *chart.Chart, visit func(key string, dependency *chart.Chart)) {
	for _, dependency := range c.Dependencies() {
		listed := false
		for _, entry := range c.Metadata.Dependencies {
			if entry != nil && entry.Name == dependency.Name() {
				listed = true
				visit(cmp.Or(entry.Alias, entry.Name), dependency)
			}
		}
		if !listed {
			visit(dependency.Name(), dependency)
		}
	}
}

// declare learns a chart's default values, its schema, and what switches its dependencies.
func (known *knownValues) declare(root *knownValue, c *chart.Chart) {
	root.at("global").freeForm = true
	declareDefaults(root, c.Values)
	var schema valuesSchema
	if json.Unmarshal(c.Schema, &schema) == nil {
		schema.Ref = "" // A schema that lies elsewhere as a whole must not pass every value.
		schema.declare(root)
	}
	for _, entry := range c.Metadata.Dependencies {
		if entry == nil {
			continue
		}
		for condition := range strings.SplitSeq(entry.Condition, ",") {
			root.at(strings.Split(strings.TrimSpace(condition), ".")...)
		}
		for _, tag := range entry.Tags {
			known.root.at("tags", tag)
		}
	}
	eachDependency(c, func(key string, dependency *chart.Chart) { known.declare(root.at(key), dependency) })
}

func declareDefaults(at *knownValue, defaults map[string]any) {
	for key, value := range defaults {
		children, _ := value.(map[string]any)
		declareDefaults(at.at(key), children)
	}
}

// A valuesSchema is the part of a JSON schema that says which keys there are.
type valuesSchema struct {
	Properties                              map[string]json.RawMessage
	AdditionalProperties, PatternProperties any
	AllOf, AnyOf, OneOf                     []json.RawMessage
	Ref                                     string `json:"$ref"`
}

func (s valuesSchema) declare(at *knownValue) {
	_, typesOthers := s.AdditionalProperties.(map[string]any)
	at.freeForm = at.freeForm || typesOthers || s.PatternProperties != nil || s.Ref != ""
	declare := func(at *knownValue, text json.RawMessage) {
		var inner valuesSchema
		_ = json.Unmarshal(text, &inner) // A schema may be a boolean.
		inner.declare(at)
	}
	for key, text := range s.Properties {
		declare(at.at(key), text)
	}
	for _, text := range slices.Concat(s.AllOf, s.AnyOf, s.OneOf) {
		declare(at, text)
	}
}

// read learns what a chart's templates spell out. The notes do not count, since that is where a chart tells of a value that it reads no more.
func (known *knownValues) read(root *knownValue, c *chart.Chart) {
	for _, file := range c.Templates {
		if path.Base(file.Name) != notesFile {
			known.readText(root, file.Data)
		}
	}
	for _, file := range c.Files {
		if path.Ext(file.Name) != ".md" && !strings.HasPrefix(file.Name, "ci/") { // A template may run any of them with tpl.
			known.readText(root, file.Data)
		}
	}
	known.readValues(root, c.Values)
	eachDependency(c, func(key string, dependency *chart.Chart) {
		if known.read(root.at(key), dependency); dependency.Metadata.Type == "library" {
			declareDefaults(root, dependency.Values)
			known.read(root, dependency)
		}
	})
}

const notesFile = "NOTES.txt"

func (known *knownValues) readValues(root *knownValue, values map[string]any) {
	diff.Walk(values, func(_ diff.Path, leaf any) {
		if text, _ := leaf.(string); strings.Contains(text, "{{") {
			known.readText(root, []byte(text))
		}
	})
}

var (
	// chain matches the keys after .Values, as in (.Values.image).tag too.
	chain = regexp.MustCompile(`^(?:\)*\.\w+)*`)
	// everyKey matches a line that writes out or goes through all keys of a map.
	everyKey = regexp.MustCompile(`\b(?:toYaml|toJson|toPrettyJson|toToml|toRawJson|range|merge|mergeOverwrite|mustMergeOverwrite|omit|keys)\b|tplvalues|\.render\b`)
	// everyKeyOfDot matches the start of a with block that does so.
	everyKeyOfDot = regexp.MustCompile(`^(?:.*\n){0,3}?.*(?:\b(?:toYaml|toJson|omit|range[^}]*) \.[ )}]|\. *\| *to(?:Yaml|Json))`)
)

func (known *knownValues) readText(root *knownValue, text []byte) {
	known.texts = append(known.texts, text)
	const marker = ".Values"
	for at := 0; ; {
		found := bytes.Index(text[at:], []byte(marker))
		if found < 0 {
			return
		}
		start := bytes.LastIndexByte(text[:at+found], '\n') + 1
		at += found + len(marker)
		keys := strings.FieldsFunc(string(chain.Find(text[at:])), func(r rune) bool { return r == '.' || r == ')' })
		value := root.at(keys...)
		value.passedOn = true
		line, _, _ := bytes.Cut(text[start:], []byte("\n"))
		if len(keys) > 0 && !value.freeForm && len(line) < 1000 {
			value.freeForm = everyKey.Match(line) || bytes.Contains(line, []byte("with ")) && everyKeyOfDot.Match(text[at:min(at+400, len(text))])
		}
	}
}

// unknown returns the unknown keys under a place. passedOn says that a template takes some map above it as a whole.
func (known *knownValues) unknown(keys []string, at *knownValue, values map[string]any, passedOn bool) (found []job.UnknownValue) {
	if at.freeForm || len(at.children) == 0 {
		return nil
	}
	passedOn = passedOn || at.passedOn && len(keys) > 0
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value, inner := values[key], append(slices.Clip(keys), key)
		children, isMap := value.(map[string]any)
		switch child := at.children[key]; {
		case child != nil:
			found = append(found, known.unknown(inner, child, children, passedOn)...)
		case value == nil, isMap && len(children) == 0, holdsAnchors(key):
		case passedOn && known.spells("."+key), (passedOn || at.passedOn) && known.spells(`"`+key+`"`):
		default:
			found = append(found, job.UnknownValue{Path: inner, Digest: memo.DigestOf(value)})
		}
	}
	return found
}

// holdsAnchors reports whether a key is named as those are that only define YAML anchors.
func holdsAnchors(key string) bool {
	return strings.HasPrefix(key, "x-") || strings.HasPrefix(key, ".") || strings.HasPrefix(key, "_")
}

// spells reports whether some template has a word.
func (known *knownValues) spells(word string) bool {
	whole, err := regexp.Compile(regexp.QuoteMeta(word) + `(?:\W|$)`)
	return err != nil || slices.ContainsFunc(known.texts, whole.Match)
}

// meant returns the known key that an unknown one may stand for: a misspelt one beside it, or its only namesake nearby.
func (known *knownValues) meant(keys []string) []string {
	parent, key := slices.Clip(keys[:len(keys)-1]), keys[len(keys)-1]
	siblings := slices.Sorted(maps.Keys(known.root.at(parent...).children))
	if nearest := locate.Nearest(key, siblings); nearest != "" {
		return append(parent, nearest)
	}
	// A key that is indented wrongly, or that a new chart has moved, belongs a level down or further up.
	var namesakes [][]string
	for _, sibling := range siblings {
		if known.root.at(parent...).at(sibling).children[key] != nil {
			namesakes = append(namesakes, append(parent, sibling, key))
		}
	}
	if above := parent[:max(len(parent)-1, 0)]; len(parent) > 0 && known.root.at(above...).children[key] != nil {
		namesakes = append(namesakes, append(slices.Clip(above), key))
	}
	if len(namesakes) == 1 {
		return namesakes[0]
	}
	// As replicas for replicaCount.
	const shortest = 5
	stem := strings.ToLower(strings.TrimSuffix(key, "s"))
	siblings = slices.DeleteFunc(siblings, func(sibling string) bool { return !strings.HasPrefix(strings.ToLower(sibling), stem) })
	if len(stem) >= shortest && len(siblings) == 1 {
		return append(parent, siblings[0])
	}
	return nil
}
