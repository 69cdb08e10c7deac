package helmrelease

import (
	"context"
	"encoding/json"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/standin"
)

// composeValues merges the release's values, and their stand-ins.
func (r *release) composeValues(ctx context.Context, v *view.View) (err error) {
	var inputs view.Data
	var budget anchors.Budget
	for _, ref := range r.Object.Spec.ValuesFrom {
		id := flux.NewID(schema.GroupKind{Kind: ref.Kind}, r.Object.Namespace, ref.Name)
		err := inputs.Read(ctx, v, id, ref.Optional, func(key, value string) string {
			var document map[string]any
			if !readsAsFile(r.Object, id, key) || budget.Check([]byte(value)) != nil || yaml.Unmarshal([]byte(value), &document) != nil {
				return standin.Text(value)
			}
			if id.GroupKind == flux.SecretKind {
				v.Env.Ledger.AddSecrets(mask.Strings(document)...)
			}
			standIn, _ := json.Marshal(r.public().StandIn(document)) // It came from JSON.
			return string(standIn)
		})
		if err != nil {
			return err
		}
	}
	r.undecrypted = r.undecrypted || len(inputs.Undecrypted) > 0
	if r.Values, err = inputs.Real.Values(ctx, r.Object); err != nil {
		return r.unlessUndecrypted(err)
	}
	if r.standIn != nil {
		references := r.Object.DeepCopy()
		references.Spec.Values = r.standIn.Spec.Values
		// A path that a secret has made would show as keys.
		for i := range min(len(references.Spec.ValuesFrom), len(r.standIn.Spec.ValuesFrom)) {
			references.Spec.ValuesFrom[i].TargetPath = r.standIn.Spec.ValuesFrom[i].TargetPath
		}
		if r.standInValues, err = inputs.StandIns.Values(ctx, references); err != nil {
			r.standIn = nil
		}
	}
	return nil
}

// readsAsFile reports whether a release reads an entry as a file of values, and never as one value.
func readsAsFile(hr *helmv2.HelmRelease, id flux.ID, key string) (reads bool) {
	for _, ref := range hr.Spec.ValuesFrom {
		if ref.Kind == id.Kind && ref.Name == id.Name && ref.GetValuesKey() == key {
			if ref.TargetPath != "" {
				return false
			}
			reads = true
		}
	}
	return reads
}

// preserved returns what an upgrade keeps of the deployed revision, and its stand-in. Both are nil without preserveValues.
func (r *release) preserved() (kept, standIn *job.Preserved) {
	if r.installs() || !r.Object.GetUpgrade().PreserveValues {
		return nil, nil
	}
	deployed, public := r.stored.Deployed, r.public()
	values, _ := public.StandIn(deployed.Values).(map[string]any)
	defaults, _ := public.OnlyIn(deployed.Chart.Defaults).(map[string]any)
	return &job.Preserved{Values: job.EncodeValues(deployed.Values), Defaults: job.EncodeValues(deployed.Chart.Defaults)},
		&job.Preserved{Values: job.EncodeValues(values), Defaults: job.EncodeValues(defaults)}
}
