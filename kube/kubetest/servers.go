package kubetest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// tether runs the server that is linked beside it, and kills it when asked to stop or when the
// process that started it is gone. envtest alone leaves its servers behind after a panic or timeout.
const tether = `#!/bin/sh
"${0%.sh}" "$@" &
server=$!
trap 'kill -9 $server; wait $server' TERM
while kill -0 $server; do
	kill -0 $PPID || { kill -9 $server; rm -rf "${0%/*}"; }
	sleep 1
done >/dev/null 2>&1 &
wait $server
`

const logName = "servers.log"

// environment configures servers that keep all their files in dir.
func environment(dir string) (*envtest.Environment, error) {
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
	script := filepath.Join(dir, name+".sh")
	if err := os.Symlink(program, filepath.Join(dir, name)); err != nil {
		return "", err
	}
	// A child forked while the script is open would inherit it, and make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return script, os.WriteFile(script, []byte(tether), 0o700)
}

func logTail(dir string) string {
	const size = 2000
	text, err := os.ReadFile(filepath.Join(dir, logName))
	if err != nil {
		return err.Error()
	}
	return string(text[max(0, len(text)-size):])
}

// Program returns the absolute path of a program that tests need. It looks in KUBEBUILDER_ASSETS,
// then where `make tools` installs, then on PATH.
func Program(name string) (string, error) {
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
