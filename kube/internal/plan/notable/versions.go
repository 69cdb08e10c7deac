package notable

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// A Move is a change of version. Before is empty for what arrives, and After for what goes.
type Move struct{ Name, Before, After string }

// A pin is a name at a version.
type pin struct{ name, version string }

// Images returns the images that move: those of the object's containers, and
// those that an operator's kind or a HelmRelease's values name in the usual ways.
func (c Change) Images() []Move { return c.moves(images) }

// Chart returns the chart that a HelmRelease asks for, if that moves.
func (c Change) Chart() []Move {
	if c.Kind != flux.HelmReleaseKind {
		return nil
	}
	return c.moves(func(object map[string]any) []pin {
		if text(object, "spec", "chart", "kind") == "OCIRepository" {
			return []pin{artifactIn(object, "spec", "chart", "spec")}
		}
		return []pin{{text(object, "spec", "chart", "spec", "chart"), cmp.Or(text(object, "spec", "chart", "spec", "version"), "*")}}
	})
}

// revision matches what Flux adds to a chart's version to tell commits or digests apart.
var revision = regexp.MustCompile(`\+[0-9a-f]{12}(\.\d+)?$`)

// Charts returns the move of a release from one chart to another. A name is empty where there is no chart.
func Charts(name, version, newName, newVersion string) []Move {
	return movesBetween([]pin{{name, revision.ReplaceAllString(version, "")}}, []pin{{newName, revision.ReplaceAllString(newVersion, "")}})
}

// Source returns the ref that a source follows, if that moves.
func (c Change) Source() []Move {
	if c.Kind.Group != "source.toolkit.fluxcd.io" {
		return nil
	}
	return c.moves(func(object map[string]any) []pin {
		ref := func(name string) string { return text(object, "spec", "ref", name) }
		address := schemeAndUser.ReplaceAllString(text(object, "spec", "url"), "")
		switch c.Kind.Kind {
		case "GitRepository":
			return []pin{{address, withDigest(cmp.Or(ref("name"), ref("semver"), ref("tag"), ref("branch")), ref("commit"), "master")}}
		case "OCIRepository":
			return []pin{artifactIn(object, "spec")}
		case "HelmChart":
			return []pin{{text(object, "spec", "chart"), cmp.Or(text(object, "spec", "version"), "*")}}
		default:
			return nil
		}
	})
}

// artifactIn returns what the spec of an OCIRepository, at a path of an object, asks for.
func artifactIn(object map[string]any, spec ...string) pin {
	at := func(path ...string) string { return text(object, slices.Concat(spec, path)...) }
	return pin{schemeAndUser.ReplaceAllString(at("url"), ""), withDigest(cmp.Or(at("ref", "semver"), at("ref", "tag")), at("ref", "digest"), "latest")}
}

var schemeAndUser = regexp.MustCompile(`^(\w+://)?([^/]*@)?`)

func withDigest(tag, digest, neither string) string {
	return cmp.Or(strings.Trim(tag+"@"+digest, "@"), neither)
}

func (c Change) moves(pins func(map[string]any) []pin) []Move {
	return movesBetween(pins(c.Before), pins(c.After))
}

// movesBetween pairs the versions of each name that go with those that arrive.
func movesBetween(before, after []pin) []Move {
	nameless := func(p pin) bool { return p.name == "" || p.name == mask.Hidden }
	before, after = slices.DeleteFunc(before, nameless), slices.DeleteFunc(after, nameless)
	gone := without(before, after)
	var moves []Move
	for _, p := range without(after, before) {
		move, sameName := Move{Name: p.name, After: p.version}, func(old pin) bool { return old.name == p.name }
		if i := slices.IndexFunc(gone, sameName); i >= 0 {
			move.Before = gone[i].version
			gone = slices.Delete(gone, i, i+1)
		} else if i := slices.IndexFunc(before, sameName); i >= 0 { // One of two containers moves on.
			move.Before = before[i].version
		}
		moves = append(moves, move)
	}
	for _, p := range gone {
		move := Move{Name: p.name, Before: p.version}
		if i := slices.IndexFunc(after, func(stays pin) bool { return stays.name == p.name }); i >= 0 { // The other follows.
			move.After = after[i].version
		}
		moves = append(moves, move)
	}
	return moves
}

func images(object map[string]any) []pin {
	var pins []pin
	for _, spec := range podSpecs(object) {
		eachMap([]any{spec["initContainers"], spec["containers"]}, func(container map[string]any) bool {
			pins = append(pins, parseImage(text(container, "image")))
			return false
		})
	}
	eachMap(object["spec"], func(fields map[string]any) bool {
		// Without a tag, it may be no image at all.
		if image := parseImage(cmp.Or(text(fields, "image"), text(fields, "imageName"))); image.version != "latest" {
			pins = append(pins, image)
		}
		if repository, tag := text(fields, "repository"), fields["tag"]; repository != "" && tag != nil {
			name := strings.TrimPrefix(text(fields, "registry")+"/"+repository, "/")
			pins = append(pins, pin{name, withDigest(fmt.Sprint(tag), text(fields, "digest"), "latest")})
		}
		_, isPod := fields["containers"].([]any)
		return !isPod
	})
	return pins
}

// imageParts matches a repository, a tag and a digest. A masked part reads *** or ${VARIABLE}, so no stricter parser will do.
var imageParts = regexp.MustCompile(`^((?:\$\{[^}]*\}|[^@$])*?)(?::((?:\$\{[^}]*\}|[^/:@$])+))?(?:@(.+))?$`)

func parseImage(reference string) pin {
	parts := imageParts.FindStringSubmatch(reference)
	if parts == nil {
		return pin{}
	}
	return pin{parts[1], withDigest(parts[2], parts[3], "latest")}
}

// majorNumber matches the first number of a version or a range. A longer one is a year or a build number.
var majorNumber = regexp.MustCompile(`^(?:refs/tags/|[\^~>= ]*)v?0*(\d{1,3})(?:$|[.@+_-])`)

// Major reports whether the major version changes.
func (m Move) Major() bool {
	before, after := majorNumber.FindStringSubmatch(m.Before), majorNumber.FindStringSubmatch(m.After)
	return before != nil && after != nil && before[1] != after[1]
}
