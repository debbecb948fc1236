# How long `make demo` fuzzes.
TIME ?= 2m
BENCH_ARGS ?=

# The test programs that need a test kernel. `make check` runs all the others.
KERNEL_TESTS = fleet focus guest isolation layouts lucky properties pseudo reports restore sites standalone table
TEST_FOLDERS = crates/cli/tests $(wildcard crates/*/*/tests tools/*/tests)
TEST_FILES = $(wildcard $(TEST_FOLDERS:=/*.rs) $(TEST_FOLDERS:=/*/main.rs))
QUICK_TESTS = $(filter-out $(KERNEL_TESTS),$(sort $(basename $(notdir $(TEST_FILES:/main.rs=)))))

.PHONY: demo demo-env check package test-install test lint fuzz-parsers bench setup

# Builds trapline and the test kernel, and fuzzes it.
demo: setup
	cargo build --release
	target/release/trapline kernel build
	target/release/trapline kernel fuzz target/demo --time $(TIME)

# Builds trapline, records a program with a planted bug, fuzzes it and shrinks the finding.
demo-env:
	cargo build --release -p trapline
	demo/env target/release/trapline target/demo-env

# Runs lint, and every test that needs no kernel.
check:
	crates/cli/tests/env/setup
	testkernel/setup chromium lcov shellcheck
	$(MAKE) lint
	cargo test --workspace --lib --bins $(QUICK_TESTS:%=--test %)
	cargo test --workspace --test reports -- env:: using::

# Runs every test, real guests included.
test: setup
	testkernel/fetch-stock
	crates/cli/tests/env/setup
	crates/cli/tests/fleet/setup
	testkernel/setup chromium e2fsprogs lcov
	cargo test --workspace --no-run
	target/debug/trapline kernel build --profile fast
	target/debug/trapline kernel build --profile kasan
	target/debug/trapline kernel build --profile kcsan
	cargo test --workspace

# Builds a Debian package in target/package.
package:
	cargo build --release --locked -p trapline
	packaging/deb target/release/trapline target/package

# Runs both halves from the package and from `cargo install`, as a user who is not root.
test-install: setup package
	packaging/check target/package

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --features trapline-fuzz/targets -- -D warnings
	.ci/check-shell

# Fuzzes each of trapline's own parsers for ten minutes.
fuzz-parsers:
	tools/fuzz/run

bench: setup
	crates/cli/tests/env/setup
	cargo build --release --workspace
	target/release/trapline-bench $(BENCH_ARGS)

# Installs the Debian packages that are missing.
setup:
	@testkernel/setup
