package flux

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/memo"
)

// An Obstacle is what a failing owner's message is about. The message itself may quote a secret, and is not kept.
type Obstacle memo.Digest

// The obstacles that have no name of their own.
var (
	// LackOfRights is a right that the owner's account lacks.
	LackOfRights = obstacle("rights", "")
	// Admission is a webhook or an admission policy.
	Admission = obstacle("admission", "")
	// LimitRanges are those of any namespace.
	LimitRanges = obstacle("limits", "")
	// TakenPort is a port or an address that another Service holds.
	TakenPort = obstacle("port", "")
	// FixedSize is a storage class that does not let a claim grow.
	FixedSize = obstacle("size", "")
)

// KindObstacle is a kind that is not served, or whose schema refuses an object.
func KindObstacle(kind schema.GroupKind) Obstacle { return obstacle("kind", kind.Kind) }

// NamespaceObstacle is a namespace that does not exist.
func NamespaceObstacle(name string) Obstacle { return obstacle("namespace", name) }

// QuotaObstacle is a ResourceQuota.
func QuotaObstacle(name string) Obstacle { return obstacle("quota", name) }

func obstacle(class, name string) Obstacle { return Obstacle(memo.DigestOf(class, name)) }

// obstacleWords holds the words in which the API server, Flux and Helm tell of each class of obstacle. A group captures its name.
var obstacleWords = map[string]*regexp.Regexp{
	"rights":    regexp.MustCompile(`is forbidden: [Uu]ser`),
	"admission": regexp.MustCompile(`webhook|ValidatingAdmissionPolicy`),
	"limits":    regexp.MustCompile(` usage per `),
	"port":      regexp.MustCompile(`is already allocated`),
	"size":      regexp.MustCompile(`must support resize`),
	"kind":      regexp.MustCompile(`(?:^|[\s\[])([A-Z][[:alnum:]]*)[/.][a-z0-9]|(?:[Kk]ind[= ]\\?"?)([A-Z][[:alnum:]]*)`),
	"namespace": regexp.MustCompile(`namespaces "([a-z0-9-]+)" not found`),
	"quota":     regexp.MustCompile(`quota: ([a-z0-9.-]+)`),
}

func obstaclesIn(message string) (obstacles []Obstacle) {
	for _, class := range slices.Sorted(maps.Keys(obstacleWords)) {
		for _, match := range obstacleWords[class].FindAllStringSubmatch(message, -1) {
			if found := obstacle(class, cmp.Or(match[1:]...)); !slices.Contains(obstacles, found) {
				obstacles = append(obstacles, found)
			}
		}
	}
	return obstacles
}
