package kube

// Facts about a change to Object that deserves a second look.
const (
	// PrivilegeGained: its Pods gain the settings Items, as in "privileged: true".
	PrivilegeGained FactKind = "privilege-gained"
	// PodSecurityLowered: it is a Namespace, whose level of Pod Security falls to Subject.
	PodSecurityLowered FactKind = "pod-security-lowered"
	// RightsGained: it is a role, and newly allows Items, as in "get, list secrets".
	RightsGained FactKind = "rights-gained"
	// RoleGranted: it is a binding, and gives the role Subject (Kind/name) to the subjects Items.
	RoleGranted FactKind = "role-granted"
	// NotableRemoved: it is a Subject, and is deleted or stops being one. Subject
	// is "StatefulSet", "NetworkPolicy" or "LoadBalancer".
	NotableRemoved FactKind = "notable-removed"
	// ScaledToZero: it has replicas, and is to have none.
	ScaledToZero FactKind = "scaled-to-zero"
	// MajorVersion: it moves the chart, image or source Subject to another
	// major version. Items are the version before and the version after.
	MajorVersion FactKind = "major-version"
)
