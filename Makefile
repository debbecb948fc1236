# How long `make demo` fuzzes.
TIME ?= 2m
BENCH_ARGS ?=

.PHONY: demo demo-env package test-install test lint fuzz-parsers bench setup

# Builds trapline and the test kernel, and fuzzes it.
demo: setup
	cargo build --release
	target/release/trapline kernel build
	target/release/trapline kernel fuzz target/demo --time $(TIME)

# Builds trapline, records a program with a planted bug, fuzzes it and shrinks the finding.
demo-env:
	cargo build --release -p trapline
	demo/env target/release/trapline target/demo-env

# Runs every test, real guests included.
test: setup
	testkernel/fetch-stock
	crates/cli/tests/env/setup
	crates/cli/tests/fleet/setup
	testkernel/setup chromium e2fsprogs lcov
	cargo run -p trapline -- kernel build --profile fast
	cargo run -p trapline -- kernel build --profile kasan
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
