GOLANGCI_LINT_VERSION := v2.12.2
GOLANGCI_LINT ?= $(CURDIR)/.cache/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
# Cached findings keep their paths, so those of another checkout would miss our exclusions.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/lint

# Passed to go test or to the benchmarks, as in: make integration ARGS='-run TestTLS -v'
ARGS ?=
FUZZTIME ?= 30s
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
# The git revision of the last release.
RELEASE ?= 2e0e452

MODULES := . integration bench examples/clients
WITHOUT_CGO := ./cmd/seenlog ./repository ./broadcast ./franz ./eventid ./metrics ./kafkatest ./inbox/... ./idempotency ./health ./consumer ./examples/payments
# These start no goroutine, so the race detector would only make their simulations ten times slower.
PURE := ./internal/protocol ./internal/window ./internal/schedule ./internal/relay/rules
RELEASE_DIR := $(CURDIR)/.cache/release-$(RELEASE)
# Most tests wait more than they compute, so more run at once than a small machine has cores.
PARALLEL ?= 4
test: PARALLEL = 8
integration-short: PARALLEL = 6
LONG_TESTS := AtReusedOffsets|LeasesUnderAWriteQuota|TooFewBrokersForTransactions|RaceFor10000Keys|10000Payments|KilledTwentyTimes|RaceFor100000IDs|RaceFor5MillionIDs|ReplayOfAMillionRecords|TestSecurity/exactly_once|AMinutesOutage|HalfAGibibyte|12000Payments|MoreThanAMillionIDs|ToolsSeeTheWholeWindow|(JoinAndLeave|BrokerIsFrozen|HoweverManyRecordsFollow|UnderABacklog|ReplacedWithin|ReplacedAndCancelled)/franz-go

.PHONY: help demo build dist test compat compat-release integration integration-short kafka compose-test chaos chaos-relay chaos-torn chaos-short soak lint tidy bench bench-billion bench-window bench-release fuzz

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: ## Race three replicas on the embedded broker
	go run ./cmd/seenlog demo

build: ## Build the CLI as bin/seenlog
	go build -o bin/seenlog ./cmd/seenlog

dist: ## Build the static CLI for each of PLATFORMS, with checksums, in dist/
	scripts/dist $(PLATFORMS)

test: ## Run the tests that need only the embedded broker
	go test $(ARGS) $(PURE)
	go test -race -parallel $(PARALLEL) $(ARGS) $(filter-out $(shell go list $(PURE)),$(shell go list ./...))
	go test -C integration -race $(ARGS) ./chaos/...

compat: ## Check that the release's API, programs, flags and state topics still work
	go test -C integration/compat -parallel $(PARALLEL) $(ARGS)

compat-release: $(RELEASE_DIR) ## The same, that the release reads what this checkout writes, and that its relays migrate
	go test -C integration/compat -tags release -parallel $(PARALLEL) -release $(RELEASE_DIR) $(ARGS)
	go test -C integration -tags integration,release -run Migrates -release $(RELEASE_DIR) $(ARGS)

# Run inside its folder, a package shows its output as it comes, the broker's route included.
integration: ## Run the tests on real Apache Kafka
	go test -C integration -race -tags integration -parallel $(PARALLEL) -timeout 30m $(ARGS)
	go test -C integration -race -tags integration $(ARGS) ./testbed

integration-short: ## The same without the race detector and the longest runs
	go test -C integration -tags integration -parallel $(PARALLEL) -timeout 15m -skip '$(LONG_TESTS)' $(ARGS)

kafka: ## Run Apache Kafka on the local JVM until interrupted
	go run -C integration ./testbed/cmd/testbed serve

compose-test: ## Build the images, and send events through docker-compose.yml
	go test -C integration/compose -race -tags integration -timeout 20m -v $(ARGS)

chaos: ## Check the promises on three brokers under faults
	go test -C integration/chaos -tags integration -timeout 60m -v $(ARGS)
	$(if $(ARGS),,$(MAKE) chaos-relay chaos-torn)

chaos-relay: $(if $(filter -short,$(ARGS)),,$(RELEASE_DIR)) ## Only the exactly-once relay's part of that
	go test -C integration/chaos/relay -tags integration -run UnderFaults -timeout 60m -v -release $(RELEASE_DIR) $(ARGS)

chaos-torn: $(RELEASE_DIR) ## Only the part in which Kafka tears the relay's transactions
	go test -C integration/chaos/relay -tags integration -run CoordinatorCrashes -timeout 20m -v -release $(RELEASE_DIR) $(ARGS)

chaos-short: ## The first two parts, briefly
	go test -C integration/chaos -tags integration -short -v $(ARGS)
	$(if $(ARGS),,$(MAKE) chaos-relay ARGS=-short)

soak: ## Check that ten minutes at full rate leak nothing
	go test -C integration/chaos/soak -tags integration -timeout 0 -v $(ARGS)

lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint
	for module in $(MODULES); do (cd $$module && go vet -tags integration ./... && $(GOLANGCI_LINT) run ./...) || exit; done
	go vet -C integration -tags release ./compat
	go vet -C bench -tags release ./worker
	CGO_ENABLED=0 $(GOLANGCI_LINT) run --tests=false --disable unused,unparam $(WITHOUT_CGO)

tidy: ## Tidy every module's go.mod and go.sum
	for module in $(MODULES); do go mod tidy -C $$module || exit; done

bench: ## Compare seenlog with Camel, Redis, Kafka Streams and Flink
	go run -C bench . $(ARGS)

bench-billion: ## Take a repository's state directory to a billion IDs, on about 45 GB of disk
	go run -C bench . -only dir-batch -held 1000000000 -who 'franz|Redis' $(ARGS)

bench-window: ## Take the relay to 100 million IDs, and time its failovers
	go run -C bench . -only window -warmup 1s $(ARGS)

bench-release: $(RELEASE_DIR) ## As bench, with the release as one more contender
	go run -C bench . -release $(RELEASE_DIR) $(ARGS)

fuzz: ## Run each fuzz test for FUZZTIME
	scripts/fuzz $(FUZZTIME)

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

$(RELEASE_DIR):
	mkdir -p $(@D)
	git archive --prefix=$(@F)/ --output=$@.tar $(RELEASE)
	tar -xf $@.tar -C $(@D) && rm $@.tar
