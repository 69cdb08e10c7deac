// Package kube predicts what Flux will do to a cluster when a change is merged.
package kube

import (
	"context"
	"errors"
)

// A Planner makes plans. It is safe for concurrent use.
type Planner struct{}

// NewPlanner returns a Planner, which must be closed.
func NewPlanner(Settings) (*Planner, error) { return &Planner{}, nil }

// Plan merges the request's revisions and plans the result on each cluster.
// It fails if there is nothing to plan, as after a merge conflict; the error
// then names the cause and the fix, and holds no secret. A fault of one
// cluster, or a timeout, is in that cluster's [ClusterPlan.Err].
func (p *Planner) Plan(context.Context, Request) (*Plan, error) {
	return nil, errors.New("not written yet")
}

// Close ends the workers and the watches.
func (p *Planner) Close() {}

// ServeWorker does not return if this process was started as a render worker.
// A program that plans calls it first in main, and a test in TestMain.
func ServeWorker() {}
