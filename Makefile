# Go and make are all that these need, but for test-node and lint. See docs/contributing.md.
export CGO_ENABLED := 0
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
FAULTS ?= 1000
MODULES := . images/builder test/bench

.PHONY: build run test test-race test-node soak fuzz lint bench image release

build:
	go build -trimpath -ldflags '-s -w -X main.release=$(VERSION)' -o bin/ ./cmd/addon-manager

run:
	go build -trimpath -o bin/ ./test/local
	@exec bin/local

test:
	go test -trimpath -count=1 -timeout 30m -parallel 8 $(TESTFLAGS) ./...

test-race:
	CGO_ENABLED=1 go test -race -count=1 $(TESTFLAGS) ./cmd/... ./internal/... ./pkg/...

test-node: image
	go test -trimpath -count=1 -timeout 20m -tags node -v ./test/node

soak:
	go test -trimpath -count=1 -timeout 0 -v -run TestSoak ./test/e2e -soak.faults $(FAULTS) $(if $(SEED),-soak.seed $(SEED),-soak.seed 0)

fuzz:
	go test -run '^$$' -fuzz FuzzReader -fuzztime $(or $(FUZZTIME),1m) ./internal/manifest

lint:
	for module in $(MODULES); do (cd $$module && go vet -trimpath -tags node ./... && golangci-lint run ./...) || exit 1; done

bench:
	cd test/bench && go run -trimpath . $(BENCHFLAGS)

image:
	cd images/builder && go run -trimpath . -version $(VERSION)

release:
	cd images/builder && go run -trimpath . -version $(VERSION) -release
