package notable

import (
	"fmt"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
)

// A privilege is a setting of a Pod, and the container or the volume that has it.
type privilege struct{ holder, setting string }

// risky has the settings that give a Pod privilege or access to its node, by the ends of their paths.
var risky = []struct {
	path  string
	holds func(value any) bool
}{
	{"hostNetwork", is(true)},
	{"hostPID", is(true)},
	{"hostIPC", is(true)},
	{"hostPath.path", isNot("")},
	{"hostPort", isNot(int64(0))},
	{"privileged", is(true)},
	{"allowPrivilegeEscalation", is(true)},
	{"capabilities.add", isNot("NET_BIND_SERVICE")},
	{"runAsUser", is(int64(0))},
	{"procMount", is("Unmasked")},
	{"seccompProfile.type", is("Unconfined")},
	{"appArmorProfile.type", is("Unconfined")},
	{"hostProcess", is(true)},
}

func is(want any) func(any) bool { return func(value any) bool { return value == want } }
func isNot(other any) func(any) bool {
	return func(value any) bool { return value != nil && value != other }
}

// Privileges returns the privilege and the host access that the object's Pods gain, as in "privileged: true".
func (c Change) Privileges() []string {
	var settings []string
	for _, p := range without(c.privileges(c.After), c.privileges(c.Before)) {
		settings = append(settings, p.setting)
	}
	return without(settings, nil)
}

func (c Change) privileges(object map[string]any) []privilege {
	specs := podSpecs(object)
	if c.Kind == flux.HelmReleaseKind {
		values, _ := value(object, "spec", "values").(map[string]any)
		specs = []map[string]any{values}
	}
	var found []privilege
	for _, spec := range specs {
		diff.Walk(spec, func(path diff.Path, leaf any) {
			var keys, holder string
			for _, step := range path {
				if holder += "." + step.Key + step.Name; !step.InList {
					keys += "." + step.Key
				}
			}
			for _, r := range risky {
				if strings.HasSuffix(keys, "."+r.path) && r.holds(leaf) {
					found = append(found, privilege{holder, fmt.Sprintf("%s: %v", r.path, leaf)})
				}
			}
		})
	}
	return found
}

// PodSecurityLowered returns the level of Pod Security to which a Namespace is lowered, if it is.
func (c Change) PodSecurityLowered() string {
	if c.Kind != flux.NamespaceKind || c.Before == nil || c.After == nil {
		return ""
	}
	levels := []string{"privileged", "baseline", "restricted"}
	level := func(namespace map[string]any) int {
		if name := text(namespace, "metadata", "labels", "pod-security.kubernetes.io/enforce"); name != "" {
			return slices.Index(levels, name)
		}
		return 0
	}
	if after := level(c.After); after >= 0 && after < level(c.Before) {
		return levels[after]
	}
	return ""
}
