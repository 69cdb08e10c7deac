package flux

import (
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The names of the controllers' Deployments, which are also their field managers.
const (
	KustomizeController = "kustomize-controller"
	HelmController      = "helm-controller"
	Operator            = "flux-operator"
	SourceController    = "source-controller"
)

// A Controller is the version and flags of one of Flux's controllers.
// Its zero value is Flux 2.9 without flags.
type Controller struct {
	// Account is the service account that it runs as, in Namespace.
	Namespace, Account string
	// Version is "" if the image has no version for a tag.
	Version          string
	DefaultAccount   string
	AgeSecret        string
	NoCrossNamespace bool
	NoRemoteBases    bool
	OwnNamespaceOnly bool
	OverrideManagers []string
	// EarlyManagers lose their fields to kustomize-controller before it sends its dry run.
	EarlyManagers []string
	CustomStage   map[schema.GroupKind]struct{}
	Gates         map[string]bool
	// ChartLimits are the sizes in bytes that source-controller accepts. Zero means the default.
	ChartLimits struct{ Index, Archive, File int64 }
}

// ReadController reads a controller's Deployment.
func ReadController(object *unstructured.Unstructured) Controller {
	var deployment appsv1.Deployment
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment) != nil {
		return Controller{}
	}
	containers := deployment.Spec.Template.Spec.Containers
	if len(containers) == 0 {
		return Controller{}
	}
	manager := containers[max(0, slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "manager" }))]
	c := withFlags(manager.Args)
	c.Namespace, c.Account = deployment.Namespace, deployment.Spec.Template.Spec.ServiceAccountName
	if version := ImageVersion(manager.Image); version != nil {
		c.Version = version.String()
	}
	for _, variable := range manager.Env { // Flux Operator prefers these to its flags.
		switch {
		case deployment.Name != Operator || variable.Value == "":
		case variable.Name == "DEFAULT_SERVICE_ACCOUNT":
			c.DefaultAccount = variable.Value
		case variable.Name == "OVERRIDE_MANAGERS":
			c.OverrideManagers = strings.Split(variable.Value, ",")
		}
	}
	return c
}

// ImageVersion returns the version in an image's tag, without its suffix, or nil.
func ImageVersion(image string) *semver.Version {
	image, _, _ = strings.Cut(image, "@")
	version, err := semver.StrictNewVersion(strings.TrimPrefix(image[strings.LastIndex(image, ":")+1:], "v"))
	if err != nil {
		return nil
	}
	return semver.New(version.Major(), version.Minor(), version.Patch(), "", "")
}

// withFlags returns a controller of no particular version that runs with these arguments.
func withFlags(arguments []string) Controller {
	c := Controller{Gates: map[string]bool{}}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.Usage = func() {}
	flags.StringVar(&c.DefaultAccount, "default-service-account", "", "")
	flags.StringVar(&c.AgeSecret, "sops-age-secret", "", "")
	flags.BoolVar(&c.NoCrossNamespace, "no-cross-namespace-refs", false, "")
	flags.BoolVar(&c.NoRemoteBases, "no-remote-bases", false, "")
	flags.StringArrayVar(&c.OverrideManagers, "override-manager", nil, "")
	flags.StringArrayVar(&c.EarlyManagers, "override-manager-before-dry-run", nil, "")
	flags.Int64Var(&c.ChartLimits.Index, "helm-index-max-size", 0, "")
	flags.Int64Var(&c.ChartLimits.Archive, "helm-chart-max-size", 0, "")
	flags.Int64Var(&c.ChartLimits.File, "helm-chart-file-max-size", 0, "")
	allNamespaces := flags.Bool("watch-all-namespaces", true, "")
	gates := flags.StringSlice("feature-gates", nil, "")
	customStage := flags.String("custom-apply-stage-kinds", "", "")
	// With a flag that cannot be read, the controller would not start; the others still count.
	_ = flags.Parse(arguments)
	c.OwnNamespaceOnly = !*allNamespaces
	c.CustomStage, _ = ssautils.ParseGroupKindSet(*customStage)
	for _, gate := range *gates {
		name, value, _ := strings.Cut(gate, "=")
		c.Gates[strings.TrimSpace(name)], _ = strconv.ParseBool(strings.TrimSpace(value))
	}
	return c
}

func (c Controller) gate(name string, byDefault bool) bool {
	if on, set := c.Gates[name]; set {
		return on
	}
	return byDefault
}

// lacksGate reports whether a gate is known to be off. Without the controller's Deployment, that is not known.
func (c Controller) lacksGate(name string) bool { return c.Gates != nil && !c.Gates[name] }

// Watches reports whether the controller sees the objects of a namespace.
func (c Controller) Watches(namespace string) bool {
	return !c.OwnNamespaceOnly || namespace == c.Namespace
}

// MigratesVersions reports whether kustomize-controller moves an object's managedFields to the API version that it applies.
func (c Controller) MigratesVersions() bool { return c.gate("MigrateAPIVersion", false) }

// TracksDigests reports whether a chart from an OCIRepository has its digest in its version.
func (c Controller) TracksDigests() bool { return !c.gate("DisableChartDigestTracking", false) }

// LooksUpNames reports whether helm-controller answers a template's getHostByName.
func (c Controller) LooksUpNames() bool { return c.gate("AllowDNSLookups", false) }

// RetriesFailures reports whether helm-controller retries a failed release by default.
func (c Controller) RetriesFailures() bool { return c.gate("DefaultToRetryOnFailure", false) }
