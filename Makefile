# The programs that tests need are installed into .tools.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

# Everything but the race detector builds as the shipped binary does, and so shares its build cache.
export CGO_ENABLED := 0

# The linter's cache holds paths, so a cache that another checkout has filled gives false findings.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache

# The version of Flux whose controllers run. Each version has a module in .ci/flux.
FLUX ?= 2.9
FLUX_TOOLS := .tools/flux-$(FLUX)
FLUX_PROGRAMS := source-controller kustomize-controller helm-controller
fidelity record replay: export KUBETEST_FLUX := $(FLUX)

# The controllers of a newer Flux may need a newer Go than preflux does.
FLUX_GO_2.10 := GOTOOLCHAIN=go1.27.3

# KUBERNETES names a version, such as 1.30, to install beside the usual one and to run instead of it.
ifdef KUBERNETES
export KUBEBUILDER_ASSETS := $(CURDIR)/.tools/kubernetes-$(KUBERNETES)/bin
API_SERVER := .tools/kubernetes-$(KUBERNETES)/bin/kube-apiserver
else
API_SERVER := .tools/bin/kube-apiserver
KUBE_CONTROLLERS := .tools/bin/kube-controller-manager .tools/bin/kube-scheduler
endif

# Each package's tests may run an API server, so few packages run at once.
TESTFLAGS ?= -p 2 -timeout 60m

# The tests of ./kube take the longest, so they start first.
PACKAGES ?= ./kube ./...

# This test makes many plans that are much alike, so the race detector leaves it out.
SECRECY := TestNoStringOfAFleetLetsASecretThrough

# On Linux, a test runs the program in a sandbox that is laid out like its Pod.
SANDBOX := $(if $(filter Linux,$(shell uname)),.tools/bin/bwrap)

.PHONY: help build test race lint demo bench fidelity record replay controllers tools clean servers crds

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-11s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/preflux
	go build -o bin/preflux ./cmd/preflux

test: servers .tools/bin/postgres .tools/bin/chromium $(SANDBOX) ## Run every test; PACKAGES and TESTFLAGS narrow it, and KUBERNETES picks a version
	go test $(TESTFLAGS) $(PACKAGES)

race: servers .tools/bin/postgres .tools/bin/chromium $(SANDBOX) ## Run the tests with the race detector, which is much slower
	CGO_ENABLED=1 go test -race -skip $(SECRECY) $(TESTFLAGS) $(PACKAGES)

lint: .tools/bin/golangci-lint ## Run go vet and golangci-lint, on the tests too
	go vet $(PACKAGES)
	golangci-lint run $(PACKAGES)

demo: build servers ## Check a pull request, against a local API server and a stand-in for GitHub
	go run ./bot/demo

bench: build servers .tools/bin/flux ## Time preflux beside `flux diff`; BENCHFLAGS=-h lists the choices
	go run ./cmd/preflux/internal/bench $(BENCHFLAGS)

fidelity: controllers $(SANDBOX) ## Hold plans of generated merges against the real controllers; FIDELITYFLAGS=-h lists the choices
	go test -tags fidelity -run Fidelity $(TESTFLAGS) $(sort $(dir $(shell grep -rlx '//go:build fidelity' ./bot ./cmd ./kube)))
	go run ./kube/kubetest/internal/fidelity generate $(FIDELITYFLAGS)

record: controllers ## Play the scenarios or cases in CASES under the real controllers, and record what they do
	go run ./kube/kubetest/internal/fidelity record $(RECORDFLAGS) $(CASES)

replay: controllers ## Plan the recorded cases, or those in CASES, and hold each plan against the real controllers
	go run ./kube/kubetest/internal/fidelity replay $(REPLAYFLAGS) $(or $(CASES),testdata/cases/*.txtar)

controllers: servers $(KUBE_CONTROLLERS) $(addprefix $(FLUX_TOOLS)/,crds.yaml $(FLUX_PROGRAMS)) ## Install the controllers of Kubernetes and Flux; FLUX picks a version

tools: servers .tools/bin/postgres .tools/bin/chromium $(SANDBOX) .tools/bin/golangci-lint .tools/bin/flux ## Install what the other targets need

clean: ## Remove bin and .tools
	rm -rf bin .tools

servers: $(API_SERVER) crds

$(FLUX_TOOLS)/%-controller: .ci/flux/$(FLUX)/go.mod
	cd $(<D) && $(FLUX_GO_$(FLUX)) go build -o $(CURDIR)/$@ github.com/fluxcd/$(@F)

$(FLUX_TOOLS)/crds.yaml: .ci/flux/$(FLUX)/go.mod
	@mkdir -p $(@D)
	files=$$(cd $(<D) && $(FLUX_GO_$(FLUX)) go list -find -f '{{.Dir}}/config/crd/bases/*.yaml' tool) && cat $$files >$@.new && mv $@.new $@

.ci/flux/%/go.mod:
	$(error FLUX must be one of $(notdir $(wildcard .ci/flux/*)))

.tools/kubernetes-%/bin/kube-apiserver:
	@sh .ci/install kubernetes-$*

.tools/bin/%:
	@sh .ci/install $*

crds: .tools/flux-crds.yaml

# Tests that run no controller need only the CRDs of the API modules that preflux is built with.
# The file is renamed into place, since the tests of several packages may ask for it at once.
.tools/flux-crds.yaml: go.mod
	@mkdir -p .tools
	go tool controller-gen crd:maxDescLen=0 output:stdout \
		paths=github.com/fluxcd/kustomize-controller/api/v1 \
		paths=github.com/fluxcd/source-controller/api/v1 \
		paths=github.com/fluxcd/helm-controller/api/v2 >$@.$$$$ && mv $@.$$$$ $@
