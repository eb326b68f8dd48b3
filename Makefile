# build, test and demo need only Go, make and a C compiler.

.PHONY: build build-lean demo test test-integration test-race test-arm64 lint generate bench dist clean

build:
	go build -o bin/sluice ./cmd/sluice

# Everything but Kafka, in a static binary that needs no C compiler.
build-lean:
	CGO_ENABLED=0 go build -tags nokafka -o bin/sluice-lean ./cmd/sluice

demo: build
	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o bin/cards.wasm ./guest-sdk/go/examples/cards
	bin/sluice eval --rules testdata/demo/rules.yaml --path testdata/demo/events.ndjson --keep id,amount --output table

test:
	go test ./...

# These need the programs that .ci/run installs; see docs/development.md.
TAGGED = $(shell grep -rl --include='*_test.go' '^//go:build.*integration' .)
test-integration:
	@go test -tags integration -timeout 20m -run "^($$(grep -ho '^func Test[A-Za-z0-9_]*' $(TAGGED) | cut -c6- | paste -sd'|' -))$$" $(sort $(dir $(TAGGED)))
	cd testdata/bench && go test ./...

# The integration tag adds the connectors' delivery suites, which need the same programs.
test-race:
	go test -race ./pipeline/server/...
	go test -race -tags integration -timeout 20m ./pipeline/internal/connect/...

# Left out: the tests that start their own binary, which the emulator cannot do, and those that need cgo.
EMULATED = ./...
test-arm64:
	CGO_ENABLED=0 GOARCH=arm64 go build ./...
	SLUICE_COMPILE_IN_PROCESS=1 CGO_ENABLED=0 GOARCH=arm64 go test -short -exec qemu-aarch64 $$(go list $(EMULATED) | grep -v -e /cmd/ -e /pipeline/plugin)

lint:
	golangci-lint run ./...
	cd testdata/bench && golangci-lint run ./...
	go vet -tags integration ./...
	cd testdata/bench && go vet ./...

generate:
	go generate ./...

# Pass the harness's flags in BENCH, such as BENCH='-only ndjson -runs 3'.
bench: build
	cd testdata/bench && go run . -sluice $(CURDIR)/bin/sluice $(BENCH)

RELEASE = sluice-$(shell sed -n 's/^const Version = "\(.*\)"/\1/p' pipeline/eval/info.go)-$(shell go env GOOS)-$(shell go env GOARCH)

# The binary, the manual, and the licences of all that is linked in.
DIST_FLAGS = -trimpath
dist:
	rm -rf dist
	mkdir -p dist/$(RELEASE)
	go build $(DIST_FLAGS) -ldflags='-s -w' -o dist/$(RELEASE)/sluice ./cmd/sluice
	cp -R README.md LICENSE docs dist/$(RELEASE)
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Dir}} {{.Path}}{{end}}{{end}}' ./cmd/sluice | sort -u | while read -r dir module; do \
		find "$$dir" -maxdepth 3 -type f \( -iname 'licen[cs]e*' -o -name 'NOTICE*' -o -name 'COPYING*' \) ! -name '*.go' | sort | \
			while read -r file; do printf '\n==== %s ====\n\n' "$$module$${file#"$$dir"}"; cat "$$file"; done; \
	done >dist/$(RELEASE)/THIRD-PARTY-LICENSES.txt
	tar -C dist -czf dist/$(RELEASE).tar.gz $(RELEASE)
	rm -rf dist/$(RELEASE)

clean:
	rm -rf bin dist .cache
