# Each target first gets what it needs: see scripts/with.
# All share the release profile, so that nothing is compiled twice.

CARGO_FLAGS := --release --locked
NODE_TOOLS := tests/clients/node/node_modules/.bin
STATUS_PAGE := src/server/monitoring/page
NODE_SOURCES := tests/clients/node benches/bullmq $(STATUS_PAGE)
RUST_CLIENT := --manifest-path tests/clients/rust/Cargo.toml

.PHONY: build run sentinel cluster test compat bench dist lint

# Leaves target/release/cinnabar.
build:
	@scripts/with rocksdb -- cargo build $(CARGO_FLAGS)

# make run ARGS="--port 7000 --maxmemory 1gb"
run:
	@scripts/with rocksdb -- cargo run $(CARGO_FLAGS) -- $(ARGS)

# A primary, a replica and three Sentinels on loopback. make sentinel PORT=7000
sentinel: build
	@scripts/with redis -- scripts/sentinel.sh target/release/cinnabar target/sentinel-$(or $(PORT),6379) $(PORT)

# etcd and three primaries with a replica each, on loopback. make cluster PORT=8000
cluster: build
	@scripts/with etcd -- scripts/cluster.sh target/release/cinnabar target/cluster-$(or $(PORT),7000) $(PORT)

test:
	@scripts/with rocksdb -- cargo test $(CARGO_FLAGS) $(ARGS)

# Checks against real Redis, and with real client libraries.
compat:
	@scripts/with redis relatives etcd clients rocksdb -- cargo test $(CARGO_FLAGS) --test compat $(ARGS)

# make bench ARGS=--help
bench:
	@scripts/with redis kvrocks etcd bullmq rocksdb -- cargo bench --locked --bench compare -- $(ARGS)

# Leaves an archive in target/dist, whose binary needs nothing from this machine.
dist:
	@scripts/with static-rocksdb -- python3 scripts/dist.py

lint:
	@scripts/with linters -- shellcheck --external-sources .ci/run scripts/with scripts/*.sh
	@scripts/with linters -- python3 -m ruff check --no-cache scripts tests/clients
	@scripts/with linters -- python3 -m ruff format --no-cache --check scripts tests/clients
	@scripts/with linters -- python3 -m mypy --strict --cache-dir target/mypy scripts
	@scripts/with linters -- $(NODE_TOOLS)/oxlint --deny-warnings $(NODE_SOURCES)
	@scripts/with linters -- $(NODE_TOOLS)/prettier --print-width 100 --check $(NODE_SOURCES)
	@scripts/with linters -- benches/bullmq/node_modules/.bin/tsc --project benches/bullmq
	@scripts/with linters -- benches/bullmq/node_modules/.bin/tsc --project $(STATUS_PAGE)
	@scripts/with linters -- rubocop --cache false tests/clients/ruby
	cargo fmt --check
	cargo fmt --check $(RUST_CLIENT)
	cargo fmt --check --manifest-path tests/fuzz/.package/Cargo.toml
	cargo clippy --locked --examples $(RUST_CLIENT) --target-dir target/tmp/clients -- -D warnings
	@scripts/with rocksdb -- cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	@scripts/with rocksdb -- cargo clippy $(CARGO_FLAGS) --test compat -- -D warnings
