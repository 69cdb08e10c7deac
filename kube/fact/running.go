package fact

// Kinds of facts about what hurts an app after Flux has applied the change.
var (
	// ReplicasDropped: Object's manifest no longer has replicas, so that they go from the first of Items to the second. Other is its autoscaler, if it has one.
	ReplicasDropped = declare("replicas-dropped")
	// ReplicasReset: as ReplicasDropped, for a manifest that sets them to another number than the cluster has come to.
	ReplicasReset = declare("replicas-reset")
	// DrainBlocked: after the change to Object, the disruption budget Other lets no Pod be evicted.
	DrainBlocked = declare("drain-blocked")
	// NoNodeFits: no node can take Object's Pods. Its case is [NotSelected] or [NotTolerated], unless they ask for too much.
	NoNodeFits = declare("no-node-fits")
	// NoNodeYet: as NoNodeFits, on a cluster to which an autoscaler may add a node.
	NoNodeYet = declare("no-node-yet")
	// ImageForeign: Object's image Subject is built for no node that its Pods may get.
	ImageForeign = declare("image-foreign")
	// ImageForeignYet: as ImageForeign, on a cluster to which an autoscaler may add a node.
	ImageForeignYet = declare("image-foreign-yet")
	// StartsEmpty: Object mounts the new claim Subject, and no longer the claims Items.
	StartsEmpty = declare("starts-empty")
	// VolumeStillClaimed: the new claim Object names the volume Other, whose claimRef names an earlier claim.
	VolumeStillClaimed = declare("volume-still-claimed")
	// ClaimUnused: Owner waits for the claim Object, which its class Other binds only once a Pod uses it, and none does.
	ClaimUnused = declare("claim-unused")
	// NotReloaded: the ConfigMap or Secret Object changes, and the running Pods of the workloads Items read it only as they start.
	NotReloaded = declare("not-reloaded")
	// TargetPortMissing: after the change to Object, the Service Other asks for the port Subject, which its Pods lack.
	TargetPortMissing = declare("target-port-missing")
	// ProbePortMissing: a probe of Object names the port Subject, which its container lacks.
	ProbePortMissing = declare("probe-port-missing")
	// DNSCutOff: after the change to the NetworkPolicy Object, the Pods of the workloads Items cannot reach a name server.
	DNSCutOff = declare("dns-cut-off")
	// CronJobSuspended: Object is a CronJob that runs, and is to be suspended.
	CronJobSuspended = declare("cron-job-suspended")
)

// Kinds of facts about edits that Flux applies to no effect.
var (
	// FieldKept: Object's manifest loses the field Subject, and the server keeps its value.
	FieldKept = declare("field-kept")
	// ValueOverridden: the change edits the values Items in the ConfigMap Object, and the release Other sets them itself.
	ValueOverridden = declare("value-overridden")
	// ImageUnmatched: the change edits the entry Subject of images in File, and no object has such an image.
	ImageUnmatched = declare("image-unmatched")
	// PatchIdle: the change adds or edits a patch in File, and no object changes.
	PatchIdle = declare("patch-idle")
)
