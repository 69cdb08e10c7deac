# The programs that tests need are installed into .tools.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

# Everything but the race detector builds as the shipped binary does, and so shares its build cache.
export CGO_ENABLED := 0

# The linter's cache holds paths, so a cache that another checkout has filled gives false findings.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache

# Each package's tests may run an API server, so few packages run at once.
TESTFLAGS ?= -p 2 -timeout 60m

# The tests of ./kube take the longest, so they start first.
PACKAGES ?= ./kube ./...

# This test makes many plans that are much alike, so the race detector leaves it out.
SECRECY := TestNoStringOfAFleetLetsASecretThrough

# On Linux, a test runs the program in a sandbox that is laid out like its Pod.
SANDBOX := $(if $(filter Linux,$(shell uname)),.tools/bin/bwrap)

.PHONY: help build test race lint demo bench fidelity record controllers tools clean servers crds

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-11s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/preflux
	go build -o bin/preflux ./cmd/preflux

test: servers .tools/bin/postgres .tools/bin/chromium $(SANDBOX) ## Run every test; PACKAGES and TESTFLAGS narrow it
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

controllers: servers $(addprefix .tools/bin/,kube-controller-manager kube-scheduler $(notdir $(wildcard .ci/flux/*))) ## Install the controllers of Flux and Kubernetes

tools: servers .tools/bin/postgres .tools/bin/chromium $(SANDBOX) .tools/bin/golangci-lint .tools/bin/flux ## Install what the other targets need

clean: ## Remove bin and .tools
	rm -rf bin .tools

servers: .tools/bin/kube-apiserver crds

.tools/bin/%-controller: .ci/flux/%-controller/go.mod
	cd $(<D) && go build -o $(CURDIR)/$@ github.com/fluxcd/$(@F)

.tools/bin/%:
	@sh .ci/install $*

crds: .tools/flux-crds.yaml

# The file is renamed into place, since the tests of several packages may ask for it at once.
.tools/flux-crds.yaml: go.mod
	@mkdir -p .tools
	go tool controller-gen crd:maxDescLen=0 output:stdout \
		paths=github.com/fluxcd/kustomize-controller/api/v1 \
		paths=github.com/fluxcd/source-controller/api/v1 \
		paths=github.com/fluxcd/helm-controller/api/v2 >$@.$$$$ && mv $@.$$$$ $@
