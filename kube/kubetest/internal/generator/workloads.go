package generator

import "slices"

var (
	// workloadKinds lists a kind as often as it should be drawn.
	workloadKinds = []string{"Deployment", "Deployment", "Deployment", "StatefulSet", "StatefulSet", "DaemonSet", "CronJob"}
	// podKeys are the settings that decide whether a workload gets its Pods, and cannot make Flux fail.
	podKeys = []string{"image", "memory", "security", "account", "replicas", "paused"}
)

// DrawWorkloads is [Draw] for a fleet of nothing but workloads in one constrained namespace, where many more get stuck.
func DrawWorkloads(seed uint64, merges int) History {
	return draw(seed, merges, (*drawer).firstWorkloads, (*drawer).mergeWorkloads)
}

func (d *drawer) firstWorkloads() {
	d.add(kindVariables)
	d.constrain(d.add(kindNamespace), 60)
	d.add(kindApp)
	for range 2 + d.IntN(2) {
		d.addWorkload()
	}
}

func (d *drawer) addWorkload() {
	workload, namespace := d.add(pick(d, workloadKinds)), d.fleet.All(kindNamespace)[0]
	d.set(workload, keyApp, d.fleet.All(kindApp)[0].ID)
	d.set(workload, keyNamespace, namespace.ID)
	if namespace.S["level"] == "restricted" && d.chance(80) {
		d.set(workload, "security", "restricted")
	}
	for _, s := range catalog[workload.Kind] { // The server refuses some later changes to these.
		if (s.key == "strategy" || s.key == "claim") && d.chance(70) {
			d.set(workload, s.key, pick(d, slices.Concat(s.values, s.risky)))
		}
	}
}

func (d *drawer) mergeWorkloads() {
	if len(d.undo) > 0 && d.chance(80) {
		undo := d.undo
		d.undo = nil
		d.take(undo...)
		return
	}
	if d.chance(20) {
		d.constrain(d.fleet.All(kindNamespace)[0], 30)
		return
	}
	for range 1 + d.IntN(2) {
		switch workload, n := pick(d, d.fleet.All(workloadKinds...)), d.IntN(100); {
		case workload == nil || n < 8:
			d.addWorkload()
		case n < 14:
			d.take(Step{verb: remove, id: workload.ID})
		default:
			d.varyAmong(workload, slices.DeleteFunc(slices.Clone(catalog[workload.Kind]), func(s setting) bool { return !slices.Contains(podKeys, s.key) }))
		}
	}
}
