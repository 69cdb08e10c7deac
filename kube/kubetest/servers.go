package kubetest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/preflux/preflux/kube/kubetest/internal/tether"
)

const logName = "servers.log"

// environment configures servers that keep all their files in dir.
func environment(dir string, options Options) (*envtest.Environment, error) {
	etcd := &envtest.Etcd{DataDir: filepath.Join(dir, "data")}
	server := &envtest.APIServer{CertDir: dir}
	var err error
	if etcd.Path, err = tethered(dir, "etcd"); err != nil {
		return nil, err
	}
	if server.Path, err = tethered(dir, "kube-apiserver"); err != nil {
		return nil, err
	}
	output, err := os.Create(filepath.Join(dir, logName))
	if err != nil {
		return nil, err
	}
	etcd.Err, server.Err = output, output
	server.Configure().
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		Set("service-cluster-ip-range", "10.96.0.0/16")
	if options.ServiceAccounts {
		server.Configure().Disable("disable-admission-plugins")
	}
	return &envtest.Environment{
		ControlPlane:             envtest.ControlPlane{Etcd: etcd, APIServer: server},
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: patience,
		ControlPlaneStopTimeout:  patience,
	}, nil
}

// tethered puts a script in dir that runs the named program on a tether, and returns its path.
func tethered(dir, name string) (string, error) {
	program, err := Program(name)
	if err != nil {
		return "", err
	}
	return tether.Script(dir, program)
}

// RecordedFlux is the version of Flux that cases are recorded with, and whose controllers run by default.
const RecordedFlux = "2.9"

// fluxVariable names another version of Flux, for its controllers and its CRDs. The Makefile sets it from FLUX.
const fluxVariable = "KUBETEST_FLUX"

// fluxFile returns the path of a file that `make controllers` installs for the chosen version of Flux.
func fluxFile(name string) (string, error) {
	version := cmp.Or(os.Getenv(fluxVariable), RecordedFlux)
	path := filepath.Join(toolDir(), "flux-"+version, name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%w: run `make controllers FLUX=%s`", err, version)
	}
	return path, nil
}

// Program returns the absolute path of a program that tests need. Unless that is a controller of Flux,
// it looks in KUBEBUILDER_ASSETS, then where `make tools` installs, then on PATH.
func Program(name string) (string, error) {
	if strings.HasSuffix(name, "-controller") {
		return fluxFile(name)
	}
	candidates := []string{filepath.Join(toolDir(), "bin", name), name}
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		candidates = append([]string{filepath.Join(assets, name)}, candidates...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("%s not found: run `make tools`, or set KUBEBUILDER_ASSETS to the folder that holds it", name)
}

// Root returns the top folder of the checkout that this package was built from.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

func toolDir() string { return filepath.Join(Root(), ".tools") }
