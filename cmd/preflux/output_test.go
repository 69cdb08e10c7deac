package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

func TestExitCodes(t *testing.T) {
	broken := []kube.Fact{{Kind: fact.BuildFailed}}
	for name, test := range map[string]struct {
		cluster kube.ClusterPlan
		want    error
	}{
		"a warning passes":                   {kube.ClusterPlan{Facts: []kube.Fact{{Kind: fact.HandEditRemoved}}}, nil},
		"a loss of data waits":               {kube.ClusterPlan{Facts: []kube.Fact{{Kind: fact.DataDeleted}}}, exitWaiting},
		"an error fails":                     {kube.ClusterPlan{Facts: broken}, exitFailed},
		"a fault outranks an error":          {kube.ClusterPlan{Facts: broken, Err: "timed out"}, exitUnchecked},
		"an optional cluster's fault passes": {kube.ClusterPlan{Optional: true, Err: "timed out"}, nil},
	} {
		for _, output := range []format{formatText, formatMarkdown, formatJSON, formatHTML} {
			var stdout, stderr strings.Builder
			cmd := &cobra.Command{}
			cmd.SetOut(&stdout)
			cmd.SetErr(&stderr)
			err := output.print(cmd, checks.Evaluate(&kube.Plan{Clusters: []kube.ClusterPlan{test.cluster}}, checks.Policy{}))
			if !errors.Is(err, test.want) || stdout.Len() == 0 || (stderr.Len() > 0) != errors.Is(test.want, exitUnchecked) {
				t.Errorf("%s, as %s: got %v, want %v\nstdout: %s\nstderr: %s", name, output, err, test.want, &stdout, &stderr)
			}
		}
	}
}
