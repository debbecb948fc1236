# How long `make demo` fuzzes.
TIME ?= 2m
BENCH_ARGS ?=

.PHONY: demo test lint bench setup

# Builds trapline and the test kernel, and fuzzes it.
demo: setup
	cargo build --release
	target/release/trapline kernel build
	target/release/trapline kernel fuzz target/demo --time $(TIME)

# Runs every test, real guests included.
test: setup
	testkernel/fetch-stock
	crates/trapline/tests/env/setup
	cargo run -p trapline -- kernel build --profile fast
	cargo run -p trapline -- kernel build --profile kasan
	cargo test --workspace

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	.ci/check-shell

bench: setup
	cargo build --release --workspace
	target/release/trapline-bench $(BENCH_ARGS)

# Installs the Debian packages that are missing.
setup:
	@testkernel/setup
