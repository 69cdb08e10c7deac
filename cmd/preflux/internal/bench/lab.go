package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/kustomize"
	"github.com/fluxcd/pkg/ssa/normalize"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/kube/kubetest"
)

// A lab is a fleet in a checkout, on a stand-in for GitHub, and reconciled in an API server.
type lab struct {
	preflux, flux string
	fleet         fleet
	dir           string
	checkout      kubetest.Repo
	cluster       *kubetest.Cluster
	// kubeconfig reaches the cluster with the fleet's delay.
	kubeconfig string
	hub        *githubtest.Server
	remote     *githubtest.Repo
	charts     *chartServer
	// versions counts the edits so far, so that no two are alike and none is answered from a cache.
	versions int
	closers  []func()
}

func openLab(ctx context.Context, o options, f fleet) (*lab, error) {
	l := &lab{preflux: o.preflux, flux: o.flux, fleet: f}
	for _, step := range []func(context.Context) error{l.startServers, l.commit, l.load} {
		if err := step(ctx); err != nil {
			l.close()
			return nil, err
		}
	}
	return l, nil
}

// close does nothing to a nil lab.
func (l *lab) close() {
	if l == nil {
		return
	}
	for _, stop := range slices.Backward(l.closers) {
		stop()
	}
}

func warn(err error) {
	if err != nil {
		log.Print(err)
	}
}

func (l *lab) startServers(ctx context.Context) (err error) {
	if l.dir, err = os.MkdirTemp("", "preflux-bench-"); err != nil {
		return err
	}
	l.closers = append(l.closers, func() { warn(os.RemoveAll(l.dir)) })
	if l.cluster, err = kubetest.Start(ctx); err != nil {
		return err
	}
	l.closers = append(l.closers, func() { warn(l.cluster.Stop()) })
	if l.kubeconfig = l.cluster.Kubeconfig; l.fleet.delay > 0 {
		l.kubeconfig = filepath.Join(l.dir, "kubeconfig")
		stop, err := moveAway(l.cluster.Kubeconfig, l.kubeconfig, l.fleet.delay)
		if err != nil {
			return err
		}
		l.closers = append(l.closers, stop)
	}
	l.charts = startChartServer()
	l.closers = append(l.closers, l.charts.Close)
	if l.hub, err = githubtest.Start(); err != nil {
		return err
	}
	l.closers = append(l.closers, l.hub.Close)
	l.remote, err = l.hub.CreateRepo(repository)
	return err
}

// commit writes the fleet and packs it, as a clone would have it.
func (l *lab) commit(ctx context.Context) error {
	files, err := l.fleet.files()
	if err = errors.Join(err, l.publish(baseVersion)); err != nil {
		return err
	}
	if l.checkout, err = kubetest.NewRepo(ctx, filepath.Join(l.dir, "fleet")); err != nil {
		return err
	}
	if err := l.git(ctx, "remote set-url origin "+l.remote.URL, "config gc.auto 0"); err != nil {
		return err
	}
	if _, err := l.checkout.Commit(ctx, "Add the fleet", l.filled(files)); err != nil {
		return err
	}
	if err := l.git(ctx, "repack -adq"); err != nil {
		return err
	}
	defer l.hub.Take() // No service is listening yet.
	return l.remote.Import(l.checkout.Dir)
}

// filled returns files with the address of the lab's charts and images in them.
func (l *lab) filled(files map[string]string) map[string]string {
	filled := map[string]string{}
	for name, text := range files {
		filled[name] = l.charts.fill(text)
	}
	return filled
}

func (l *lab) git(ctx context.Context, commands ...string) error {
	for _, command := range commands {
		if _, err := l.checkout.Git(ctx, strings.Fields(command)...); err != nil {
			return err
		}
	}
	return nil
}

// load leaves the cluster as Flux would.
func (l *lab) load(ctx context.Context) error {
	if err := l.cluster.Apply(ctx, "flux", l.fleet.bootstrap(l.remote.URL)); err != nil {
		return err
	}
	if err := l.reconcile(ctx, root, rootPath); err != nil {
		return err
	}
	err := each(ctx, l.fleet.apps, func(ctx context.Context, i int) error { return l.reconcile(ctx, appName(i), appPath(appName(i))) })
	if err != nil {
		return err
	}
	return each(ctx, l.fleet.releases, l.install)
}

// each does some work for each number below count, a few at a time.
func each(ctx context.Context, count int, work func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error { return work(ctx, i) })
	}
	return group.Wait()
}

func (l *lab) reconcile(ctx context.Context, name, path string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	built, err := kustomize.SecureBuild(l.checkout.Dir, filepath.Join(l.checkout.Dir, path), false)
	if err != nil {
		return err
	}
	text, err := built.AsYaml()
	if err != nil {
		return err
	}
	objects, err := kubetest.Objects(strings.ReplaceAll(string(text), "${DOMAIN}", domain))
	for _, object := range objects {
		if _, encrypted := object.Object["sops"]; encrypted {
			delete(object.Object, "sops")
			err = errors.Join(err, unstructured.SetNestedField(object.Object, password, "stringData", "password"))
		}
	}
	if err = errors.Join(err, normalize.UnstructuredList(objects)); err != nil {
		return err
	}
	return l.cluster.ReconcileObjects(ctx, fluxNamespace, name, objects...)
}

// newVersion returns a version that no edit has had.
func (l *lab) newVersion() string {
	l.versions++
	return fmt.Sprintf("2.%d.0", l.versions)
}

// checkOut commits the edit on a branch of its own, and leaves that in the working tree.
func (l *lab) checkOut(ctx context.Context, branch string, e edit) error {
	if err := l.git(ctx, "checkout -B "+branch+" "+kubetest.BaseBranch); err != nil {
		return err
	}
	_, err := l.checkout.Commit(ctx, "Move to "+e.version, l.filled(e.files))
	return err
}

// pause keeps the lab up until ctx ends.
func (l *lab) pause(ctx context.Context, failure error) {
	warn(failure)
	branches, err := l.checkout.Git(ctx, "branch", "--format=%(refname:short)")
	warn(err)
	fmt.Printf("\nThe fleet is up, with the branches %s. These check the one that is checked out:\n\n%s\n%s\n\nInterrupt process %d to stop.\n",
		strings.Join(strings.Fields(branches), ", "), l.planCommand(ctx), l.recursiveDiffCommand(ctx), os.Getpid())
	<-ctx.Done()
}
