package kube

import (
	"context"

	"github.com/preflux/preflux/kube/internal/doctor"
)

// A Diagnosis is the result of one check of a cluster.
type Diagnosis struct {
	Check string
	// Detail says what was found, if the check passes.
	Detail string
	// Err is empty if it passes. A Fix without an Err is a warning.
	Err, Fix string
}

// Diagnose checks that a cluster can be planned on for the repositories at these addresses. It writes nothing.
func (p *Planner) Diagnose(ctx context.Context, c Cluster, repositoryURLs ...string) []Diagnosis {
	var all []Diagnosis
	for _, found := range doctor.Diagnose(ctx, p.engine, c.target(), repositoryURLs) {
		all = append(all, Diagnosis(found))
	}
	return all
}

// DiagnoseRegistries checks that each login in [Settings.Registries] can be had.
func (p *Planner) DiagnoseRegistries(ctx context.Context) []Diagnosis {
	var all []Diagnosis
	for _, found := range doctor.Registries(ctx, p.logins) {
		all = append(all, Diagnosis(found))
	}
	return all
}

// DiagnoseGuard makes the one check of [Planner.Diagnose] that concerns the write guard. It fails if the cluster does not answer.
func (p *Planner) DiagnoseGuard(ctx context.Context, c Cluster) (Diagnosis, error) {
	found, err := doctor.Guard(ctx, p.engine, c.target())
	return Diagnosis(found), err
}

// Role returns, in YAML, a ClusterRole and its binding that let the service
// account preflux/preflux read and dry-run the cluster's custom resources.
//
// It leaves out what extension API servers serve, since the admission policy
// that refuses real writes may not be in force there.
func Role(ctx context.Context, c Cluster) ([]byte, error) {
	return doctor.Role(ctx, c.Kubeconfig, c.Context)
}
