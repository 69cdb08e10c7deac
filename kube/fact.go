package kube

// A Fact is something that planning found out, for a rule to judge. Its Kind
// says what Subject, Other, Items, Detail and Hint hold; any may be empty.
type Fact struct {
	Kind FactKind
	// Owner and Object are what the fact is about. Either may be zero.
	Owner  string
	Object Object
	// File and Line locate the cause in the repository, where it has a place.
	File string
	Line int
	// Old is set if Flux has the fault today, without the change.
	Old bool
	// OnceResumed is set if the fact holds only once the suspended owners and sources are resumed.
	OnceResumed bool
	// Temporary is set if it comes from an outage, such as that of an admission webhook.
	Temporary bool
	// OptOut lists the rules in the object's or the owner's preflux.dev/ignore annotation,
	// and OptOutOnBase those that it lists without the change.
	OptOut, OptOutOnBase []string

	Subject, Other string
	Items          []string
	// Detail and Hint are another program's or a lower layer's words for the cause and the fix.
	Detail, Hint string
}

// FactKind tells facts apart.
type FactKind string

// Facts that make an owner fail or wait.
const (
	// BuildFailed: the owner cannot be rendered, because of Detail.
	BuildFailed FactKind = "build-failed"
	// Refused: the server or a CRD's schema refuses Object, with Detail.
	Refused FactKind = "refused"
	// RefusedOnceStripped: Object is refused, with Detail, after Flux has
	// removed the fields Items, which kubectl had set.
	RefusedOnceStripped FactKind = "refused-once-stripped"
	// KindMissing: Object's kind will not be served. Other, if set, would
	// install it but waits for Owner. Subject is "no-retries" for a release
	// that then stays failed.
	KindMissing FactKind = "kind-missing"
	// NamespaceMissing: the namespace Subject will not exist, or Object names
	// none. Other, if set, would create it but waits for Owner. Items are
	// namespaces with a similar name.
	NamespaceMissing FactKind = "namespace-missing"
	// APIRemoved: Object's API version is not served. Subject is its successor.
	APIRemoved FactKind = "api-removed"
	// StoredAPIRemoved: Helm cannot do Subject, "upgrade" or "uninstall", because
	// the stored release holds Object at an API version that is not served.
	StoredAPIRemoved FactKind = "stored-api-removed"
	// ReleaseRefused: Helm cannot read or write Owner's release, or does not try to, because of Detail.
	ReleaseRefused FactKind = "release-refused"
	// HealthCheckMissing: Owner's health check number Subject names Other, which will not exist.
	HealthCheckMissing FactKind = "health-check-missing"
	// Undecrypted: Object holds SOPS ciphertext. Subject is "applied", or
	// "refused" where Flux notices. Hint says why it is not decrypted.
	Undecrypted FactKind = "undecrypted"
	// DependencyMissing: dependsOn names Subject, which will not exist. Other has a similar name.
	DependencyMissing FactKind = "dependency-missing"
	// DependencyCycle: the owners Items wait for each other, in this order.
	DependencyCycle FactKind = "dependency-cycle"
	// DependencyStuck: Owner waits for Other, which is Subject: "failing", "suspended", or "blocked" by a missing dependency or a cycle.
	DependencyStuck FactKind = "dependency-stuck"
)

// Facts about a workload, Object, that Flux applies and whose Pods are not admitted.
// Other, if known, is what refuses them: a LimitRange, a ResourceQuota, a policy, the Namespace
// for its Pod Security level, or an account or a class (Kind/name) that is missing. Detail says why.
const (
	// PodRefused: Object needs Pods for its new spec. Subject says what for: "start", "scale", "job",
	// "rollout" or "outage" (a rollout that deletes all Pods first). It is "claim" if their claims
	// are refused, and "race" if they are only when other rollouts use up a quota first.
	PodRefused FactKind = "pod-refused"
	// PodsIrreplaceable: Object needs no Pod now, and will not get one when it does. Owner makes the change that causes it.
	PodsIrreplaceable FactKind = "pods-irreplaceable"
)

// Facts about who owns an object, and what is lost.
const (
	// Adopted: Owner takes over the running Object from the managers in
	// Subject. Items are the fields that it overrides. Other is "unchanged",
	// "tuned" (it changes, with ssa: merge and prune: disabled) or "changed".
	Adopted FactKind = "adopted"
	// AdoptionStrips: taking Object over removes the fields Items, for want of ssa: merge.
	AdoptionStrips FactKind = "adoption-strips"
	// AdoptionUnprotected: Object is adopted in a system namespace, and
	// removing its file would delete it.
	AdoptionUnprotected FactKind = "adoption-unprotected"
	// ForceDeletes: force deletes the live Object, because of Detail. Subject
	// is "refused" if its replacement is then refused too, and "held" if Owner fails on another object before it creates the replacement.
	ForceDeletes FactKind = "force-deletes"
	// DataDeleted: Object is a volume claim, a volume, a Namespace or a CRD,
	// and is deleted along with the objects Items. If Other is set, that is not
	// certain: it happens if the owner Other wins a race with its successor, or with its own new spec.
	DataDeleted FactKind = "data-deleted"
	// BuildEmptied: Owner builds nothing any more, and prunes the objects Items.
	BuildEmptied FactKind = "build-emptied"
	// DeclaredTwice: Owner and Other both declare the objects Items.
	DeclaredTwice FactKind = "declared-twice"
	// MoveDeletes: the objects Items move from Other to Owner. Subject is
	// "certain" if Other deletes them first, and "race" if it may.
	MoveDeletes FactKind = "move-deletes"
	// LeftBehind: Owner's release moves to another namespace, and its uninstall misses the objects Items.
	LeftBehind FactKind = "left-behind"
	// HandEditReverted: Object's fields Items were set with kubectl, and go back to what Git says.
	HandEditReverted FactKind = "hand-edit-reverted"
	// HandEditRemoved: Object's fields Items were added with kubectl, and are removed.
	HandEditRemoved FactKind = "hand-edit-removed"
	// HandEditStays: Object's fields Items were set with kubectl, and Helm leaves
	// them. Subject is "declared" if the chart sets them too, to other values.
	HandEditStays FactKind = "hand-edit-stays"
)

// Facts about a cluster that is rebuilt from nothing. Object is the first to
// need the thing, and Other is the owner that provides it.
const (
	// FreshDeadlock: Other provides Subject (Kind.group, or Namespace/name) but waits for Owner.
	FreshDeadlock FactKind = "fresh-deadlock"
	// FreshUnprovided: nothing in Git provides the kind Subject (Kind.group).
	FreshUnprovided FactKind = "fresh-unprovided"
	// FreshUnordered: Owner does not wait for Other, which provides Subject; Flux's retries get there.
	FreshUnordered FactKind = "fresh-unordered"
	// FreshStaysFailed: as FreshUnordered, for a release that does not retry its install.
	FreshStaysFailed FactKind = "fresh-stays-failed"
	// FreshNamespaceByHand: nothing in Git creates the namespaces Items.
	FreshNamespaceByHand FactKind = "fresh-namespace-by-hand"
	// FreshServiceMissing: Object, an APIService or a webhook, calls the
	// Service Subject (namespace/name), which nothing in Git provides.
	FreshServiceMissing FactKind = "fresh-service-missing"
)

// Facts about manifests that do not do what they seem to.
const (
	// APIDeprecated: the server warns, with Detail, that Object's API version is deprecated.
	APIDeprecated FactKind = "api-deprecated"
	// VariableBlank: Object uses the variables Items, which have no value and are blanked.
	VariableBlank FactKind = "variable-blank"
	// ClassMissing: Object names the class Subject (Kind/name), which will
	// not exist. Items are the classes of that kind that will.
	ClassMissing FactKind = "class-missing"
	// ObjectMissing: Object names the Secret, ConfigMap, claim, Service or Gateway Subject
	// (Kind/namespace/name), which will not exist. Other is the object that may be meant. Items
	// holds Subject if the change deletes it, or the object with which a controller deletes it.
	ObjectMissing FactKind = "object-missing"
	// PullSecretMissing: as ObjectMissing, for a Secret that Object pulls images with.
	PullSecretMissing FactKind = "pull-secret-missing"
	// PartMissing: Object names the key, port or listener Other, which Subject will not have.
	// Items are the ports or listeners that it will have, or a ConfigMap's key that may be meant.
	PartMissing FactKind = "part-missing"
	// SelectsNothing: the Service Object selects Pods, and will select none.
	// Other is the workload that it loses, unless its own selector changes.
	SelectsNothing FactKind = "selects-nothing"
	// ValueUnused: the change sets the value Subject of the release Owner, and
	// the chart neither declares nor reads it. Other is what may be meant.
	ValueUnused FactKind = "value-unused"
	// ValueDropped: as ValueUnused, for a value that is set already, and that the old chart knew.
	ValueDropped FactKind = "value-dropped"
	// ImageMissing: the change gives Object the image Subject, which its registry does not have.
	ImageMissing FactKind = "image-missing"
	// ImageMissingOrPrivate: as ImageMissing, but Object has a pull secret that preflux could not use.
	ImageMissingOrPrivate FactKind = "image-missing-or-private"
	// ImageNotChecked: Detail kept preflux from learning whether Object's new image Subject exists.
	ImageNotChecked FactKind = "image-not-checked"
	// PatchDropsFields: the patch in File replaces Object's list Subject, and loses the fields Items.
	PatchDropsFields FactKind = "patch-drops-fields"
	// SourcePinned: Owner reads File through the source Other, which is pinned to Subject.
	SourcePinned FactKind = "source-pinned"
	// OwnerSuspended: Owner is reached, but suspended.
	OwnerSuspended FactKind = "owner-suspended"
	// ChartNotBumped: the chart's files change, but its version stays Subject.
	ChartNotBumped FactKind = "chart-not-bumped"
	// EditSkipped: Object's manifest changes, but the marker or setting Subject keeps Flux from applying it.
	EditSkipped FactKind = "edit-skipped"
	// FieldDropped: Flux drops Subject, an unknown field of Object or, if
	// Object is zero, an unknown key of the kustomization file. Other is what may be meant.
	FieldDropped FactKind = "field-dropped"
	// FileMisnamed: File is not read, because it is not named Other.
	FileMisnamed FactKind = "file-misnamed"
	// FileUnlisted: File is a new manifest or kustomization that nothing lists.
	// Other is the kustomization file above it, which Owner builds.
	FileUnlisted FactKind = "file-unlisted"
	// HeldBack: a failure of Other that Flux has today keeps Owner from applying the change. Items are the objects, where they are known.
	HeldBack FactKind = "held-back"
	// NotVerified: the lasting limit in Detail kept preflux from judging Owner, or its objects Items.
	NotVerified FactKind = "not-verified"
)
