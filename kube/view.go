package kube

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// A view is the repository and the cluster on one side of the change. It
// records what is looked up, so that the reader can be evaluated again when that changes.
type view struct {
	*run
	world *world
	// onBase hides the change: the view has the base's files, and only the effects that are drift.
	onBase bool
	// reader is the owner that is evaluated with it, if there is one.
	reader flux.ID
	// explaining lists the owners that are being built to explain a live object.
	explaining []flux.ID

	// remade lists the inputs that were read as they are, although a controller may make them anew.
	remade []flux.ID

	lock sync.Mutex
	seen map[key]digest
	used []*effect
}

func (r *run) view(w *world, onBase bool) *view {
	return &view{run: r, world: w, onBase: onBase, seen: map[key]digest{}}
}

// lookup returns the effects under a key.
func (v *view) lookup(k key) []*effect {
	v.lock.Lock()
	defer v.lock.Unlock()
	if _, known := v.seen[k]; !known {
		v.seen[k] = v.world.fingerprint(k)
	}
	effects := v.world.changes[k]
	if v.onBase {
		return slices.DeleteFunc(slices.Clone(effects), func(e *effect) bool { return !e.drift })
	}
	return effects
}

// effectsOf stands for all that some owners change on this side.
func (v *view) effectsOf(owners map[flux.ID]bool) []string {
	var all []string
	for k, effects := range v.world.changes {
		for _, e := range effects {
			if k == e.key && owners[e.owner] && (e.drift || !v.onBase) {
				all = append(all, fmt.Sprint(e.key, e.digest))
			}
		}
	}
	slices.Sort(all)
	return all
}

// use records that the reader's result rests on an effect.
func (v *view) use(e *effect) {
	v.lock.Lock()
	defer v.lock.Unlock()
	if !slices.Contains(v.used, e) {
		v.used = append(v.used, e)
	}
}

// changed returns the effect that changes an object of the home cluster, or nil.
func (v *view) changed(id flux.ID) *effect {
	effects := v.lookup(key{ID: id})
	if len(effects) == 0 {
		return nil
	}
	v.use(effects[0])
	return effects[0]
}

// object returns an object of the home cluster as it is on this side, or nil.
func (v *view) object(ctx context.Context, id flux.ID) (*unstructured.Unstructured, error) {
	if e := v.changed(id); e != nil {
		return e.result.Real, nil
	}
	return v.get(ctx, v.home, id)
}

// An input is an object that an owner is built from.
type input struct {
	mask.Object
	// blind is set if its secret parts are made up, for want of a key.
	blind bool
}

// input is [view.object] with the origin of each value. It is zero if there is no such object.
func (v *view) input(ctx context.Context, id flux.ID) (input, error) {
	if e := v.changed(id); e != nil {
		return input{e.result, e.blind}, nil
	}
	live, err := v.get(ctx, v.home, id)
	if live == nil || err != nil {
		return input{}, err
	}
	explained, err := v.explain(ctx, live)
	return input{Object: explained}, err
}

// suspectIn returns the parts of an object in which a value is secret unless Git explains it.
func suspectIn(id flux.ID) []diff.Path {
	switch id.GroupKind {
	case flux.KustomizationKind:
		return []diff.Path{diff.Keys("spec", "postBuild", "substitute")}
	case flux.HelmReleaseKind:
		return []diff.Path{diff.Keys("spec", "values")}
	case flux.ConfigMapKind:
		return []diff.Path{diff.Keys("data")}
	default:
		return nil
	}
}

// explain finds the origin of a live object's values, by building the owner
// that applied it as the base has it. That owner may have put a secret there long ago.
func (v *view) explain(ctx context.Context, live *unstructured.Unstructured) (mask.Object, error) {
	id := flux.IDOf(live)
	suspect := slices.DeleteFunc(suspectIn(id), func(path diff.Path) bool {
		_, present := path.Get(live.Object)
		return !present
	})
	producer := flux.OwnerIn(live.GetLabels())
	if id.GroupKind == flux.SecretKind || v.owners[producer] == nil || slices.Contains(v.explaining, producer) ||
		len(suspect) == 0 && !v.mayPassSecrets(producer) {
		return mask.Carry(live, mask.Object{}, suspect...), nil
	}
	built, err := v.buildLive(ctx, producer)
	if fault.Is(err, fault.Passing) {
		return mask.Object{}, err
	}
	var from mask.Object
	// The producer may also have put a secret into the fields that shape a build.
	shaping := []string{"patches", "images", "postRenderers", "commonMetadata"}
	if m := built.find(id); m != nil {
		from, shaping = m.Object, append(shaping, "path", "targetNamespace", "namePrefix", "nameSuffix", "releaseName")
	}
	for _, field := range shaping {
		if id.IsOwner() && v.mayPassSecrets(producer) {
			suspect = append(suspect, diff.Keys("spec", field))
		}
	}
	return mask.Carry(live, from, suspect...), nil
}

// buildLive builds a live owner as the base has it.
func (v *view) buildLive(ctx context.Context, id flux.ID) (*build, error) {
	past := v.view(&world{live: v.owners}, true)
	past.explaining = append(slices.Clip(v.explaining), id)
	return past.build(ctx, id)
}

// vouch finds out which names of a producer's objects must be masked, ahead of naming one that the change does not touch.
func (v *view) vouch(ctx context.Context, producer, id flux.ID) {
	if v.owners[producer] == nil || !v.mayPassSecrets(producer) {
		return
	}
	if built, _ := v.buildLive(ctx, producer); built.find(id) == nil { // Without a build, the nets have a look.
		v.names.distrust(id)
	}
}

// mayPassSecrets reports whether a secret can flow into what a live owner applies.
func (v *view) mayPassSecrets(id flux.ID) bool {
	past := world{live: v.owners}
	return slices.ContainsFunc(append(past.ancestors(id), id), func(id flux.ID) bool { return v.owners[id].HandlesSecrets })
}

// controller returns the version and flags of the controller for an owner.
func (v *view) controller(owner flux.ID) flux.Controller {
	name := flux.ControllerOf(owner.GroupKind)
	return v.controllerAfter(name, v.lookup(controllerNamed(name)))
}

// controllerAfter returns a controller as some effects leave it.
func (in installation) controllerAfter(name string, effects []*effect) flux.Controller {
	controller := in.controllers[name]
	for _, e := range effects {
		switch {
		case e.action == Delete:
		case e.GroupKind == flux.InstanceKind:
			controller = controller.In(name, stringAt(e.result.Real, "spec", "distribution", "version"))
		default:
			controller = flux.ReadController(e.result.Real)
		}
	}
	return controller
}

// unlessDenied turns the refusal of preflux's own identity into a lasting limit.
func unlessDenied(err error, resource cluster.Resource) error {
	if !cluster.Denied(err) {
		return err
	}
	name := resource.Name
	if resource.Group != "" {
		name += "." + resource.Group
	}
	return fault.Unverifiedf("preflux's own role does not cover %s", name).Fix(widenRole)
}

const widenRole = "Run `preflux rbac` for a role that lists the cluster's resources, and apply it."
