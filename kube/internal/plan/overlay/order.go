package overlay

import (
	"slices"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// Order returns who goes first at this merge.
func (o *Overlay) Order() *order.Graph { return o.order() }

// FreshOrder returns who goes first when every owner starts anew, as on a rebuilt cluster.
func (o *Overlay) FreshOrder() *order.Graph { return o.freshOrder() }

func (o *Overlay) graph(fresh bool) *order.Graph {
	nodes := make(map[flux.ID]order.Node, len(o.live))
	for _, id := range o.OwnerIDs() {
		node, v := order.Node{Spec: o.spec(id), Deleted: !o.Exists(id)}, o.verdicts[id]
		if node.Spec == nil {
			continue
		}
		if !fresh {
			node.Live = o.live[id]
			node.Respecified = slices.ContainsFunc(o.changes[effect.OnLocal(id)], func(e *effect.Effect) bool { return e.Alters(effect.InSpec()) })
		}
		if v != nil {
			node.Deleted, node.Waits = node.Deleted && !v.Behind, slices.Clone(v.Waits)
		}
		if v != nil && !fresh {
			node.Waits = append(node.Waits, o.Reads(v)...)
		}
		if made := o.madeAt(node.Spec); node.Live == nil && made.Owner != id && !node.Spec.Kind().InstallsFlux && (fresh || v == nil) {
			node.Waits = append(node.Waits, order.Wait{Stage: order.Start, For: made, Bond: order.Must})
		}
		nodes[id] = node
	}
	return order.New(nodes)
}

// spec returns what an owner reconciles by.
func (o *Overlay) spec(id flux.ID) *flux.Owner {
	spec, v := o.Owner(id), o.verdicts[id]
	if v != nil && v.Behind {
		spec = v.Owner
	}
	if spec != nil && spec.Suspended && v != nil && v.Outcome != result.Suspended { // It is deleted, or planned as if it were resumed.
		spec = new(*spec)
		spec.Suspended = false
	}
	return spec
}

// madeAt returns the step at which an owner's parent applies it.
func (o *Overlay) madeAt(owner *flux.Owner) order.Step {
	if declared := o.declared[effect.Key{ID: owner.ID}]; len(declared) > 0 {
		return declared[0].At
	}
	return order.Step{Owner: owner.Parent, Stage: flux.LastStage}
}

// Reads returns the steps of other owners that a verdict rests on.
func (o *Overlay) Reads(v *effect.Verdict) (waits []order.Wait) {
	id, kind := v.Owner.ID, v.Owner.Kind()
	for _, e := range v.Deps {
		own := e.ID == id
		if e.Owner == id || own && !e.Alters(effect.BearsOnBuild) {
			continue
		}
		wait := order.Wait{Stage: order.Start, For: o.stepOf(e)}
		switch {
		case kind.InstallsFlux: // Its root would otherwise wait for all that lies between the two.
		case own && (e.Action != result.Update || !kind.AppliesOldSpec):
			wait.Bond = order.Must
		// Definitions order nothing, since even an owner that fails applies them.
		case e.At.Stage >= flux.LastStage && (e.Action == result.Create || e.Action != result.Delete && !kind.AppliesOldSpec):
			wait.Bond = order.Follows
		}
		waits = append(waits, wait)
	}
	return waits
}

// stepOf returns when an effect takes place that was read from an earlier overlay.
func (o *Overlay) stepOf(read *effect.Effect) order.Step {
	for _, e := range o.changes[effect.On(read.Key)] {
		if e.Owner == read.Owner && e.Digest == read.Digest {
			return e.At
		}
	}
	return read.At
}

// Stops returns the owners that stop for a cause of their own: by their verdicts or, where they have none, by their live status.
func (o *Overlay) Stops() order.Stops {
	stops, graph := order.Stops{}, o.Order()
	for _, id := range o.OwnerIDs() {
		spec, v, today := o.spec(id), o.verdicts[id], o.live[id]
		stop := order.Stop{Stage: order.Build, By: id, Today: today != nil && (today.Failing || today.Waiting)}
		switch {
		case spec == nil:
			continue
		case v != nil && v.Blocked, (v != nil || spec.Waiting) && (len(graph.Missing(id)) > 0 && !o.MayGainDependency(id) || graph.Cycle(id) != nil):
			stop.Stage, stop.Cause = order.Start, order.WaitsInVain
		case v != nil && v.Outcome == result.Failed:
			stop.Stage = v.FailedAt
		case spec.Failing && (v == nil || spec.Suspended):
			if spec.FailsLate {
				stop.Stage = order.Ready
			}
		case spec.Suspended:
			stop.Cause = order.Suspended
		default:
			continue
		}
		stops[id] = stop
	}
	return stops
}

// Run returns how far every owner gets.
func (o *Overlay) Run() order.Stops { return o.run() }

// MayGainDependency reports whether an owner's missing dependencies may come from one that could not be rendered.
func (o *Overlay) MayGainDependency(id flux.ID) bool {
	return slices.ContainsFunc(o.Suppliers(), func(s Supplier) bool {
		return s.Unknown && flux.KindOf(s.Owner.GroupKind).MakesOwners && s.Owner != id && !o.Order().May(order.StartOf(id), order.StartOf(s.Owner))
	})
}
