package kube

import (
	"context"
	"encoding/hex"
	"slices"

	"github.com/go-logr/logr"

	"github.com/preflux/preflux/kube/internal/memo"
)

// A Mark stands for how far one of Flux's objects has got, and names nothing.
// A plan is outdated once one of its [ClusterPlan.Marks] no longer holds.
type Mark string

// Marks returns those that hold on a cluster now. With [Settings.Watch], that takes no request.
func (p *Planner) Marks(ctx context.Context, cluster Cluster) (map[Mark]bool, error) {
	digests, err := p.engine.Marks(logr.NewContext(ctx, logr.Discard()), cluster.target())
	holds := map[Mark]bool{}
	for _, mark := range marksOf(digests) {
		holds[mark] = true
	}
	return holds, err
}

func marksOf(digests []memo.Digest) (marks []Mark) {
	for _, digest := range digests {
		marks = append(marks, Mark(hex.EncodeToString(digest[:8])))
	}
	slices.Sort(marks)
	return marks
}
