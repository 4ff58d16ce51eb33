# ARGS goes to the program behind a target, as in: make conformance ARGS='-run mixed/'

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
DIST ?= dist
IMAGE ?= goddard
BASE ?= debian:bookworm-slim
JAVA_BASE ?= eclipse-temurin:17-jre
SEEDS ?= 200

# Tests are compiled as the programs are, so each package is compiled once for both.
export CGO_ENABLED = 0

.PHONY: dist image image-full build run test race accounting accounting-plants lint conformance java-tests bench bench-scale stubs pcaps

# The programs, in bin/.
build:
	go build -o bin/ ./cmd/...

# Archives and their checksums, in dist/.
dist:
	deploy/dist.sh $(VERSION) $(DIST) $(PLATFORMS)

image:
	deploy/docker/image.sh slim $(IMAGE) $(VERSION) $(BASE) $(ARGS)

# With Apache's mqadmin and examples. It needs Maven.
image-full:
	deploy/docker/image.sh full $(IMAGE) $(VERSION) $(JAVA_BASE) $(ARGS)

# A name server and a broker on loopback, with gRPC.
run:
	go build -o bin/ ./cmd/goddard
	bin/goddard up $(ARGS)

# Everything that needs only Go.
test:
	go test $(ARGS) ./...

# On one core: Go 1.26 gives all timers of a synctest bubble one context in the race
# detector, which crashes when two of them fire at once.
race: export CGO_ENABLED = 1
race: raced = $(shell go list ./internal/... | grep -vE '/tools/(pcap|compare)')
race:
	go test -race -cpu 1 -skip '^Test(Cluster|DLedger)?Accounting$$' $(ARGS) ./broker/... $(raced) ./namesrv/... ./protocol/... ./proxy/... ./store/... ./conformance/harness/suite
	go test -race -cpu 1 -run '^Test(Cluster|DLedger)?Accounting$$' $(ARGS) ./broker/accounting/... -seeds 3

# The accounting tests, with more seeds than `make test` gives them.
accounting:
	go test ./broker/accounting/... -run '^Test(Cluster|DLedger)?Accounting$$' -timeout 0 $(ARGS) -seeds $(SEEDS)

# Takes safeguards out of the servers, and passes only if an accounting test fails without each.
accounting-plants:
	go test ./broker/accounting/cluster -v -run '^TestPlantedFaultsAreFound$$' -timeout 0 -plant all $(ARGS)

lint:
	golangci-lint run
	go vet -tags conformance,twins ./...

# The recordings in pcaps/, then the suite's default set on Java and on Goddard, or all
# of it with ARGS=-full, then a replay of its captures. It needs a JDK and Maven, and
# uses Docker.
conformance:
	go test ./internal/tools/pcap/replay
	go run ./conformance/cmd/conformance $(ARGS)

# The packages' own checks against Java, Docker, tcpdump and Chromium. A package with a
# docker_test.go runs alone, since a JVM can fail when a network is removed beside it.
java-tests: tagged = $(shell git grep -l '^//go:build .*conformance' -- '*_test.go')
java-tests: docker = $(dir $(filter %/docker_test.go,$(tagged)))
java-tests: others = $(filter-out $(docker),$(sort $(dir $(tagged))))
java-tests:
	@names=$$(grep -ho '^func Test[A-Za-z0-9_]*' $(tagged) | cut -c6- | paste -sd '|' -); status=0; \
	check() { go test -tags conformance -timeout 20m -run "^($$names)$$" $(ARGS) "$$@" || status=1; }; \
	check -p 3 $(addprefix ./,$(others)); \
	check -p 1 $(addprefix ./,$(docker)); \
	exit $$status

# Goddard beside Java. Run it on an idle machine.
bench:
	go run ./conformance/checks/bench $(ARGS)

# Goddard alone, at its extremes.
bench-scale:
	go run ./conformance/checks/bench -scale $(ARGS)

# Generate the gRPC messages from their .proto files. It needs buf.
stubs:
	cd protocol/messaging && buf generate

# Record pcaps/ again.
pcaps:
	go run ./conformance/cmd/recordings $(ARGS)
