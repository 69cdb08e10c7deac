package result

import "github.com/preflux/preflux/kube/internal/secrecy/redact"

// A Secret is all that a plan says about a Kubernetes Secret.
type Secret struct {
	Namespace, Name redact.Text
	State           SecretState
}

// A SecretState is what happens to a Secret. The zero state is for one that the plan does not list.
type SecretState int

// These are the only states there are.
const (
	SecretUnlisted SecretState = iota
	SecretUnchanged
	SecretSkipped
	SecretAdopted
	SecretAdoptedApplied
	SecretCreated
	SecretChanged
	SecretRecreated
	SecretDeleted
	SecretRefused
	SecretEncrypted
	SecretWrongKey
	SecretNoKey
	SecretWithheld
	SecretUnbuilt
	SecretUnverified
)

var secretStates = [...]struct {
	code   int
	reason string
}{
	SecretUnchanged:      {0, "unchanged"},
	SecretSkipped:        {0, "not applied, because of a marker"},
	SecretAdopted:        {0, "adopted; gains only Flux's owner labels"},
	SecretAdoptedApplied: {0, "adopted; loses only the last-applied annotation"},
	SecretCreated:        {1, "created"},
	SecretChanged:        {1, "changed"},
	SecretRecreated:      {1, "deleted and made again"},
	SecretDeleted:        {1, "deleted"},
	SecretRefused:        {2, "refused"},
	SecretEncrypted:      {2, "would be applied still encrypted"},
	SecretWrongKey:       {2, "Flux's key does not decrypt it"},
	SecretNoKey:          {2, "preflux has no key for it"},
	SecretWithheld:       {2, "made from stand-ins, until a second person accepts"},
	SecretUnbuilt:        {2, "its owner cannot be built"},
	SecretUnverified:     {2, "could not be checked"},
}

// ExitCode is what `kubectl diff` would exit with.
func (s SecretState) ExitCode() int { return secretStates[s].code }

// Reason puts the state into words.
func (s SecretState) Reason() string { return secretStates[s].reason }
