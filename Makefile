MODULE := github.com/lazuli-k8s/lazuli

# Outside a git checkout of this repository, or before its first tag, the version is a development one.
GIT := $(if $(wildcard .git),git,false)
ifndef VERSION
VERSION := $(shell $(GIT) describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo v0.0.0-dev)
endif
ifndef COMMIT
COMMIT := $(shell $(GIT) rev-parse --verify --quiet HEAD 2>/dev/null || echo unknown)
endif
LDFLAGS := -X $(MODULE)/internal/version.release=$(VERSION) -X $(MODULE)/internal/version.commit=$(COMMIT)

# The packages that `make test` covers, and extra flags for `go test`, such as -run or -v.
PACKAGES ?= ./...
TESTFLAGS ?=

# How long `make fuzz` runs each target.
FUZZTIME ?= 10s

# Flags for `make bench` and `make soak`.
BENCHFLAGS ?=
SOAKFLAGS ?=

# What `make dist` and `make image` build, and where. The controller is not built for Windows.
PROGRAMS ?= cloud-controller-manager cloud-node-manager acr-credential-provider health-probe-proxy lazuli
PLATFORMS ?= linux/amd64 linux/arm64 windows/amd64
DIST ?= dist

export LAZULI_BIN := $(CURDIR)/bin
export LAZULI_CONTROLLER := $(LAZULI_BIN)/cloud-controller-manager

.DEFAULT_GOAL := help
.PHONY: help build install dist image test test-race test-dist fuzz bench soak lint generate manifests demo sandbox clean
.PHONY: test-hosts test-hosts-short bench-hosts mutants control-plane helm azurite opentofu qemu-img demo-program

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the programs into bin/
	@echo "==> Building $(VERSION) into bin/ (a first build takes a few minutes)"
	@go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

install: ## Install the programs into GOBIN, or else GOPATH/bin
	go install -ldflags '$(LDFLAGS)' $(addprefix ./cmd/,$(PROGRAMS))

dist: ## Build static programs for every platform into dist/, with checksums
	@DIST='$(DIST)' PLATFORMS='$(PLATFORMS)' PROGRAMS='$(PROGRAMS)' LDFLAGS='$(LDFLAGS)' hack/dist.sh

image: dist ## Pack those programs into the OCI image dist/lazuli-image.tar, without Docker
	@dist=$$(CDPATH= cd -- '$(DIST)' && pwd) && \
		go -C hack/tools/image run . -dist "$$dist" -license ../../../LICENSE -version '$(VERSION)' -commit '$(COMMIT)'

# The end-to-end tests take longest and mostly wait, so they start first and the others run beside them.
test: control-plane helm azurite opentofu qemu-img build ## Run the unit and end-to-end tests
	@echo "==> Testing"
	@go test -count=1 -timeout 45m $(TESTFLAGS) $(patsubst ./...,./tests ./...,$(PACKAGES))

# The end-to-end tests are left out: the stock Kubernetes controllers have races of their own.
test-race: control-plane helm azurite opentofu qemu-img build ## Run the unit tests under the race detector
	@echo "==> Testing with the race detector"
	@packages=$$(go list $(PACKAGES)) && \
		CGO_ENABLED=1 go test -race -count=1 -timeout 30m $(TESTFLAGS) $$(echo "$$packages" | grep -v '^$(MODULE)/tests')

test-dist: control-plane ## Test the image builder, and the programs from dist and from a clone
	@go -C hack/tools/image test -count=1 ./...
	@hack/test-dist.sh

# Static, since the programs also run on the hosts and in pods.
test-hosts test-hosts-short bench-hosts: export CGO_ENABLED := 0

test-hosts: control-plane helm opentofu build ## Test provisioning on real hosts, booted in namespaces (needs root)
	@hack/lab/prepare.sh full >/dev/null
	@go test -tags hosts -count=1 -timeout 3h -v $(TESTFLAGS) ./tests/hosts

test-hosts-short: build ## Run the quick part of those tests, on two hosts (needs root)
	@hack/lab/prepare.sh short >/dev/null
	@go test -tags hosts -count=1 -timeout 20m -v -short $(TESTFLAGS) ./tests/hosts

bench-hosts: build ## Time a cluster on five such hosts beside plain kubeadm (needs root)
	@hack/lab/prepare.sh full >/dev/null
	@LAZULI_BENCH_HOSTS=1 go test -tags hosts -count=1 -timeout 1h -v -run BesidePlainKubeadm $(TESTFLAGS) ./tests/hosts

fuzz: ## Run every fuzz target in PACKAGES for FUZZTIME
	@FUZZTIME='$(FUZZTIME)' hack/fuzz.sh $(PACKAGES)

mutants: ## Check that the model test fails when a safeguard is taken out
	@hack/mutants.sh

bench: control-plane build ## Run the benchmark; PEER names a build of cloud-provider-azure to compare with
	@go run ./hack/bench $(BENCHFLAGS)

soak: control-plane build ## Run two clusters through faults, kills and restarts for 10 minutes, checking every write
	@go run ./hack/soak $(SOAKFLAGS)

# A cache shared between checkouts would give the paths of another, which no exclusion matches.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/lint
lint: ## Run golangci-lint
	@dir=$$(hack/install-tool.sh golangci-lint) && echo "==> Linting" && "$$dir/golangci-lint" run $(PACKAGES)

generate: manifests ## Regenerate mocks, manifests and reference pages
	go generate ./...

demo: control-plane build demo-program ## Give Services load balancers on a real API server and a simulated Azure
	@exec bin/demo

sandbox: control-plane build demo-program ## Leave the demo's cluster running, for kubectl
	@exec bin/demo --sandbox

clean: ## Remove built programs and the repository's tool cache
	rm -rf bin dist .cache

control-plane:
	@hack/install-tool.sh control-plane >/dev/null

helm azurite opentofu qemu-img:
	@hack/install-tool.sh $@ >/dev/null

manifests:
	@manifests=$$(hack/manifests.sh) && printf '%s\n' "$$manifests" >deploy/lazuli.yaml

demo-program:
	@go build -o bin/demo ./hack/demo
