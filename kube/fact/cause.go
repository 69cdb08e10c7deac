package fact

// A Cause says why the cluster refuses something. Rules choose their advice by it, and never by a message's words.
type Cause int

// The causes.
const (
	// Invalid is any refusal that another value mends.
	Invalid Cause = iota
	// Immutable is a field that cannot change in place, of an object that would be accepted as a new one.
	Immutable
	// ClaimTemplates is a StatefulSet whose volumeClaimTemplates change.
	ClaimTemplates
	// NoExpansion is a claim that grows, although its class does not allow that.
	NoExpansion
	// Denied is a right that the owner's service account lacks.
	Denied
	// WebhookDown is an admission webhook that gives no verdict.
	WebhookDown
	// QuotaTerms is a quota that wants every container to state its resources.
	QuotaTerms
)

// A Case tells apart the forms that one kind of fact takes. The zero Case is the usual one.
type Case int

// The cases. Each kind names those that it has.
const (
	Usual Case = iota
	// NoRetries is a release that stays failed after one attempt.
	NoRetries
	// Uninstall is a release that is removed.
	Uninstall
	// AlsoRefused is an object that is refused on top of what the kind says.
	AlsoRefused
	// NotReplaced is a deleted object whose owner fails on another before it makes the replacement.
	NotReplaced
	// AlsoDeclared is a field that the chart sets too.
	AlsoDeclared
	// Unchanged is an adopted object that stays as it is, and Tuned one that has ssa: merge and prune: disabled.
	Unchanged
	Tuned
	// Failing, Suspended and Blocked are the states of a dependency. A blocked one waits for one that is missing, or in a cycle.
	Failing
	Suspended
	Blocked
	// Racing is what happens only if something else is quicker.
	Racing
	// An owner may outrun its own new spec or inputs, or the deletion of an owner.
	OldSpec
	OldInputs
	Removed
	// It may race another for an object that moves, for one that both declare, or for a node port.
	Moving
	SameObject
	SamePort
	// It may race another that makes way for it, or one that takes away an API version or a right that it needs.
	Obstacle
	Withdrawn

	// A workload needs Pods for a rollout, unless it needs them to start, to scale up or for a job.
	ToStart
	ToScale
	ForJob
	// Outage is a rollout that deletes all Pods first, and Claims one whose volume claims are refused.
	Outage
	Claims

	// NotSelected and NotTolerated keep a Pod from a node: by its selectors, and by a taint.
	NotSelected
	NotTolerated

	// Retained and Reclaimed say whether the data on a deleted claim or volume stays, by its reclaim policy.
	Retained
	Reclaimed
)
