# The workspace builds against the newest grpc-go. With GOWORK=off, a module
# builds against the oldest that rebuf supports.

MODULES  := . bench interop
PACKAGES := $(addsuffix /...,$(addprefix ./,$(filter-out .,$(MODULES))) .)
TOOLS    := $(CURDIR)/.tools

.PHONY: test race oldest vet lint cross generate

test:
	go test $(PACKAGES)

race:
	go test -race $(PACKAGES)

oldest:
	GOWORK=off go test ./...
	GOWORK=off go test -race ./...

vet:
	go vet $(PACKAGES)

lint: $(TOOLS)/golangci-lint
	$(TOOLS)/golangci-lint run $(PACKAGES)

# Vetting compiles the tests too.
cross:
	GOOS=linux GOARCH=386 go vet $(PACKAGES)
	GOOS=linux GOARCH=arm64 go vet $(PACKAGES)
	GOOS=darwin GOARCH=arm64 go vet $(PACKAGES)
	GOOS=windows GOARCH=amd64 go vet $(PACKAGES)

generate: $(TOOLS)/buf
	for config in $$(find . -name buf.gen.yaml); do \
		(cd $$(dirname $$config) && PATH="$(TOOLS):$$PATH" buf generate) || exit 1; \
	done

$(TOOLS)/golangci-lint: tools/lint/go.mod
	cd tools/lint && GOWORK=off GOBIN=$(TOOLS) go install tool
	touch $@

# protoc-gen-go comes from the root module, to match the runtime that it requires.
$(TOOLS)/buf: tools/generate/go.mod go.mod
	cd tools/generate && GOWORK=off GOBIN=$(TOOLS) go install tool
	GOWORK=off GOBIN=$(TOOLS) go install google.golang.org/protobuf/cmd/protoc-gen-go
	touch $@
