package apply

import (
	"cmp"
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/cluster/policy"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// atStep turns the server's answer, which is about today's cluster, into the one that it gives at the object's step.
func (o *object) atStep(ctx context.Context, answer dryrun.Result) (dryrun.Result, error) {
	answer, err := o.underAdmission(ctx, answer)
	if err != nil {
		return answer, err
	}
	refusal := cmp.Or(answer.Forced, answer.Refusal)
	if refusal == nil {
		return (&sight{object: o, certain: true}).withoutExpansion(answer), nil
	}
	if o.admittedLater(answer.Refusal) {
		return dryrun.Result{After: o.Manifest.Real, BySchema: true, Recreated: answer.Recreated}, nil
	}
	s := &sight{object: o, certain: answer.Forced != nil} // Force does not wait for a second try.
	switch message := refusal.Error(); {
	case o.GroupKind == flux.ServiceKind && strings.Contains(message, "provided port is already allocated"):
		return s.withFreedPorts(ctx, answer)
	case o.GroupKind == flux.ClaimKind && strings.Contains(message, "must support resize"):
		return s.withExpansion(ctx, answer)
	case answer.Refusal != nil:
		return s.withAdmission(ctx, answer)
	}
	return answer, nil
}

// A sight is the cluster as an object meets it. It is a [policy.Reader].
type sight struct {
	*object
	// certain is set if only the effects count that must come first. Otherwise an owner gets past an obstacle by trying again.
	certain bool
	// seen holds the effects that a listing has shown.
	seen []*effect.Effect
}

// earlier returns the effects on a kind's objects that do not wait for this one.
func (s *sight) earlier(kind schema.GroupKind) []*effect.Effect {
	a, graph := s.applier, s.applier.View.Overlay.Order()
	others := slices.DeleteFunc(slices.Clone(a.View.Lookup(effect.AllOf(s.Host, kind))), func(e *effect.Effect) bool { return e.Owner == s.Owner })
	return slices.DeleteFunc(append(others, a.Verdict.Effects...), func(e *effect.Effect) bool {
		return e.GroupKind != kind || !e.Changes() || !graph.Must(e.At, s.At) && (s.certain || e.Owner == s.Owner || graph.May(s.At, e.At))
	})
}

// restOn records that the object gets through only after some effects. Helm does not try again, so it races those that it does not wait for.
func (s *sight) restOn(effects ...*effect.Effect) {
	a := s.applier
	for _, e := range effects {
		if a.View.Use(e); s.Owner.GroupKind == flux.HelmReleaseKind && !a.View.Overlay.Order().Must(e.At, s.At) {
			a.Race(effect.Race{Case: fact.Obstacle, Other: e.Owner, Fails: true, Unchecked: true})
		}
	}
}

func (s *sight) List(ctx context.Context, kind schema.GroupKind, namespace string) ([]*unstructured.Unstructured, error) {
	objects, err := s.applier.Cluster().List(ctx, kind, namespace)
	effects := slices.DeleteFunc(s.earlier(kind), func(e *effect.Effect) bool { return namespace != "" && e.Namespace != namespace })
	s.seen = append(s.seen, effects...)
	return effect.LayOver(objects, effects), err
}

func (s *sight) Get(ctx context.Context, id flux.ID) (*unstructured.Unstructured, error) {
	for _, e := range s.earlier(id.GroupKind) {
		if e.ID == id {
			s.seen = append(s.seen, e)
			return e.After.Real, nil
		}
	}
	return s.applier.Cluster().Get(ctx, id)
}

func (s *sight) Namespaced(kind schema.GroupKind) bool { return s.applier.Cluster().Namespaced(kind) }

// withFreedPorts judges a Service without the node ports that earlier steps take from other Services.
func (s *sight) withFreedPorts(ctx context.Context, answer dryrun.Result) (dryrun.Result, error) {
	var paths []diff.Path
	for _, e := range s.earlier(flux.ServiceKind) {
		held, kept := cluster.NodePorts(e.Live), cluster.NodePorts(e.After.Real)
		for port, path := range cluster.NodePorts(s.Manifest.Real) {
			if held[port] != nil && kept[port] == nil {
				s.restOn(e)
				paths = append(paths, path)
			}
		}
	}
	if len(paths) == 0 {
		return answer, nil
	}
	return s.withValue(ctx, nil, paths...)
}

// withExpansion judges a claim at its present size, if an earlier step lets its class expand.
func (s *sight) withExpansion(ctx context.Context, answer dryrun.Result) (dryrun.Result, error) {
	if expands, changed := s.classExpands(); !changed || !expands {
		return answer, nil
	}
	s.restOn(s.seen...)
	present, _ := claimSize.Get(s.Live.Object)
	return s.withValue(ctx, present, claimSize)
}

// withoutExpansion refuses a claim's new size if an earlier step keeps its class from expanding.
func (s *sight) withoutExpansion(answer dryrun.Result) dryrun.Result {
	resized := func(field diff.Field) bool { return field.Path.Pointer() == claimSize.Pointer() }
	if s.GroupKind != flux.ClaimKind || s.Live == nil || answer.Recreated || !slices.ContainsFunc(answer.Fields, resized) {
		return answer
	}
	if expands, changed := s.classExpands(); changed && !expands {
		s.restOn(s.seen...)
		return dryrun.Result{Refusal: apierrors.NewBadRequest("its storage class does not allow it to grow, once an earlier step of this change is applied")}
	}
	return answer
}

var claimSize = diff.Keys("spec", "resources", "requests", "storage")

// classExpands reports whether an earlier step changes the class of a live claim, and whether that then allows expansion.
func (s *sight) classExpands() (expands, changed bool) {
	for _, e := range s.earlier(flux.StorageClassKind) {
		if e.Name == flux.StringAt(s.Live, "spec", "storageClassName") {
			s.seen = append(s.seen, e)
			return e.After.Real != nil && e.After.Real.Object["allowVolumeExpansion"] == true, true
		}
	}
	return false, false
}

// withValue has the server judge the object with another value in some fields, or with none, and then puts the manifest's values back.
func (s *sight) withValue(ctx context.Context, value any, paths ...diff.Path) (dryrun.Result, error) {
	set := func(object *unstructured.Unstructured, path diff.Path, value any) {
		parent, _ := path[:len(path)-1].Get(object.Object)
		if fields, found := parent.(map[string]any); found && value != nil {
			fields[path[len(path)-1].Key] = value
		} else {
			delete(fields, path[len(path)-1].Key)
		}
	}
	trial, e, m, desired := *s.object, *s.Effect, *s.Manifest, s.Manifest.Real.DeepCopy()
	for _, path := range paths {
		set(desired, path, value)
	}
	m.Object, e.Manifest, trial.Effect = mask.New(desired, m.StandIn), &m, &e
	answer, err := trial.asFlux(ctx)
	if answer.After != nil {
		for _, path := range paths {
			wanted, _ := path.Get(s.Manifest.Real.Object)
			set(answer.After, path, wanted)
		}
		answer.Fields = dryrun.Fields(s.Live, answer.After)
	}
	return answer, err
}

// withAdmission judges an object again if an earlier step changes what admission may have refused it for.
// A policy can be evaluated. Of anything else, preflux can only tell that it does not know.
func (s *sight) withAdmission(ctx context.Context, answer dryrun.Result) (dryrun.Result, error) {
	refusal := admission.Read(answer.Refusal, s.Namespace)
	if refusal.Temporary || refusal.Cause == admission.Missing || refusal.Cause == admission.Invalid && !strings.Contains(refusal.Message, "already allocated") {
		return answer, nil
	}
	var sure bool
	if refusal.Cause == admission.Policy {
		denied, err := s.denies(ctx, s)
		if denied || fault.Is(err, fault.Temporary) {
			return answer, err
		}
		// preflux's own answer counts only if it comes to the server's on today's cluster.
		if err == nil && len(s.seen) > 0 {
			sure, _ = s.denies(ctx, s.applier.Cluster())
		}
	} else {
		if refusal.By.Name != "" {
			_, _ = s.Get(ctx, refusal.By) // Only a changed one matters.
		}
		for _, e := range s.earlier(s.GroupKind) {
			if e.Live != nil && (s.applier.View.Overlay.Order().Must(e.At, s.At) || strings.Contains(refusal.Message, e.Namespace+"/"+e.Name)) {
				s.seen = append(s.seen, e)
			}
		}
	}
	if len(s.seen) == 0 {
		return answer, nil
	}
	s.restOn(s.seen...)
	unsure := result.Note{
		Kind: fact.NotVerified, Hint: redact.Const("Merge that change first, and check this one again."),
		Detail: redact.Sprintf("the cluster refuses it today, and may accept it once %s has changed", redact.Object(s.seen[0].ID)),
	}
	if sure {
		unsure = result.Note{}
	}
	return s.withoutServer(ctx, unsure, fault.Unverifiedf("the cluster refuses it today, and may accept it after an earlier step of this change"))
}

func (s *sight) denies(ctx context.Context, on policy.Reader) (bool, error) {
	request := policy.Request{Resource: s.Resource, Object: s.Manifest.Real, Old: s.Live, User: s.applier.sender()}
	request.Admit = s.admit
	bindings, err := policy.Load(ctx, on)
	for _, binding := range bindings {
		if refusal, err := binding.Judge(ctx, request); refusal != nil || err != nil {
			return refusal != nil, err
		}
	}
	return false, err
}
