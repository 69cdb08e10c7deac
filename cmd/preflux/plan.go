package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/cmd/preflux/internal/config"
	"github.com/preflux/preflux/cmd/preflux/internal/terminal"
	"github.com/preflux/preflux/kube"
)

const exitCodes = `Exit code 0: the check would pass. 1: an error finding fails it.
2: preflux could not check. 3: a finding needs a person; see --accept.`

func newPlanCommand() *cobra.Command {
	var flags planFlags
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what Flux will do once a change is merged",
		Long: `Plan merges --head into --base, renders the Kustomizations and HelmReleases that
the change reaches, and has the cluster dry-run them as Flux would apply them.

` + exitCodes,
		Example: `  # The working tree against the remote's default branch, on the current cluster.
  preflux plan

  # A branch, on another cluster, as the comment that a pull request would get.
  preflux plan --base main --head bump-shop --context production --output markdown

  # On a cluster that does not follow the repository yet.
  preflux plan --root clusters/staging

  # With the service's settings, on all of this repository's clusters.
  preflux plan --config preflux.yaml --output json`,
		RunE: flags.run,
	}
	flags.register(cmd)
	return cmd
}

// planFlags are the flags that plan and audit share.
type planFlags struct {
	request kube.Request
	cluster kube.Cluster
	config  string
	offline bool
	accept  bool
	output  format
	// imagesChosen is set if --check-images was given, and so outranks the configuration.
	imagesChosen bool
}

func (f *planFlags) register(cmd *cobra.Command) {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("%s takes no arguments; name revisions with --base and --head", cmd.Name())
		}
		return nil
	}
	f.output = formatText
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.request.Dir, "repo", ".", "`DIR` of the Git repository")
	flags.StringVar(&f.request.Base, "base", "", "`REV` to merge into (default: the remote's default branch)")
	flags.StringVar(&f.request.Head, "head", "", "`REV` to check (default: the working tree)")
	flags.StringVar(&f.cluster.Kubeconfig, "kubeconfig", "", "kubeconfig `FILE` (default: as kubectl finds it)")
	flags.StringVar(&f.cluster.Context, "context", "", "`NAME` of the kubeconfig's context (default: the current one)")
	flags.StringVar(&f.request.URL, "repo-url", "", "`URL` by which Flux knows the repository (default: origin's)")
	flags.StringVar(&f.request.Branch, "branch", "", "`NAME` of the branch that Flux follows, if --base is a bare commit")
	flags.StringVar(&f.request.Root, "root", "", "plan as if Flux were bootstrapped on this `PATH`")
	flags.StringVar(&f.config, "config", "", "the service's configuration `FILE`, for its settings and clusters")
	flags.BoolVar(&f.offline, "offline", false, "fetch no remote chart, base or source, and call them unverified")
	flags.BoolVar(&f.request.CheckImages, "check-images", true, "ask registries whether the new container images exist")
	flags.BoolVar(&f.accept, "accept", false, "accept the findings that need a person, so that they give exit code 0")
	flags.VarP(&f.output, "output", "o", "text, markdown, json or html")
}

func (f *planFlags) run(cmd *cobra.Command, _ []string) error {
	f.imagesChosen = cmd.Flags().Changed("check-images")
	report, err := f.check(cmd.Context(), cmd.ErrOrStderr())
	if err != nil {
		return f.output.printFault(cmd, err)
	}
	if f.accept {
		by := map[string]string{}
		for _, wait := range report.Waits() {
			by[wait.Key] = "--accept"
		}
		report = report.Accepted(by)
	}
	return f.output.print(cmd, report)
}

func (f *planFlags) check(ctx context.Context, stderr io.Writer) (*checks.Report, error) {
	if f.request.Fresh && f.request.Root == "" {
		return nil, errors.New("--fresh needs --root, the path that Flux would be bootstrapped on")
	}
	settings, request, policy, err := f.inputs(ctx)
	if err != nil {
		return nil, err
	}
	settings.DockerLogins, settings.FromWatchCache = true, true
	planner, err := kube.NewPlanner(settings)
	if err != nil {
		return nil, err
	}
	defer planner.Close()

	if terminal.Is(stderr) {
		progress := terminal.StartProgress(stderr)
		defer progress.Stop()
		request.Progress = progress.Set
	}
	plan, err := planner.Plan(ctx, request)
	if err != nil {
		return nil, err
	}
	// Without the time, equal plans print alike, and two runs can be compared.
	plan.Took = 0
	return checks.Evaluate(plan, policy), nil
}

// inputs joins the flags with the configuration, if there is one.
func (f *planFlags) inputs(ctx context.Context) (settings kube.Settings, request kube.Request, policy checks.Policy, err error) {
	request = f.request
	request.Clusters = []kube.Cluster{f.cluster}
	if f.config == "" {
		return kube.Settings{Offline: f.offline}, request, policy, nil
	}
	file, err := config.Load(f.config)
	if err != nil {
		return settings, request, policy, err
	}
	settings = file.Settings()
	settings.Offline = settings.Offline || f.offline
	if len(file.Repositories()) == 0 {
		return settings, request, policy, nil
	}

	if request.URL == "" {
		if request.URL, err = originURL(ctx, request.Dir); err != nil {
			return settings, request, policy, err
		}
	}
	repo, err := file.Repository(request.URL)
	if err != nil {
		return settings, request, policy, err
	}
	request.Clusters, request.ShowLiveValues = repo.Clusters, repo.ShowLiveValues
	if !f.imagesChosen {
		request.CheckImages = repo.CheckImages
	}
	for i := range request.Clusters {
		// The flags stand in for the cluster that the service runs in.
		if c := &request.Clusters[i]; c.Kubeconfig == "" && c.Cloud.Provider == "" {
			c.Kubeconfig, c.Context = f.cluster.Kubeconfig, cmp.Or(c.Context, f.cluster.Context)
		}
	}
	return settings, request, repo.Policy, nil
}

func originURL(ctx context.Context, dir string) (string, error) {
	url, err := exec.CommandContext(ctx, "git", "-C", dir, "config", "--get", "remote.origin.url").Output()
	if err != nil {
		return "", fmt.Errorf("found no remote named origin in %s (git: %w); name the repository with --repo-url", dir, err)
	}
	return strings.TrimSpace(string(url)), nil
}
