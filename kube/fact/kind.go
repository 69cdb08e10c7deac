// Package fact declares the kinds of things that planning finds out. The planner
// gives them to its notes, and the rules pick the facts of a plan by them.
package fact

// A Kind tells facts apart. Its comment says what a fact's fields hold.
type Kind int

// None is the zero Kind, which no fact has.
const None Kind = 0

var names = []string{None: ""}

func declare(name string) Kind {
	names = append(names, name)
	return Kind(len(names) - 1)
}

func (k Kind) String() string { return names[k] }

// Kinds returns every kind.
func Kinds() []Kind {
	var kinds []Kind
	for i := range names[1:] {
		kinds = append(kinds, Kind(i+1))
	}
	return kinds
}

// Kinds of facts that make an owner fail or wait.
var (
	// BuildFailed: the owner cannot be rendered, because of Detail.
	BuildFailed = declare("build-failed")
	// Refused: the server or a CRD's schema refuses Object, with Detail and for its [Cause].
	Refused = declare("refused")
	// DeletionRefused: admission refuses to delete Object, with Detail and for its [Cause].
	DeletionRefused = declare("deletion-refused")
	// RefusedOnceStripped: Object is refused, with Detail, after Flux has
	// removed the fields Items, which kubectl had set.
	RefusedOnceStripped = declare("refused-once-stripped")
	// KindMissing: Object's kind will not be served. Other, if set, would
	// install it but waits for Owner. Its case is [NoRetries] for a release
	// that then stays failed.
	KindMissing = declare("kind-missing")
	// NamespaceMissing: the namespace Subject will not exist, or Object names
	// none. Other, if set, would create it but waits for Owner. Items are
	// namespaces with a similar name.
	NamespaceMissing = declare("namespace-missing")
	// APIRemoved: Object's API version is not served. Subject is its successor.
	APIRemoved = declare("api-removed")
	// StoredAPIRemoved: Helm cannot upgrade the release or, in the case [Uninstall], uninstall it, because
	// the stored release holds Object at an API version that is not served.
	StoredAPIRemoved = declare("stored-api-removed")
	// ReleaseRefused: Helm cannot read or write Owner's release, or does not try to, because of Detail.
	ReleaseRefused = declare("release-refused")
	// HealthCheckMissing: Owner's health check number Subject names Other, which will not exist.
	HealthCheckMissing = declare("health-check-missing")
	// Undecrypted: Object holds SOPS ciphertext. Its case is
	// [AlsoRefused] where Flux notices. Hint says why it is not decrypted.
	Undecrypted = declare("undecrypted")
	// DependencyMissing: dependsOn names Subject, which will not exist. Other has a similar name.
	DependencyMissing = declare("dependency-missing")
	// DependencyCycle: the owners Items wait for each other, in this order.
	DependencyCycle = declare("dependency-cycle")
	// DependencyStuck: Owner waits for Other, which is in the case [Failing], [Suspended] or [Blocked].
	DependencyStuck = declare("dependency-stuck")
)

// Kinds of facts about a workload, Object, that Flux applies and whose Pods are not admitted.
// Other, if known, is what refuses them: a LimitRange, a ResourceQuota, a policy, the Namespace
// for its Pod Security level, or an account or a class (Kind/name) that is missing. Detail says why.
var (
	// PodRefused: Object needs Pods for its new spec. Its case says what for.
	PodRefused = declare("pod-refused")
	// PodsIrreplaceable: Object needs no Pod now, and will not get one when it does. Owner makes the change that causes it.
	PodsIrreplaceable = declare("pods-irreplaceable")
)

// Kinds of facts about who owns an object, and what is lost.
var (
	// Adopted: Owner takes over the running Object from the managers in
	// Subject. Items are the fields that it overrides. Its case is
	// [Unchanged] or [Tuned] unless it simply changes.
	Adopted = declare("adopted")
	// AdoptionStrips: taking Object over removes the fields Items, for want of ssa: merge.
	AdoptionStrips = declare("adoption-strips")
	// AdoptionUnprotected: Object is adopted in a system namespace, and
	// removing its file would delete it.
	AdoptionUnprotected = declare("adoption-unprotected")
	// ForceDeletes: force deletes the live Object, because of Detail. Its case
	// is [AlsoRefused] or [NotReplaced] if nothing takes its place.
	ForceDeletes = declare("force-deletes")
	// DataDeleted: Object is a volume claim, a volume, a Namespace or a CRD,
	// and is deleted along with the objects Items. If Other is set, that is not
	// certain: it happens if the owner Other wins a race. Subject, if set, is the object that takes the claim or volume with it.
	DataDeleted = declare("data-deleted")
	// BuildEmptied: Owner builds nothing any more, and prunes the objects Items.
	BuildEmptied = declare("build-emptied")
	// DeclaredTwice: Owner and Other both declare the objects Items.
	DeclaredTwice = declare("declared-twice")
	// MoveDeletes: the objects Items move from Other to Owner. Other
	// deletes them first or, in the case [Racing], may do so.
	MoveDeletes = declare("move-deletes")
	// LeftBehind: Owner's release moves to another namespace, and its uninstall misses the objects Items.
	LeftBehind = declare("left-behind")
	// HandEditReverted: Object's fields Items were set with kubectl, and go back to what Git says.
	HandEditReverted = declare("hand-edit-reverted")
	// HandEditRemoved: Object's fields Items were added with kubectl, and are removed.
	HandEditRemoved = declare("hand-edit-removed")
	// HandEditStays: Object's fields Items were set with kubectl, and Helm leaves
	// them. Its case is [AlsoDeclared] if the chart sets them too, to other values.
	HandEditStays = declare("hand-edit-stays")
)

// Kinds of facts about a race of Owner with the change to Other, which their case describes. Items are all that is in doubt.
var (
	// RaceDeletes: Owner may delete the objects Items.
	RaceDeletes = declare("race-deletes")
	// RaceApplies: Owner may apply the objects Items.
	RaceApplies = declare("race-applies")
	// RaceOrphans: Owner may stop applying the objects Items first, and then does not delete them.
	RaceOrphans = declare("race-orphans")
	// RaceDecides: the race decides whether the owners Items fail or wait.
	RaceDecides = declare("race-decides")
)

// Kinds of facts about a cluster that is rebuilt from nothing. Object is the first to
// need the thing, and Other is the owner that provides it.
var (
	// FreshDeadlock: Other provides Subject (Kind.group, or Namespace/name) but waits for Owner.
	FreshDeadlock = declare("fresh-deadlock")
	// FreshUnprovided: nothing in Git provides the kind Subject (Kind.group).
	FreshUnprovided = declare("fresh-unprovided")
	// FreshUnordered: Owner does not wait for Other, which provides Subject; Flux's retries get there.
	FreshUnordered = declare("fresh-unordered")
	// FreshStaysFailed: as FreshUnordered, for a release that does not retry its install.
	FreshStaysFailed = declare("fresh-stays-failed")
	// FreshNamespaceByHand: nothing in Git creates the namespaces Items.
	FreshNamespaceByHand = declare("fresh-namespace-by-hand")
	// FreshServiceMissing: Object, an APIService or a webhook, calls the
	// Service Subject (namespace/name), which nothing in Git provides.
	FreshServiceMissing = declare("fresh-service-missing")
)

// Kinds of facts about manifests that do not do what they seem to.
var (
	// APIDeprecated: the server warns, with Detail, that Object's API version is deprecated.
	APIDeprecated = declare("api-deprecated")
	// ServerWarns: the server accepts the change to Object with the warning Detail, which is empty if it may quote a secret.
	ServerWarns = declare("server-warns")
	// VariableBlank: Object uses the variables Items, which have no value and are blanked.
	VariableBlank = declare("variable-blank")
	// ClassMissing: Object names the class Subject (Kind/name), which will
	// not exist. Items are the classes of that kind that will.
	ClassMissing = declare("class-missing")
	// ObjectMissing: Object names the Secret, ConfigMap, claim, Service or Gateway Subject
	// (Kind/namespace/name), which will not exist. Other is the object that may be meant. Items
	// holds Subject if the change deletes it, or the object with which a controller deletes it.
	ObjectMissing = declare("object-missing")
	// PullSecretMissing: as ObjectMissing, for a Secret that Object pulls images with.
	PullSecretMissing = declare("pull-secret-missing")
	// PartMissing: Object names the key, port or listener Other, which Subject will not have.
	// Items are the ports or listeners that it will have, or a ConfigMap's key that may be meant.
	PartMissing = declare("part-missing")
	// SelectsNothing: the Service Object selects Pods, and will select none.
	// Other is the workload that it loses, unless its own selector changes.
	SelectsNothing = declare("selects-nothing")
	// ValueUnused: the change sets the value Subject of the release Owner, and
	// the chart neither declares nor reads it. Other is what may be meant.
	ValueUnused = declare("value-unused")
	// ValueDropped: as ValueUnused, for a value that is set already, and that the old chart knew.
	ValueDropped = declare("value-dropped")
	// ImageMissing: the change gives Object the image Subject, which its registry does not have.
	ImageMissing = declare("image-missing")
	// ImageMissingOrPrivate: as ImageMissing, but Object has a pull secret that preflux could not use.
	ImageMissingOrPrivate = declare("image-missing-or-private")
	// ImageInvalid: the change gives Object the image Subject, whose name the kubelet cannot parse.
	ImageInvalid = declare("image-invalid")
	// PatchDropsFields: the patch in File replaces Object's list Subject, and loses the fields Items.
	PatchDropsFields = declare("patch-drops-fields")
	// SourcePinned: Owner reads File through the source Other, which is pinned to Subject.
	SourcePinned = declare("source-pinned")
	// OwnerSuspended: Owner is reached, but suspended.
	OwnerSuspended = declare("owner-suspended")
	// ChartNotBumped: the chart's files change, but its version stays Subject.
	ChartNotBumped = declare("chart-not-bumped")
	// EditSkipped: Object's manifest changes, but the marker or setting Subject keeps Flux from applying it.
	EditSkipped = declare("edit-skipped")
	// FieldDropped: Flux drops Subject, an unknown field of Object or, if
	// Object is zero, an unknown key of the kustomization file. Other is what may be meant.
	FieldDropped = declare("field-dropped")
	// FileMisnamed: File is not read, because it is not named Other.
	FileMisnamed = declare("file-misnamed")
	// FileUnlisted: File is a new manifest or kustomization that nothing lists.
	// Other is the kustomization file above it, which Owner builds.
	FileUnlisted = declare("file-unlisted")
	// FilesUnread: no cluster of the plan reads the changed manifests Items.
	FilesUnread = declare("files-unread")
	// UnreadBroken: no cluster of the plan reads the changed files of the folder Subject, which no longer builds because of Detail.
	UnreadBroken = declare("unread-broken")
	// HeldBack: a failure of Other that Flux has today keeps Owner from applying the change. Items are the objects, where they are known.
	HeldBack = declare("held-back")
	// SecretUsed: in Owner, the secrets Items would go to the code Subject, which the change brings. Stand-ins took their place.
	SecretUsed = declare("secret-used")
	// NotVerified: the lasting limit in Detail kept preflux from judging Owner, or its objects Items.
	NotVerified = declare("not-verified")
)

// Kinds of facts about a change to Object that deserves a second look.
var (
	// PrivilegeGained: its Pods gain the settings Items, as in "privileged: true".
	PrivilegeGained = declare("privilege-gained")
	// PodSecurityLowered: it is a Namespace, whose level of Pod Security falls to Subject.
	PodSecurityLowered = declare("pod-security-lowered")
	// RightsGained: it is a role, and newly allows Items, as in "get, list secrets".
	RightsGained = declare("rights-gained")
	// RoleGranted: it is a binding, and gives the role Subject (Kind/name) to the subjects Items.
	RoleGranted = declare("role-granted")
	// NotableRemoved: it is a StatefulSet or a NetworkPolicy that is deleted, or a Service that loses its load balancer.
	NotableRemoved = declare("notable-removed")
	// ScaledToZero: it has replicas, and is to have none.
	ScaledToZero = declare("scaled-to-zero")
	// MajorVersion: it moves the chart, image or source Subject to another
	// major version. Items are the version before and the version after.
	MajorVersion = declare("major-version")
)
