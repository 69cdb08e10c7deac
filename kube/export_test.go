package kube

// ReachAll has the planner evaluate every owner, reached or not.
func (p *Planner) ReachAll() { p.engine.ReachAll = true }
