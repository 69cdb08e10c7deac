// Package controllers runs the real controllers of Flux and Kubernetes against a test cluster, and
// waits for them to finish.
package controllers

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	appsv1 "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"
	metav1 "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/kubetest/internal/githost"
	"github.com/preflux/preflux/kube/kubetest/internal/index"
	"github.com/preflux/preflux/kube/kubetest/internal/state"
	"github.com/preflux/preflux/kube/kubetest/internal/tether"
)

// Namespace is where Flux is installed.
const Namespace = "flux-system"

const manager = client.FieldOwner("kubetest")

// Options describe a cluster, and the controllers to run against it.
type Options struct {
	// Config and the file Kubeconfig are an administrator's.
	Config     *rest.Config
	Kubeconfig string
	// Find returns the path of a program.
	Find func(name string) (string, error)
	// Workloads adds Kubernetes' controllers that make Pods, and a node on which admitted Pods are ready at once.
	Workloads bool
	// Flags holds more flags for Flux's controllers, by name.
	Flags map[string][]string
	// PartOf names the part of the cluster that an object is in. If it is nil, all are in the part "".
	PartOf func(state.Object) string
	// Kubernetes, if set, is from [StartKubernetes], and takes the place of new controllers of Kubernetes.
	Kubernetes *Set
}

// ErrUnknownFlag is in the error of a wait that ended since a controller has refused a flag or a feature gate.
var ErrUnknownFlag = errors.New("it does not know one of its flags")

var unknownFlag = regexp.MustCompile(`unknown flag|feature-gate '\w+' not supported`)

// A Set is running controllers. Its parts of the cluster can be used concurrently.
type Set struct {
	Git   *githost.Host
	Index *index.Index

	options Options
	client  client.Client
	// dir holds the controllers' files, and storage is the address at which source-controller serves its artifacts.
	dir, storage string
	processes    []process
	// life ends when the set is stopped, or with the error of a controller that has exited.
	life context.Context
	end  context.CancelCauseFunc
}

type process struct {
	name   string
	cmd    *exec.Cmd
	exited chan struct{}
}

// StartKubernetes starts Kubernetes' controllers alone, without those of workloads. They are slow to
// start and outlast a reset of the cluster, so one set after another can use them.
func StartKubernetes(ctx context.Context, options Options) (*Set, error) {
	return begin(ctx, options, (*Set).startKubernetes)
}

// Start starts Kubernetes' controllers and source-controller. Nothing is applied before [Set.StartOwners].
func Start(ctx context.Context, options Options) (*Set, error) {
	if options.PartOf == nil {
		options.PartOf = func(state.Object) string { return "" }
	}
	return begin(ctx, options, (*Set).start)
}

func begin(ctx context.Context, options Options, start func(*Set, context.Context) error) (_ *Set, err error) {
	s, life := &Set{options: options}, context.WithoutCancel(ctx)
	if options.Kubernetes != nil {
		life = options.Kubernetes.life
	}
	if s.client, err = client.New(options.Config, client.Options{}); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "controllers-"); err != nil {
		return nil, err
	}
	s.life, s.end = context.WithCancelCause(life)
	if s.Git, err = githost.Start(s.dir); err == nil {
		err = start(s, ctx)
	}
	if err != nil {
		s.Stop()
		return nil, fmt.Errorf("starting controllers: %w", err)
	}
	return s, nil
}

func (s *Set) start(ctx context.Context) (err error) {
	if s.Index, err = index.Start(s.life, s.options.Config, s.options.PartOf, s.runPod); err != nil {
		return err
	}
	if err := s.client.Apply(ctx, corev1.Namespace(Namespace), manager); err != nil {
		return err
	}
	if s.options.Kubernetes == nil {
		if err := s.startKubernetes(ctx); err != nil {
			return err
		}
	}
	if err := s.await(ctx, "", state.State.Unaggregated); err != nil {
		return err
	}
	for _, name := range []string{"source-controller", "kustomize-controller", "helm-controller"} {
		if err := s.declare(ctx, name); err != nil {
			return err
		}
	}
	if s.storage, err = freeAddress(); err != nil {
		return err
	}
	artifacts, err := os.MkdirTemp(s.dir, "artifacts-")
	if err != nil {
		return err
	}
	return s.runFlux("source-controller", "--storage-path="+artifacts, "--storage-addr="+s.storage, "--storage-adv-addr="+s.storage)
}

// StartOwners starts kustomize-controller and helm-controller, unless they run.
func (s *Set) StartOwners() error {
	return errors.Join(s.startOwner("kustomize-controller"), s.startOwner("helm-controller"))
}

func (s *Set) startOwner(name string) error {
	if slices.ContainsFunc(s.processes, func(p process) bool { return p.name == name }) {
		return nil
	}
	return s.runFlux(name, "--requeue-dependency=2s")
}

// Kubeconfig returns the path of an administrator's kubeconfig file.
func (s *Set) Kubeconfig() string { return s.options.Kubeconfig }

// RunsWorkloads reports whether workloads get Pods.
func (s *Set) RunsWorkloads() bool { return s.options.Workloads }

// Portable returns a text without this set's folder and address. Nothing listens on port 1, so a
// plan that asked for a recorded artifact would fail at once.
func (s *Set) Portable(text string) string {
	return strings.NewReplacer(s.storage, "127.0.0.1:1", s.dir, "/tmp").Replace(text)
}

// Stop ends the controllers, and removes their files.
func (s *Set) Stop() {
	s.end(nil)
	for _, p := range s.processes {
		_ = p.cmd.Process.Signal(syscall.SIGTERM) // It fails only if the process has exited.
		<-p.exited
	}
	if s.Git != nil {
		s.Git.Close()
	}
	os.RemoveAll(s.dir)
}

func (s *Set) startKubernetes(ctx context.Context) error {
	loops := []string{"namespace", "garbagecollector", "clusterrole-aggregation", "pvc-protection", "pv-protection"}
	if s.options.Workloads {
		loops = append(loops, "serviceaccount", "resourcequota", "deployment", "replicaset", "statefulset", "daemonset", "job")
		if err := s.addNode(ctx); err != nil {
			return err
		}
	}
	return s.run("kube-controller-manager", "--kubeconfig="+s.options.Kubeconfig, "--controllers="+strings.Join(loops, ","),
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500")
}

// Registry is what the image of each of Flux's controllers begins with.
const Registry = "ghcr.io/fluxcd/"

// Image returns the image that has the version of one of Flux's controllers.
func Image(find func(name string) (string, error), name string) (string, error) {
	program, err := find(name)
	if err != nil {
		return "", err
	}
	build, err := buildinfo.ReadFile(program)
	if err != nil {
		return "", err
	}
	return Registry + name + ":" + build.Main.Version, nil
}

// declare makes the Deployment in which preflux reads a controller's version and flags.
func (s *Set) declare(ctx context.Context, name string) error {
	image, err := Image(s.options.Find, name)
	if err != nil {
		return err
	}
	labels := map[string]string{"app": name}
	container := corev1.Container().WithName("manager").WithImage(image).WithArgs(s.options.Flags[name]...)
	deployment := appsv1.Deployment(name, Namespace).
		WithLabels(map[string]string{"app.kubernetes.io/component": name, "app.kubernetes.io/part-of": "flux"}).
		WithSpec(appsv1.DeploymentSpec().
			WithSelector(metav1.LabelSelector().WithMatchLabels(labels)).
			WithTemplate(corev1.PodTemplateSpec().WithLabels(labels).WithSpec(corev1.PodSpec().WithContainers(container))))
	return s.client.Apply(ctx, deployment, manager, client.ForceOwnership)
}

func (s *Set) runFlux(name string, flags ...string) error {
	common := []string{"--metrics-addr=0", "--health-addr=0", "--concurrent=8", "--interval-jitter-percentage=0"}
	return s.run(name, slices.Concat(common, flags, s.options.Flags[name])...)
}

func (s *Set) run(name string, flags ...string) error {
	program, err := s.options.Find(name)
	if err != nil {
		return err
	}
	script, err := tether.Script(s.dir, program)
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.dir, name+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(script, flags...)
	cmd.Stdout, cmd.Stderr = log, log
	// The environment holds no credentials, and keeps cloud libraries from looking for any.
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "TMPDIR=" + s.dir, "GOGC=400",
		"KUBECONFIG=" + s.options.Kubeconfig, "RUNTIME_NAMESPACE=" + Namespace,
		"AWS_EC2_METADATA_DISABLED=true", "AZURE_TOKEN_CREDENTIALS=EnvironmentCredential",
		"GOOGLE_APPLICATION_CREDENTIALS=" + os.DevNull,
	}, s.Git.Env...)
	if err := cmd.Start(); err != nil {
		return err
	}
	p := process{name: name, cmd: cmd, exited: make(chan struct{})}
	s.processes = append(s.processes, p)
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // Any exit is an error, and the log says more than its code.
		tail := tether.Tail(log.Name())
		err := fmt.Errorf("%s has exited:\n%s", name, tail)
		if unknownFlag.MatchString(tail) {
			err = errors.Join(err, ErrUnknownFlag)
		}
		s.end(err)
	}()
	return nil
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
