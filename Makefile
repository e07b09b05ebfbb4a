# Each target installs what it needs; see docs/testing.md.
ENV := $(CURDIR)/checks/env

.PHONY: demo quick test rig bench lint format goldens linters

demo:
	@cd checks && "$(ENV)" python3 -m rig.demo

quick: lint
	@"$(ENV)" cargo test --manifest-path pkgs/takt/Cargo.toml --locked --quiet
	@cd checks && "$(ENV)" pytest -q contract

test: linters
	@"$(ENV)" checks/run

# S names scenarios of checks/scenarios/; all run without it.
rig:
	@cd checks && "$(ENV)" python3 -m rig $(S)

# B takes flags, such as B="--rounds 1".
bench:
	@cd checks && "$(ENV)" python3 -m benchmarks.tour $(B)

lint: linters
	@"$(ENV)" checks/lint

format: linters
	@"$(ENV)" cargo fmt --all --manifest-path pkgs/takt/Cargo.toml
	@"$(ENV)" sh -c 'git ls-files -zco --exclude-standard "*.nix" | xargs -0 nixfmt'
	@"$(ENV)" sh -c 'git ls-files -zco --exclude-standard "*.[ch]" | xargs -0r clang-format -i'
	@"$(ENV)" ruff format --quiet checks

goldens: linters
	@cd checks && "$(ENV)" python3 -m eval

linters:
	@"$(ENV)" checks/toolchain/install-tools linters
