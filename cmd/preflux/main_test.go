package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/preflux/preflux/kube"
)

// TestMain puts this binary on the PATH as "preflux", under which name it runs main.
func TestMain(m *testing.M) {
	kube.ServeWorker()
	testscript.Main(m, map[string]func(){"preflux": main})
}
