package result

import (
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A Note is something that planning found out. It is published as a kube.Fact,
// whose kinds say what Subject, Other, Items, Detail and Hint hold.
type Note struct {
	Kind   Kind
	Owner  redact.Text
	Object Object
	Place  Place
	// Old is set if it holds on the base too.
	Old bool
	// Temporary is set if it may be over without a change, as a webhook's outage may.
	Temporary bool
	OptOut    []redact.Text

	Subject, Other redact.Text
	// Items are published without the empty ones.
	Items        []redact.Text
	Listing      Listing
	Detail, Hint redact.Text
}

// A Listing says how a note's items are published.
type Listing int

// The listings. Items are sorted by their masked words, so that their order tells nothing of a secret.
const (
	Sorted Listing = iota
	// Distinct is Sorted without repeats, for items whose number may be secret too.
	Distinct
	// InOrder is for items whose order is what the note tells.
	InOrder
)

// NoteOf returns a failure as [BuildFailed], and a lasting limit as [NotVerified].
func NoteOf(f *fault.Error) Note {
	note := Note{Kind: NotVerified, Detail: redact.Foreign(f.Message), Hint: redact.Foreign(f.Hint), Place: At(f.File, f.Line)}
	if f.Class == fault.Failed {
		note.Kind = BuildFailed
	}
	return note
}

// A Kind tells notes apart. No other package can make one.
type Kind struct{ name string }

func (k Kind) String() string { return k.name }

// The kinds. Each has a namesake in kube/fact.go, which describes it.
var (
	BuildFailed           = Kind{"build-failed"}
	Refused               = Kind{"refused"}
	RefusedOnceStripped   = Kind{"refused-once-stripped"}
	KindMissing           = Kind{"kind-missing"}
	NamespaceMissing      = Kind{"namespace-missing"}
	APIRemoved            = Kind{"api-removed"}
	Undecrypted           = Kind{"undecrypted"}
	DependencyMissing     = Kind{"dependency-missing"}
	DependencyCycle       = Kind{"dependency-cycle"}
	DependencyStuck       = Kind{"dependency-stuck"}
	PodRefused            = Kind{"pod-refused"}
	PodsIrreplaceable     = Kind{"pods-irreplaceable"}
	Adopted               = Kind{"adopted"}
	AdoptionStrips        = Kind{"adoption-strips"}
	AdoptionUnprotected   = Kind{"adoption-unprotected"}
	ForceDeletes          = Kind{"force-deletes"}
	DataDeleted           = Kind{"data-deleted"}
	BuildEmptied          = Kind{"build-emptied"}
	DeclaredTwice         = Kind{"declared-twice"}
	MoveDeletes           = Kind{"move-deletes"}
	LeftBehind            = Kind{"left-behind"}
	HandEditReverted      = Kind{"hand-edit-reverted"}
	HandEditRemoved       = Kind{"hand-edit-removed"}
	HandEditStays         = Kind{"hand-edit-stays"}
	FreshDeadlock         = Kind{"fresh-deadlock"}
	FreshUnprovided       = Kind{"fresh-unprovided"}
	FreshUnordered        = Kind{"fresh-unordered"}
	FreshStaysFailed      = Kind{"fresh-stays-failed"}
	FreshNamespaceByHand  = Kind{"fresh-namespace-by-hand"}
	FreshServiceMissing   = Kind{"fresh-service-missing"}
	APIDeprecated         = Kind{"api-deprecated"}
	VariableBlank         = Kind{"variable-blank"}
	ClassMissing          = Kind{"class-missing"}
	ImageMissing          = Kind{"image-missing"}
	ImageMissingOrPrivate = Kind{"image-missing-or-private"}
	ImageNotChecked       = Kind{"image-not-checked"}
	ObjectMissing         = Kind{"object-missing"}
	PullSecretMissing     = Kind{"pull-secret-missing"}
	PartMissing           = Kind{"part-missing"}
	SelectsNothing        = Kind{"selects-nothing"}
	ValueUnused           = Kind{"value-unused"}
	ValueDropped          = Kind{"value-dropped"}
	PatchDropsFields      = Kind{"patch-drops-fields"}
	SourcePinned          = Kind{"source-pinned"}
	OwnerSuspended        = Kind{"owner-suspended"}
	ChartNotBumped        = Kind{"chart-not-bumped"}
	EditSkipped           = Kind{"edit-skipped"}
	FieldDropped          = Kind{"field-dropped"}
	FileMisnamed          = Kind{"file-misnamed"}
	FileUnlisted          = Kind{"file-unlisted"}
	NotVerified           = Kind{"not-verified"}
	StoredAPIRemoved      = Kind{"stored-api-removed"}
	ReleaseRefused        = Kind{"release-refused"}
	HealthCheckMissing    = Kind{"health-check-missing"}
)
