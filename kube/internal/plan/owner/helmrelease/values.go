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

// An entry is a key of a ConfigMap or a Secret.
type entry struct {
	flux.ID
	key string
}

// composeValues merges the release's values, and their stand-ins.
func (r *release) composeValues(ctx context.Context, v *view.View) (err error) {
	var budget anchors.Budget
	for _, ref := range r.Object.Spec.ValuesFrom {
		id := flux.NewID(schema.GroupKind{Kind: ref.Kind}, r.Object.Namespace, ref.Name)
		err := r.inputs.Read(ctx, v, id, ref.Optional, func(key, value string) string {
			var document map[string]any
			if !readsAsFile(r.Object, id, key) || budget.Check([]byte(value)) != nil || yaml.Unmarshal([]byte(value), &document) != nil {
				return standin.Text(value)
			}
			if r.secretFiles = append(r.secretFiles, entry{id, key}); id.GroupKind == flux.SecretKind {
				v.Env.Ledger.AddSecrets(mask.Strings(document)...)
			}
			standIn, _ := json.Marshal(r.public().StandIn(document)) // It came from JSON.
			return string(standIn)
		})
		if err != nil {
			return err
		}
		if key := ref.GetValuesKey(); r.inputs.Real[id][key] != r.inputs.StandIns[id][key] {
			r.secretValues = append(r.secretValues, id)
		}
	}
	if r.Values, err = r.inputs.Real.Values(ctx, r.Object); err != nil {
		return r.madeUp().Doubt(err)
	}
	if r.standIn != nil {
		if r.standInValues, err = r.standInValuesOf(ctx, r.inputs); err != nil {
			r.standIn = nil
		}
	}
	return nil
}

func (r *release) standInValuesOf(ctx context.Context, inputs view.Data) (map[string]any, error) {
	references := r.Object.DeepCopy()
	references.Spec.Values = r.standIn.Spec.Values
	// A path that a secret has made would show as keys.
	for i := range min(len(references.Spec.ValuesFrom), len(r.standIn.Spec.ValuesFrom)) {
		references.Spec.ValuesFrom[i].TargetPath = r.standIn.Spec.ValuesFrom[i].TargetPath
	}
	return inputs.StandIns.Values(ctx, references)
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
