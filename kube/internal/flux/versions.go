package flux

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/preflux/preflux/kube/internal/fault"
)

// The minor versions of Flux 2 that preflux knows, and the one that it assumes where it finds none.
const (
	oldestMinor  = 7
	assumedMinor = 9
	newestMinor  = 10
)

// A behaviour is what one controller does from a version on, and before another. Either may be empty.
type behaviour struct{ controller, from, before string }

// This is all that preflux knows to differ between the versions of Flux. docs/versions.md has the same table.
var (
	prunesSkipped       = behaviour{KustomizeController, "", "1.8.5"}
	mayIgnoreNoDecrypt  = behaviour{KustomizeController, "", "1.9.0"} // 1.7 does, and no changelog says since when it is known.
	forgetsFailedPrunes = behaviour{KustomizeController, "", "1.9.0"}
	strictByDefault     = behaviour{KustomizeController, "1.9.0", ""}
	sharesSchemas       = behaviour{KustomizeController, "", "1.9.3"}
	replacesImages      = behaviour{KustomizeController, "", "1.9.4"}
	crashesOnSubstring  = behaviour{KustomizeController, "", "1.9.5"}
	objectIdentity      = behaviour{KustomizeController, "1.10.0", ""}
	decryptsByComments  = behaviour{KustomizeController, "1.10.0", ""}
	appliesDriversFirst = behaviour{KustomizeController, "1.10.3", ""}

	hasHelm3             = behaviour{HelmController, "", "1.5.0"}
	appliesAllInCRDs     = behaviour{HelmController, "", "1.5.5"}
	postRendersHooks     = behaviour{HelmController, "1.6.0", ""}
	hasOwnHelm           = behaviour{HelmController, "1.6.0", "1.6.3"} // Helm 4.2.2, which preflux renders with.
	keepsExistingCRDs    = behaviour{HelmController, "1.6.5", ""}
	uninstallsOnlyOwn    = behaviour{HelmController, "1.7.0", ""} // Helm 4.3
	hasDurationFunctions = behaviour{HelmController, "1.7.0", ""}
	refusesRemoteSchemas = behaviour{HelmController, "1.7.3", ""}
)

func (c Controller) has(b behaviour) bool {
	version := semver.MustParse(cmp.Or(c.Version, latestOf(b.controller, assumedMinor)))
	return (b.from == "" || !version.LessThan(semver.MustParse(b.from))) && (b.before == "" || version.LessThan(semver.MustParse(b.before)))
}

// lag returns by how much a controller's minor version is below Flux's. Flux 2.9 has helm-controller 1.6.
func lag(controller string) uint64 {
	if controller == HelmController {
		return 3
	}
	return 0
}

// latestOf stands for the last version of a controller in a minor version of Flux.
func latestOf(controller string, minor uint64) string {
	return fmt.Sprintf("1.%d.99", minor-min(minor, lag(controller)))
}

// Assumed names the release of Flux that preflux plans for where it finds no version.
func Assumed() string { return fmt.Sprintf("Flux 2.%d", assumedMinor) }

// Versioned reports whether a controller's version is one of Flux's own.
func Versioned(name string) bool { return name == KustomizeController || name == HelmController }

// CheckVersion returns a lasting limit if the named controller is older or newer than those that preflux knows.
func (c Controller) CheckVersion(name string) *fault.Error {
	if c.Version == "" || !Versioned(name) {
		return nil
	}
	version := semver.MustParse(c.Version)
	minor := version.Minor() + lag(name)
	known := fmt.Sprintf("preflux knows Flux 2.%d to 2.%d", oldestMinor, newestMinor)
	switch {
	case version.Major() < 1 || version.Major() == 1 && minor < oldestMinor:
		return fault.Unverifiedf("%s %d.%d is too old, and may act otherwise than planned: %s", name, version.Major(), version.Minor(), known).
			Fix("Upgrade Flux. Until then, review each change yourself.")
	case version.Major() > 1 || minor > newestMinor:
		return fault.Unverifiedf("%s %d.%d is too new, and may act otherwise than planned: %s", name, version.Major(), version.Minor(), known).
			Fix("Upgrade preflux. Until then, review each change yourself.")
	}
	return nil
}

// In returns the named controller as Flux Operator installs it for a range of versions, such as "2.x" or "2.9.x".
func (c Controller) In(name, versions string) Controller {
	wanted, err := semver.NewConstraint(versions)
	if err != nil {
		return c
	}
	minor := uint64(newestMinor + 1)
	for candidate := range uint64(newestMinor + 1) {
		if wanted.Check(semver.New(2, candidate, 0, "", "")) || wanted.Check(semver.New(2, candidate, 99, "", "")) {
			minor = candidate
		}
	}
	_, _ = fmt.Sscanf(strings.TrimPrefix(versions, "v"), "2.%d", &minor) // A range that begins so stays within that minor version.
	if latest := latestOf(name, minor); !strings.HasPrefix(c.Version, strings.TrimSuffix(latest, "99")) {
		c.Version = latest
	}
	return c
}

// StrictSubstitution reports whether kustomize-controller fails on an undefined variable.
func (c Controller) StrictSubstitution() bool {
	return c.gate("StrictPostBuildSubstitutions", c.has(strictByDefault))
}

// PrunesSkipped reports whether kustomize-controller may prune an object that a marker has it skip.
func (c Controller) PrunesSkipped() bool { return c.has(prunesSkipped) }

// ForgetsFailedPrunes reports whether kustomize-controller drops an object from its inventory although it could not delete it.
func (c Controller) ForgetsFailedPrunes() bool { return c.has(forgetsFailedPrunes) }

// MayIgnoreNoDecrypt reports whether kustomize-controller may be too old to know [NoDecrypt].
func (c Controller) MayIgnoreNoDecrypt() bool { return c.has(mayIgnoreNoDecrypt) }

// CrashesOnNegativeLength reports whether kustomize-controller crashes on ${NAME:0:-1}.
func (c Controller) CrashesOnNegativeLength() bool { return c.has(crashesOnSubstring) }

// SharesSchemas reports whether it depends on kustomize-controller's earlier builds if a kustomization's OpenAPI schema hides the built-in one.
func (c Controller) SharesSchemas() bool { return c.has(sharesSchemas) }

// ReplacesImages reports whether an entry of spec.images replaces the file's, rather than merging with it.
func (c Controller) ReplacesImages() bool { return c.has(replacesImages) }

// HasObjectIdentity reports whether kustomize-controller is of a Flux in which any object may log in with its service account's token.
func (c Controller) HasObjectIdentity() bool { return c.has(objectIdentity) }

// DecryptsByComments reports whether kustomize-controller decrypts an object in which comments pick the encrypted values.
func (c Controller) DecryptsByComments() bool { return c.has(decryptsByComments) }

// Helm3 reports whether helm-controller has Helm 3's defaults, such as client-side apply.
func (c Controller) Helm3() bool { return c.has(hasHelm3) || c.gate("UseHelm3Defaults", false) }

// PostRendersHooks reports whether helm-controller post-renders hooks by default.
func (c Controller) PostRendersHooks() bool { return c.has(postRendersHooks) && !c.Helm3() }

// KeepsExistingCRDs reports whether helm-controller leaves a CRD alone under the policy Create, also if it applies server-side.
func (c Controller) KeepsExistingCRDs() bool { return c.has(keepsExistingCRDs) }

// UninstallsOnlyOwn reports whether an uninstall spares the objects that lack the release's markers.
func (c Controller) UninstallsOnlyOwn() bool { return c.has(uninstallsOnlyOwn) }

// A Helm says how helm-controller's Helm differs from the one that preflux renders with, which is its zero value.
type Helm struct {
	// Other is set for any other version. They all keep the newline that ends a document.
	Other bool
	// Three lacks mustToYaml and mustToToml, ends each document with exactly one newline, and always waits for new CRDs.
	Three bool
	// AppliesAllInCRDs is set if the objects in a crds folder are applied although they are no CRDs.
	AppliesAllInCRDs bool
	// HasDurationFunctions is set if templates can call durationSeconds and its like.
	HasDurationFunctions bool
	// RefusesRemoteSchemas is set if a values schema may not refer to another document.
	RefusesRemoteSchemas bool
}

// Helm returns the Helm of helm-controller.
func (c Controller) Helm() Helm {
	return Helm{
		Other: !c.has(hasOwnHelm), Three: c.has(hasHelm3), AppliesAllInCRDs: c.has(appliesAllInCRDs),
		HasDurationFunctions: c.has(hasDurationFunctions), RefusesRemoteSchemas: c.has(refusesRemoteSchemas),
	}
}
