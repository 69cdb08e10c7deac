package apply

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

var deprecation = regexp.MustCompile(`^\S+/?v\d\S* \S+ is deprecated|^v\d\S* \S+ is deprecated`)

func deprecatesVersion(warning string) bool {
	return deprecation.MatchString(warning) && !strings.ContainsAny(warning, `"`)
}

// noteWarnings records that the object's API version is deprecated and, if the change alters the object, what else the server warns of.
func (o *object) noteWarnings(ctx context.Context, warnings []string) {
	if i := slices.IndexFunc(warnings, deprecatesVersion); i >= 0 {
		base := o.base(ctx)
		o.note(result.Note{
			Kind: fact.APIDeprecated, Detail: o.quote(ctx, redact.Foreign(warnings[i])),
			OnBase: base != nil && base.Real.GetAPIVersion() == o.Manifest.Real.GetAPIVersion(),
		})
	}
	if o.Action != result.NoAction && o.Action != result.Adopt && !o.Drift && !o.MadeUp() {
		o.notePolicyWarnings(ctx, warnings)
	}
}

// notePolicyWarnings records the warnings that have no finding of their own.
func (o *object) notePolicyWarnings(ctx context.Context, warnings []string) {
	warnings = slices.DeleteFunc(slices.Clone(warnings), func(w string) bool { return deprecatesVersion(w) || unknownField.MatchString(w) })
	if len(warnings) > 0 && o.lens(ctx).Tainted() {
		o.note(result.Note{Kind: fact.ServerWarns}) // A warning names no field by which its words could be told from a secret.
		return
	}
	for _, warning := range warnings {
		o.note(result.Note{Kind: fact.ServerWarns, Detail: o.redactRefusal(ctx, errors.New(warning))})
	}
}
