package helm

import (
	"regexp"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
)

var (
	sinceHelm4       = regexp.MustCompile(`\{\{-?\s*(?:[^/}\s][^}]*?)?\b(mustToYaml|mustToToml)\b`)
	durationFunction = regexp.MustCompile(`function "(mustToDuration|duration[A-Z]\w+)" not defined`)
)

// checkFunctions returns a lasting limit if a chart calls a function that the cluster's Helm lacks.
func checkFunctions(c *chart.Chart, helm flux.Helm) error {
	if !helm.Three {
		return nil
	}
	for _, file := range c.Templates {
		if call := sinceHelm4.FindSubmatch(file.Data); call != nil {
			return fault.Unverifiedf("the chart seems to call %s, which Helm 3 lacks, so it will probably fail", call[1]).
				Fix("Choose a version of the chart that Helm 3 can render, or upgrade to Flux 2.8 first.")
		}
	}
	for _, dependency := range c.Dependencies() {
		if err := checkFunctions(dependency, helm); err != nil {
			return err
		}
	}
	return nil
}

// laterFunction returns a lasting limit if the engine has failed on a function that the cluster's Helm has.
func laterFunction(err error, helm flux.Helm) error {
	if call := durationFunction.FindStringSubmatch(err.Error()); call != nil && helm.HasDurationFunctions {
		return fault.Unverifiedf("the chart calls %s, which the cluster's Helm has and preflux's lacks", call[1])
	}
	return nil
}

// withLastNewline ends a document of a file as the cluster's Helm does. That counts if it ends in a block scalar.
func withLastNewline(document string, last bool, file string, helm flux.Helm) string {
	switch {
	case helm.Three:
		return strings.TrimSpace(document) + "\n"
	case helm.Other && (!last || !strings.HasSuffix(file, document)):
		return document + "\n"
	default:
		return document
	}
}
