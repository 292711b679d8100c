# docs/testing.md describes these targets, and docs/releasing.md describes api and dist.

KERNEL  ?= 6.12
TIMEOUT ?= 25m
TARGETS := linux/amd64 linux/arm64
# These have no devices, so lint only builds for them.
OTHER_TARGETS := darwin/arm64 windows/amd64

# CARD=connectx or CARD=connectx-ib gives the guest of lab and demo an emulated card, and CARD=siw Soft-iWARP.
LAB_FLAGS = -k $(KERNEL) $(if $(CARD),-card $(CARD))

# V=1 has make test and make test-full print the results of each suite in the lab as it ends.

# Only Debian 12 on amd64 can run every test. In CI, any other system is a failure.
EVERYTHING := $(or $(CI),$(shell tests/install-packages.sh --check && echo yes))
# The tag of the code that compiles against rdma-core's headers.
TAGS = -tags rdmacore

# The lab runs by itself: a guest that shares its cores with other tests is slow.
HOST_PACKAGES = $(filter-out $(shell go list -m)/tests,$(shell go list $(TAGS) ./...))
# These use one goroutine, and are slow under the race detector.
NO_RACE       = %/tests/oracle %/tests/barriers %/tests/api %/tests/docs %/tests/style %/tests/bench %/abi %/internal/explore
# These have no tests, and do not compile without the tag.
NO_RACE      += %/libmlx5 %/libibverbs %/libefa
# These take a minute between them under it, so they wait for the full run.
NO_RACE      += $(if $(PUREVERBS_FULL),,%/tests/losses %/tests/conformance/report)
RACE_PACKAGES = $(filter-out $(NO_RACE),$(HOST_PACKAGES))
# Without this, each binary that has the race detector sleeps for a second at its end.
QUICK_EXIT    = GORACE=atexit_sleep_ms=0
ON_EFA        = PUREVERBS_DEVICE=sim-efa go test -timeout $(TIMEOUT) ./tests/conformance
COVERED       = $(shell go list ./... | grep -v -E '/(tests|examples)(/|$$)' | paste -s -d , -)

.PHONY: test test-full test-newer cover lab bench demo generate api dist lint packages
.NOTPARALLEL:

ifdef DEVICE
test:
	PUREVERBS_DEVICE=$(DEVICE) go test -count=1 -timeout $(TIMEOUT) ./tests/conformance
else ifneq ($(EVERYTHING),)
test: packages $(if $(PUREVERBS_FULL),test-newer)
	@echo go test, also with -race
	@go test -timeout $(TIMEOUT) $(TAGS) $(HOST_PACKAGES)
	@$(QUICK_EXIT) go test -timeout $(TIMEOUT) -race $(RACE_PACKAGES)
	PUREVERBS_DEVICE=sim-ib go test -timeout $(TIMEOUT) -cpu 1 ./tests/conformance ./rdmacm ./rdmaio ./rdmanet
	CGO_ENABLED=0 GOARCH=arm64 go test -timeout $(TIMEOUT) -exec qemu-aarch64 ./tests/conformance ./provider/mlx5 ./provider/efa
	$(ON_EFA)
	$(QUICK_EXIT) $(ON_EFA) -race
	CGO_ENABLED=0 GOARCH=arm64 $(ON_EFA) -exec qemu-aarch64
	$(if $(PUREVERBS_FULL),$(subst sim-efa,sim-efa-read,$(ON_EFA)) && $(subst sim-efa,sim-efa-send,$(ON_EFA)))
	go test -timeout $(TIMEOUT) -count=1 $(if $(V),-v) ./tests
else
# The race detector needs a C compiler, and Go turns cgo off where it finds none.
test: CAN_RACE  = $(filter 1,$(shell go env CGO_ENABLED))
test: CAN_ARM64 = $(and $(filter linux,$(shell go env GOOS)),$(shell command -v qemu-aarch64))
test: TAGS      =
test:
	go test -timeout $(TIMEOUT) -short ./...
	@$(if $(CAN_RACE),echo go test -short -race; go test -timeout $(TIMEOUT) -short -race $(RACE_PACKAGES))
	PUREVERBS_DEVICE=sim-ib go test -timeout $(TIMEOUT) -cpu 1 ./tests/conformance ./rdmacm ./rdmanet
	$(if $(CAN_ARM64),CGO_ENABLED=0 GOARCH=arm64 go test -timeout $(TIMEOUT) -exec qemu-aarch64 ./tests/conformance ./provider/mlx5)
	$(ON_EFA)
	$(if $(CAN_RACE),$(QUICK_EXIT) $(ON_EFA) -race)
	$(if $(CAN_ARM64),CGO_ENABLED=0 GOARCH=arm64 $(ON_EFA) -exec qemu-aarch64)
	@echo "This is not Debian 12 on amd64, so nothing was installed, and these were left out:"
	@echo "  the lab: real kernels, the emulated card and the stock tools"
	@echo "  the comparisons with libmlx5, with libefa and with the kernel's headers"
	@echo "  the test of the conformance binary that make dist builds"
	@$(if $(CAN_RACE),,echo "  the race detector: it needs cgo and a C compiler")
	@$(if $(CAN_ARM64),,echo "  arm64 under emulation: it needs Linux and qemu-aarch64")
endif

test-full:
	PUREVERBS_FULL=1 $(MAKE) test TIMEOUT=12h

# Only the test binaries get the newer libraries, and not the compiler. DPDK is no part of rdma-core.
test-newer: packages
	prefix=$$(tests/newer-rdma-core.sh) && go test -timeout $(TIMEOUT) $(TAGS) -count=1 -skip DPDK \
		-exec "env 'LD_LIBRARY_PATH=$$prefix/lib'" ./tests/oracle ./tests/oracle/efa -rdma-core "$$prefix"

cover: packages
	go test -timeout $(TIMEOUT) $(TAGS) -count=1 -p 1 -coverpkg=$(COVERED) -coverprofile=coverage.out ./...
	go tool cover -html=coverage.out -o coverage.html
	go tool cover -func=coverage.out | tail -n 1

lab: packages
	go run ./tests/lab/cmd/lab $(LAB_FLAGS)

# Suite efa also runs against the newer rdma-core, if that can be had.
bench: packages
	$(if $(filter-out efa,$(SUITE)),,PUREVERBS_RDMA_CORE="$$(tests/newer-rdma-core.sh)") \
		go run ./tests/bench -chart docs/mlx5.svg $(if $(SUITE),-suite $(SUITE))

ifdef DEVICE
demo:
	CGO_ENABLED=0 go run ./cmd/pureverbs demo -d $(DEVICE)
else
demo: packages
	go run ./tests/lab/cmd/lab $(LAB_FLAGS) pureverbs demo </dev/null
endif

generate:
	go generate ./...

api:
	go run ./tests/api $(if $(filter 1,$(FORCE)),-force)

dist:
	rm -rf dist
	set -e; for arch in amd64 arm64; do \
		export CGO_ENABLED=0 GOOS=linux GOARCH=$$arch GOAMD64=v1 GOARM64=v8.0 GOWORK=off GOFLAGS=-mod=readonly; \
		go build -trimpath -ldflags='-s -w' -o dist/pureverbs-linux-$$arch ./cmd/pureverbs; \
		go test -c -tags dist -buildvcs=true -trimpath -ldflags='-s -w' \
			-o dist/pureverbs-conformance-linux-$$arch ./tests/conformance; \
	done
	cd dist && sha256sum pureverbs-* >SHA256SUMS

lint:
	@files=$$(gofmt -l .) || exit 1; if [ -n "$$files" ]; then echo "Run gofmt -w on:" $$files >&2; exit 1; fi
	golangci-lint run ./...
	@set -e; for target in $(TARGETS); do \
		echo "go build and go vet for $$target"; \
		export CGO_ENABLED=0 GOOS=$${target%/*} GOARCH=$${target#*/}; \
		go build ./...; \
		go vet ./...; \
	done
	@set -e; for target in $(OTHER_TARGETS); do \
		echo "go build for $$target"; \
		CGO_ENABLED=0 GOOS=$${target%/*} GOARCH=$${target#*/} go build ./...; \
	done
	go vet -tags dist ./tests/conformance

packages:
	@tests/install-packages.sh $(if $(PUREVERBS_FULL)$(filter bench,$(MAKECMDGOALS)),--dpdk)
