// Package pods finds the workloads whose controllers will not get their Pods admitted.
//
// It makes the Pod that a controller would make, and has the server dry-run it.
// The server knows only today's constraints, so those that the change alters
// are judged here instead. Quota always is, since it depends on the whole rollout.
//
// It does not judge the ReplicaSets and Jobs that Deployments and CronJobs make, or the claims
// of ephemeral volumes. No webhook is asked about a Pod that today's constraints refuse first.
package pods

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/preflux/preflux/kube/internal/cluster/admission"

	"golang.org/x/sync/errgroup"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/plan/after"
)

// parallel bounds the namespaces, and the workloads in each, that are judged at once.
const parallel = 8

// Check is an [after.Check]. It sends no request unless a workload or a constraint changes.
func Check(ctx context.Context, c *after.Cluster) (findings []after.Finding, err error) {
	for _, s := range sitesOf(c) {
		found, err := s.check(ctx)
		if findings = append(findings, found...); err != nil {
			return findings, err
		}
	}
	return findings, nil
}

func (s *site) check(ctx context.Context) ([]after.Finding, error) {
	members, limits, err := s.members(ctx)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(members))
	s.merge.Live.WillList(admission.QuotaKind, len(names))
	findings := make([][]after.Finding, len(names))
	err = each(names, func(i int, name string) (err error) {
		findings[i], err = s.checkNamespace(ctx, name, members[name])
		return err
	})
	return append(slices.Concat(findings...), limits...), err
}

// checkNamespace judges some workloads after the change and, if any is refused, without it too.
func (s *site) checkNamespace(ctx context.Context, name string, members []*member) (findings []after.Finding, err error) {
	merged := s.merge.namespace(name, len(s.tighteningIn(name)) > 0)
	trials, err := merged.judge(ctx, members)
	var before []*trial
	if err == nil && slices.ContainsFunc(trials, func(t *trial) bool { return t.refusal != nil }) && !s.cluster.Env.Mode.Audit {
		before, err = s.base.namespace(name, true).judge(ctx, members)
	}
	if err != nil {
		return nil, err
	}
	for i, t := range trials {
		was := &trial{}
		if before != nil {
			was = before[i]
		}
		found, err := s.report(ctx, merged, t, was)
		if err != nil {
			return findings, err
		}
		findings = append(findings, found...)
	}
	return findings, nil
}

// judge returns a trial for each member. It fails only on a temporary error.
func (n *namespace) judge(ctx context.Context, members []*member) ([]*trial, error) {
	trials := make([]*trial, len(members))
	err := each(members, func(i int, m *member) error {
		trials[i] = n.newTrial(m)
		return trials[i].settle(n.try(ctx, trials[i]))
	})
	if err != nil {
		return nil, err
	}
	if err = n.judgeQuotas(ctx, trials); fault.Is(err, fault.Unverified) {
		for _, t := range trials {
			if t.pod != nil {
				t.limit = cmp.Or(t.limit, err)
			}
		}
	}
	return trials, fault.IfTemporary(err)
}

// each works on the items side by side. Whichever ends first, it returns a temporary error, or else the first item's.
func each[T any](items []T, do func(int, T) error) error {
	errs := make([]error, len(items))
	var running errgroup.Group
	running.SetLimit(parallel)
	for i, item := range items {
		running.Go(func() error {
			errs[i] = fault.RecoverPanic(func() error { return do(i, item) })
			return fault.IfTemporary(errs[i])
		})
	}
	return cmp.Or(running.Wait(), cmp.Or(errs...))
}
