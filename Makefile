# The workspace builds against the newest grpc-go, klauspost/compress, client_golang and
# otel. With GOWORK=off, a module builds against the oldest that rebuf supports.

MODULES  := . bench cmd/rebufvet cmd/rebufvet/corpus interop examples/otlp rebufconnect tools/newest
# HEAVY modules take minutes to compile, so they are outside the workspace.
HEAVY    := rebufflight interop/services
PACKAGES := $(addsuffix /...,$(addprefix ./,$(filter-out .,$(MODULES))) .)
TOOLS    := $(CURDIR)/.tools
# RELEASES are the commits whose API must keep working.
RELEASES := f61f2f3
OLDEST_GO := go1.25.0
NEWEST_GO := go1.27.3
NEWEST_PROTOBUF := v1.37.0-rc.1

.PHONY: test heavy race debug fuzz oldest newest bench-newest vet rebufvet lint cross soak python test-install api check-api check-releases check-tidy generate

# The library itself. The other modules take minutes to compile or to test.
test:
	go test ./...

heavy:
	go test -timeout 30m $(filter-out ./...,$(PACKAGES))
	for module in $(HEAVY); do GOWORK=off go test -C $$module ./... || exit 1; done
	for module in $(HEAVY); do GOWORK=off go test -C $$module -race ./... || exit 1; done

# rebufvet runs on one goroutine, and its corpus is full of races on purpose.
race:
	go test -race -timeout 30m $(filter-out ./cmd/%,$(PACKAGES))

# The runtime's own checks: of finalizers that could never run, and of unsafe pointers. With
# clobberfree, a pointer that the collector could not see shows as a wrong value. Checkptr moves
# values to the heap, so the counts of allocations are left out.
debug:
	GODEBUG=checkfinalizers=1 go test .
	GODEBUG=clobberfree=1 go test -gcflags=all=-d=checkptr=2 -skip Allocate ./internal/table ./internal/message

FUZZTIME := 10m
fuzz:
	for target in FuzzCodec FuzzEncoding; do \
		GODEBUG=clobberfree=1 go test ./internal/table -run - -fuzz $$target -fuzztime $(FUZZTIME) -fuzzminimizetime 0 || exit 1; \
	done

oldest:
	GOWORK=off GOTOOLCHAIN=$(OLDEST_GO) go test ./...
	GOWORK=off go test -race -timeout 30m ./...
	GOWORK=off go test -C interop ./...
	GOWORK=off go test -C interop -race ./...
	GOWORK=off go test -C rebufconnect ./...

# The newest Go and the next protobuf-go, together. Each heavy module gets a workspace to itself.
IN_NEWEST := GOWORK=$(TOOLS)/newest.work
newest-workspace = mkdir -p $(TOOLS) && rm -f $(TOOLS)/newest.work && $(IN_NEWEST) go work init $(1) && \
	$(IN_NEWEST) go work edit -replace google.golang.org/protobuf=google.golang.org/protobuf@$(NEWEST_PROTOBUF)

newest: export GOTOOLCHAIN := $(NEWEST_GO)
newest:
	$(call newest-workspace,$(MODULES))
	$(IN_NEWEST) go test -timeout 30m $(PACKAGES)
	GOWORK=off go test -C tools/api .
	for module in $(HEAVY); do \
		$(call newest-workspace,$$module) && $(IN_NEWEST) go test -C $$module ./... || exit 1; \
	done

# The benchmark on the next protobuf-go, with the usual Go: make bench-newest ARGS='-suite headline'
bench-newest:
	$(call newest-workspace,$(MODULES))
	$(IN_NEWEST) go run ./bench $(ARGS)

vet:
	go vet $(PACKAGES)
	for module in $(HEAVY); do GOWORK=off go vet -C $$module ./... || exit 1; done

# Each example is a program of its own.
rebufvet:
	go build -o $(TOOLS)/rebufvet ./cmd/rebufvet
	for example in examples/*/; do $(TOOLS)/rebufvet -strict ./$$example || exit 1; done

lint: $(TOOLS)/golangci-lint
	$(TOOLS)/golangci-lint run $(PACKAGES)
	for module in $(HEAVY) tools/api; do (cd $$module && GOWORK=off $(TOOLS)/golangci-lint run) || exit 1; done

# Vetting compiles the tests too.
cross:
	GOOS=linux GOARCH=386 go vet $(PACKAGES)
	GOOS=linux GOARCH=arm64 go vet $(PACKAGES)
	GOOS=darwin GOARCH=arm64 go vet $(PACKAGES)
	GOOS=windows GOARCH=amd64 go vet $(PACKAGES)

soak:
	go run ./internal/soak

# Python's grpcio as a client of blobstore, on the newest grpc-go and the oldest.
# The test cache cannot see the binary that the test builds, hence -count.
python: $(TOOLS)/venv/installed
	go test -C interop ./neighbours -count=1 -python=$(TOOLS)/venv/bin/python
	GOWORK=off go test -C interop ./neighbours -count=1 -python=$(TOOLS)/venv/bin/python

test-install:
	scripts/test-install.sh

# api.txt lists the public API, so that no change to it is an accident.
PUBLIC   := . rebufconnect rebufflight
LIST_API := mkdir -p $(TOOLS) && GOWORK=off go run -C tools/api . $(abspath $(PUBLIC)) >$(TOOLS)/api.txt

api: check-releases
	$(LIST_API)
	cp $(TOOLS)/api.txt api.txt

check-api: check-releases
	scripts/check-releases_test.sh
	GOWORK=off go test -C tools/api .
	$(LIST_API)
	@diff -u api.txt $(TOOLS)/api.txt || { echo 'The public API changed. If that is meant, run: make api' >&2; exit 1; }

check-releases: $(TOOLS)/apidiff
	scripts/check-releases.sh $(TOOLS)/apidiff $(RELEASES)

check-tidy:
	@for module in $(MODULES) $(HEAVY) tools/*/; do \
		GOWORK=off go -C $$module mod tidy -diff || { echo "Run: GOWORK=off go -C $$module mod tidy" >&2; exit 1; }; \
	done

generate: $(TOOLS)/buf
	for config in $$(find . -name buf.gen.yaml); do \
		(cd $$(dirname $$config) && PATH="$(TOOLS):$$PATH" buf generate) || exit 1; \
	done

$(TOOLS)/golangci-lint: tools/lint/go.mod
	cd tools/lint && GOWORK=off GOBIN=$(TOOLS) go install tool
	touch $@

$(TOOLS)/apidiff: tools/apidiff/go.mod
	cd tools/apidiff && GOWORK=off GOBIN=$(TOOLS) go install tool
	touch $@

# protoc-gen-go comes from the root module, to match the runtime that it requires.
$(TOOLS)/buf: tools/generate/go.mod go.mod
	cd tools/generate && GOWORK=off GOBIN=$(TOOLS) go install tool
	GOWORK=off GOBIN=$(TOOLS) go install google.golang.org/protobuf/cmd/protoc-gen-go
	touch $@

$(TOOLS)/venv/installed: interop/neighbours/testdata/requirements.txt
	python3 -m venv --clear $(TOOLS)/venv
	$(TOOLS)/venv/bin/python -m pip install --quiet --disable-pip-version-check --only-binary :all: -r $<
	touch $@
