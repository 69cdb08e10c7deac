package kube

import "github.com/preflux/preflux/kube/internal/cloud"

// Identity lets a test play the clouds.
func (p *Planner) Identity() *cloud.Identity { return p.logins.Cloud }

// ReachAll has the planner evaluate every owner, reached or not.
func (p *Planner) ReachAll() { p.engine.ReachAll = true }
