package generator

import "slices"

// A setting is one choice about an item. The templates say what its values mean, and "" is the default.
type setting struct {
	key    string
	values []string
	// risky values tend to make Flux fail or a workload stick, so they are drawn seldom and soon undone.
	risky []string
	// inChart settings change a chart's files, which usually comes with a new version.
	inChart bool
	// tightens is true for constraints on Pods. Whether a Pod that is made in the same merge meets
	// one is a race, so a merge that changes one changes nothing else, unless it only lifts it.
	tightens bool
}

func choice(key string, values ...string) setting {
	return setting{key: key, values: append(values, "")}
}

func (s setting) orRisk(values ...string) setting { s.risky = values; return s }
func (s setting) ofChart() setting                { s.inChart = true; return s }
func (s setting) constraint() setting             { s.tightens = true; return s }

// Kinds of item that others refer to.
const (
	kindNamespace = "Namespace"
	kindApp       = "Kustomization"
	kindCRD       = "CustomResourceDefinition"
	kindVariables = "Variables"
	kindRelease   = "HelmRelease"
)

// Settings whose values are other items.
const (
	keyApp       = "app"
	keyNamespace = "namespace"
	keyParent    = "parent"
	keyDependsOn = "dependsOn"
)

var (
	marker = choice("marker", "prune: disabled", "ssa: IfNotPresent", "ssa: Merge", "ssa: Ignore", "force: enabled", "reconcile: disabled")
	label  = choice("label", "a", "b", `"1"`, `""`)

	podSettings = []setting{
		label,
		choice("image", "1.1", "1.2", "2.0").orRisk("latest"),
		choice("image", "1.3", "1.4"),
		choice("memory", "64Mi", "128Mi", "0.125Gi").orRisk("512Mi"),
		choice("security", "restricted").orRisk("privileged", "hostNetwork"),
		choice("account", "default").orRisk("app"),
		choice("env", "[]", "null", "[{name: MODE, value: a}]", `[{name: MODE, value: "1"}]`, `[{name: MODE, value: "${region}"}]`, `[{name: TOKEN, value: "${token}"}]`),
		choice("annotations", "{}", "null", "{revision: a}", "{revision: b}"),
		choice("generated", "yes"),
	}
	replicas  = choice("replicas", "0", "1", "2", "3").orRisk("7")
	nodePort  = choice("nodePort", "0", "1")
	retention = choice("retention", "whenScaled", "whenDeleted")
	selector  = choice("selector").orRisk("other")
	odd       = []string{"null", "[]", "{}", `""`, "0", `"0"`, `"010"`, "1.5", "false", "[a, b]", "[null]", "{a: null}", "{a: {b: 1}}", "{a: []}"}
)

// catalog holds the settings of each kind of item.
var catalog = map[string][]setting{
	kindVariables: {choice("region", "us", "ap")},
	kindNamespace: {
		label,
		choice("level", "baseline", "baseline", "restricted", "privileged").constraint(),
		choice("pods", "3", "5", "8").constraint(),
		choice("memory", "256Mi", "512Mi", "1Gi").constraint(),
		choice("limits", "256Mi", "100Mi").constraint(),
		choice("policy", "Deny", "Warn").constraint(),
		choice("noAccount", "yes").constraint(),
		choice("rights").orRisk("view", "edit"),
	},
	kindCRD: {choice("default", "blue", "green"), choice("maximum", "100").orRisk("1"), choice("secondVersion", "yes")},
	kindApp: {
		choice("name", "renamed"),
		choice("keep", "yes"),
		choice("deletionPolicy", "Orphan", "Delete"),
		choice("force", "true"),
		choice("suspend").orRisk("true"),
		choice("substitute", "yes", "yes", "inline"),
		choice("listed", "a", "b", "c").orRisk("missing"),
		choice("component", "yes"),
		choice("patch", "a", "b"),
		choice("images", "3.0", "3.1"),
		choice("commonLabel", "a", "b"),
		choice("tenant", "yes"),
		choice("source", "second"),
		choice("readyExpr", "true"),
		choice("waitsFor").orRisk("nothing"),
	},
	"ConfigMap": {
		marker, label,
		choice("value", "b", "c", `"010"`, `""`, `"true"`, "null", `"${region}"`, `"x-${token}"`, `"${unset:=d}"`).orRisk(`"${port}"`, `"${unset}"`, "5"),
		choice("extra", "x", "z"),
		choice("empty", "{}", "null"),
		choice("immutable").orRisk("true"),
	},
	"Secret": {marker, label, choice("value", secrets[1], secrets[2]), choice("extra", "yes"), choice("type").orRisk("example.com/token")},
	"Service": {
		marker, label, choice("port", "81", "8080").orRisk("70000"), choice("second", "yes"),
		choice("targetPort", "http", "8000"), choice("headless").orRisk("yes"), nodePort, nodePort,
	},
	"PersistentVolumeClaim": {marker, label, choice("size", "1024Mi").orRisk("2Gi")},
	"Widget": {
		marker, label, choice("size", "2", "3").orRisk(`"3"`), choice("colour", "red", "blue", "null"),
		choice("free", odd...), choice("free", odd...), choice("unknown").orRisk("1"),
	},
	"Deployment": slices.Concat(podSettings, []setting{
		marker, replicas, replicas, selector, choice("strategy", "noSurge", "bigSurge").orRisk("Recreate"), choice("paused").orRisk("true"),
	}),
	"StatefulSet": slices.Concat(podSettings, []setting{
		replicas, replicas, choice("strategy", "partition").orRisk("OnDelete"), choice("claim").orRisk("yes"), retention,
	}),
	"DaemonSet": slices.Concat(podSettings, []setting{selector}),
	"CronJob":   slices.Concat(podSettings, []setting{choice("schedule", "@daily").orRisk("often")}),
	kindRelease: {
		choice("mode", "b", "c", `"010"`, "1000000", `"${region}"`),
		choice("free", odd...),
		choice("tag", "1.1", "2.0").orRisk("latest"),
		choice("replicas", "0", "2").orRisk("7"),
		choice("hostNetwork").orRisk("true"),
		choice("port", "81", "0").orRisk("70000"),
		choice("claim", "yes", "yes", "keep"),
		choice("valuesFrom", "d", "e"),
		choice("driftDetection", "enabled", "warn"),
		choice("releaseName", "other"),
		choice("chartName", "fork").ofChart(),
		choice("postRenderer", "a", "b"),
		choice("clientSide", "yes"),
		choice("upgrade", "preserveValues: true", "remediation: {retries: 1}", "crds: Skip", "crds: CreateReplace"),
		choice("suspend").orRisk("true"),
		choice("template", "b", "c").orRisk("broken").ofChart(),
		choice("default", "y", "z").ofChart(),
		choice("hook", "pre-upgrade", "post-install,post-upgrade").ofChart(),
		choice("crd", "crds", "templates").ofChart(),
		choice("crdField", "yes").ofChart(),
	},
}

// objectKinds is what a Kustomization may hold. A kind is listed as often as it should be drawn.
var objectKinds = []string{
	"ConfigMap", "ConfigMap", "Secret", "Service", "Service", "PersistentVolumeClaim", "Widget",
	"Deployment", "Deployment", "Deployment", "StatefulSet", "DaemonSet", "CronJob", kindRelease, kindRelease,
}

// secrets are the secret variable, and the values of Secrets. No plan may show one.
var secrets = []string{"qv7wk2-zmr9xh4t-bn5j", "hx3pd8-wtc6yf2k-rm9q", "jn4zb7-kqs5vg8d-xw2f", "tf9mc3-ydh7rb5n-gk6z"}

// handEdits holds, by kind, the templates of what a person or another controller may do to an object.
var handEdits = map[string][]string{
	"ConfigMap":  {"addKey", "changeKey", "addLabel", "foreignLabel", "foreignKey", "delete"},
	"Deployment": {"scale", "restart", "addLabel", "foreignLabel", "delete"},
	"Service":    {"addLabel", "foreignLabel", "delete"},
	"Widget":     {"addLabel", "foreignLabel", "ownClaim"},
	"Secret":     {"addLabel", "delete"},
	kindRelease:  {"addKey", "changeKey", "foreignKey", "delete"},
}
