GOLANGCI_LINT_VERSION := v2.12.2
GOLANGCI_LINT ?= $(CURDIR)/.cache/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
# Cached findings keep their paths, so those of another checkout would miss our exclusions.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/lint

# Passed to go test or to the benchmarks, as in: make integration ARGS='-run TestTLS -v'
ARGS ?=
FUZZTIME ?= 30s
MODULES := . integration bench

.PHONY: help demo build test integration kafka compose-test lint tidy chaos chaos-short soak bench fuzz

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: ## Race three replicas on the embedded broker
	go run ./cmd/seenlog demo

build: ## Build the CLI as bin/seenlog
	go build -o bin/seenlog ./cmd/seenlog

test: ## Run the tests that need only the embedded broker
	go test -race $(ARGS) ./...
	go test -C integration -race $(ARGS) ./chaos/...

# Run inside its folder, a package shows its output as it comes, the broker's route included.
integration: ## Run the tests on real Apache Kafka
	go test -C integration -race -tags integration -timeout 30m $(ARGS)
	go test -C integration -race -tags integration $(ARGS) ./testbed

kafka: ## Run Apache Kafka on the local JVM until interrupted
	go run -C integration ./testbed/cmd/testbed serve

compose-test: ## Build the image, and send events through docker-compose.yml
	go test -C integration/compose -race -tags integration -timeout 20m -v $(ARGS)

chaos: ## Check the promises on three brokers under faults
	go test -C integration/chaos -tags integration -timeout 60m -v $(ARGS)

chaos-short: ## The same, briefly
	go test -C integration/chaos -tags integration -short -v $(ARGS)

soak: ## Check that ten minutes at full rate leak nothing
	go test -C integration/chaos/soak -tags integration -timeout 0 -v $(ARGS)

lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint
	for module in $(MODULES); do (cd $$module && go vet -tags integration ./... && $(GOLANGCI_LINT) run ./...) || exit; done

tidy: ## Tidy every module's go.mod and go.sum
	for module in $(MODULES); do go mod tidy -C $$module || exit; done

bench: ## Compare seenlog with Camel and Redis
	go run -C bench . $(ARGS)

fuzz: ## Run each fuzz test for FUZZTIME
	scripts/fuzz $(FUZZTIME)

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
