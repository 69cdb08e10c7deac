// Package job defines what a worker is asked to render, and what it answers.
// All of it is plain data, so that it can cross a pipe.
package job

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// Limits bound one render. A zero field takes its default.
type Limits struct {
	// Objects is how many objects a render may give.
	Objects int
	// Time is how long a worker may compute. Waiting for the host does not count.
	Time time.Duration
	// Memory is how many bytes a worker may hold.
	Memory int64
	// Nesting is how deep kustomizations may include each other.
	Nesting int
}

// OrDefault returns l with its zero fields filled in.
func (l Limits) OrDefault() Limits {
	return Limits{
		Objects: cmp.Or(l.Objects, 20_000),
		Time:    cmp.Or(l.Time, 2*time.Minute),
		Memory:  cmp.Or(l.Memory, 2<<30),
		Nesting: cmp.Or(l.Nesting, 32),
	}
}

// Message returns how many bytes a worker may send at once. Its parent parses them, and has no limit of its own.
func (l Limits) Message() int64 { return l.Memory / 16 }

// TooMany returns an error if count objects are more than l allows.
func (l Limits) TooMany(count int) error {
	if count <= l.Objects {
		return nil
	}
	return fault.Failf("the build exceeds the limit of %d objects", l.Objects).
		Fix("Split it, or raise the limit in preflux's configuration.")
}

// Kustomize asks for the objects of a Kustomization.
type Kustomize struct {
	Spec kustomizev1.KustomizationSpec
	// Vars are the composed variables. Only nil turns substitution off.
	Vars map[string]string
	// Strict makes a variable without a value or a default an error.
	Strict bool
	// NoNegativeLengths makes ${NAME:0:-1} an error, as before kustomize-controller 1.9.5.
	NoNegativeLengths bool
	// ReplaceImages makes an entry of Spec.Images replace the file's entry of
	// that name, as before kustomize-controller 1.9.4, rather than merge with it.
	ReplaceImages bool
	// StandIns says that stand-ins take the place of secrets, so that what only
	// they could cause is no failure.
	StandIns bool
	// Lint asks for notes, and for each object's File and Inputs.
	Lint bool
	// Withheld lists operations whose variables have the value Filler, in each object that holds one.
	Withheld []Operation
	Filler   string

	// Survey renders nothing. It asks for the readers and the decrypted files or, with Built, for the operations.
	Survey bool
	// BuildOnly stops after kustomize: no object is decrypted, and Vars are not used.
	BuildOnly bool
	// Built, if set, is the output of the same job with BuildOnly, from which the render goes on.
	Built *Output
}

// An Operation is an operator that cuts, replaces or re-cases, with a variable that goes into it.
type Operation struct {
	// Expression stands for the operator and all its arguments, and Start is how its text begins.
	Expression, Start string
	Variable          string
	File              string
	Line              int
}

// Is reports whether two operations do the same, wherever they stand.
func (o Operation) Is(other Operation) bool {
	return o.Expression == other.Expression && o.Variable == other.Variable
}

// Decrypted is a file that is decrypted before kustomize runs.
type Decrypted struct {
	File string
	// OnlyInSecrets is set if nothing but the generator of a Secret names it.
	OnlyInSecrets bool
}

// Helm asks for the objects of a HelmRelease.
type Helm struct {
	// Chart is the chart's root folder.
	Chart *tree.Tree `json:"-"`
	// Version, if set, overrides that of Chart.yaml.
	Version string
	// Values are the composed values.
	Values Values
	// Preserved is set for an upgrade under preserveValues.
	Preserved *Preserved
	Spec      helmv2.HelmReleaseSpec
	// ObjectName and ObjectNamespace name the HelmRelease.
	ObjectName, ObjectNamespace string
	// Name and Namespace name the release.
	Name, Namespace string
	Revision        int
	Upgrade         bool
	// KubeVersion is the server's, as in "v1.34.3-eks-1". KubeMinor is its own text for the
	// minor version, as in "34+"; if that is empty, it is taken from KubeVersion.
	KubeVersion, KubeMinor string
	// APIVersions holds "group/version" and "group/version/Kind" for all that the cluster serves.
	APIVersions []string
	// Helm is the version that the controller renders with.
	Helm flux.Helm
	// Helm3Defaults is the controller's UseHelm3Defaults gate.
	Helm3Defaults bool
	// DNSLookups is the controller's AllowDNSLookups gate.
	DNSLookups bool
	// PostRenderHooks says that the controller post-renders hooks by default.
	PostRenderHooks bool
	// StandIns says that stand-ins take the place of secrets, so that the values
	// schema, "required" and "fail" refuse nothing.
	StandIns bool
	// Probe, if set, asks for no objects, but for those of these values that the templates do not read.
	Probe []UnknownValue
}

// ResourceSet asks for the objects of a ResourceSet.
type ResourceSet struct {
	// Steps has one entry, unless Stepped says that the set has spec.steps.
	Steps   []flux.Templates
	Stepped bool
	// Providers starts with the set itself.
	Providers             []Provider
	Strategy              string
	IncludeEmptyProviders bool
	// NeedsInputs says that there are no objects without inputs. Otherwise each template is then rendered once.
	NeedsInputs bool
}

// A Provider is an object that gives a ResourceSet inputs.
type Provider struct {
	Kind, Namespace, Name string
	Inputs                []json.RawMessage
}

// Preserved is what an upgrade keeps of the revision that it starts from.
type Preserved struct {
	// Values lie under the new values, and Defaults take the place of the new chart's.
	Values, Defaults Values
}

// RunsTest reports whether a release's spec has the test hook of that name run.
func RunsTest(spec helmv2.HelmReleaseSpec, name string) bool {
	if spec.Test == nil || !spec.Test.Enable {
		return false
	}
	filters := spec.Test.GetFilters()
	picksSome := slices.ContainsFunc(filters, func(f helmv2.Filter) bool { return !f.Exclude })
	return !slices.Contains(filters, helmv2.Filter{Name: name, Exclude: true}) && (!picksSome || slices.Contains(filters, helmv2.Filter{Name: name}))
}

// CRDPolicy returns what an install or an upgrade does with a chart's crds folders.
// The API's comment calls Skip the default for an upgrade, and the controller's code says Create.
func CRDPolicy(release *helmv2.HelmRelease, upgrade bool) helmv2.CRDsPolicy {
	if upgrade {
		return cmp.Or(release.GetUpgrade().CRDs, helmv2.Create)
	}
	return cmp.Or(release.GetInstall().CRDs, helmv2.Create)
}

// MaxStored is how many bytes fit into the Secret in which Helm stores a release.
const MaxStored = 1 << 20

// Output is the result of a render.
type Output struct {
	// Objects are in an order that does not depend on their values.
	Objects []Object
	// Hooks are the hooks that this install or upgrade runs, in that order.
	Hooks []Object
	// CRDs are those of a chart's crds folders, whatever the release's policy.
	CRDs  []Object
	Notes []Note
	// UnknownValues are those of a release that its chart neither declares nor spells out in a template.
	UnknownValues []UnknownValue
	// Reads are the sorted paths in the artifact whose content, absence or
	// listing mattered. A listed folder ends in a slash; the root is "./".
	Reads []string
	// StoredSize is close to the bytes that Helm stores for a release. Far below [MaxStored], it may be too high.
	StoredSize int
	// Remote says that something was fetched.
	Remote bool
	// OwnSchema says that a kustomization names an OpenAPI schema.
	OwnSchema bool
	// MayVary says that a template drew on chance or the clock. Successive
	// renders see clocks that differ in every unit.
	MayVary bool

	// A survey gives only these.
	Readers    []kustfile.Reader
	Decrypted  []Decrypted
	Operations []Operation
}

// An Object is one rendered manifest.
type Object struct {
	JSON []byte
	// Written names the object as kustomize built it, before variables were substituted.
	Written ObjectID
	// Template is the JSON before substitution, or nil if that changed nothing.
	Template []byte
	// File is the manifest, or the kustomization file that generates or fetches
	// the object, as matched by kind, name and order. For a chart, it is the
	// template's path from the chart's root.
	File string
	// Inputs are the files that the object's generator reads.
	Inputs []string
	// Step is the index of the step of a ResourceSet that makes it.
	Step int
	// Undefined are the variables that were blanked.
	Undefined []string
	// Withheld is set if it holds one of the job's withheld operations.
	Withheld bool
	// Err says why this object could not be decrypted or substituted. JSON then
	// holds it as it was before that step.
	Err *fault.Error
}

// NoteKind is what a note is about.
type NoteKind int

// The kinds of note.
const (
	// UnknownKey says that Flux drops the key Subject of the top kustomization
	// file. Meant is the nearest real key, if one is near.
	UnknownKey NoteKind = iota + 1
	// MisnamedFile says that the file named Subject was probably to be named Meant.
	MisnamedFile
	// PatchDrops says that a merge patch replaces the list Subject of Object,
	// which loses the fields at the paths Items. File is empty for a patch of the spec.
	PatchDrops
	// SchemaSkipped says that values were not checked against the schema in File,
	// since it refers to the address Subject.
	SchemaSkipped
)

// A Note is a likely mistake that does not fail the render, or a gap in it.
type Note struct {
	Kind           NoteKind
	File           string
	Line           int
	Subject, Meant string
	Object         ObjectID
	Items          []string
}

// ObjectID names an object.
type ObjectID struct {
	APIVersion, Kind, Namespace, Name string
}
