name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # The toolchain is a chroot with mounts of its own.
    container:
      image: debian:13
      options: --privileged
    steps:
      - run: apt-get update -qq && apt-get install -qq ca-certificates git make
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD" && make lint

  # No public cache has the two kernels, so they are built once for each change to them.
  kernels:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    outputs:
      key: ${{ steps.kernels.outputs.key }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/nix
      - id: kernels
        run: |
          host=.#nixosConfigurations.plantpc.config
          nix path-info --derivation "$host".{,microvm.vms.plc.config.config.}boot.kernelPackages.kernel >~/kernels.txt
          echo "key=kernels-$(sort ~/kernels.txt | sha256sum | cut -c-32)" >>"$GITHUB_OUTPUT"
      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/kernels
          key: ${{ steps.kernels.outputs.key }}
          lookup-only: true
      - if: steps.cache.outputs.cache-hit != 'true'
        run: |
          sed 's/$/^*/' ~/kernels.txt | nix build --stdin --no-link --print-build-logs --print-out-paths |
            nix copy --stdin --to "file://$HOME/kernels?compression=zstd"
        shell: bash

  evaluate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    outputs:
      checks: ${{ steps.list.outputs.checks }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/nix
      - run: nix flake check --no-build
      # Scenarios that share a machine are one derivation, and so one job.
      - id: list
        run: |
          nix eval --json .#checks.x86_64-linux --apply 'builtins.mapAttrs (_: it: it.drvPath)' |
            jq -r '"checks=\(to_entries | unique_by(.value) | map(.key))"' >>"$GITHUB_OUTPUT"
        shell: bash

  check:
    needs: [kernels, evaluate]
    runs-on: ubuntu-latest
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        check: ${{ fromJSON(needs.evaluate.outputs.checks) }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/nix
      - uses: actions/cache/restore@v4
        with:
          path: ~/kernels
          key: ${{ needs.kernels.outputs.key }}
          fail-on-cache-miss: true
      - run: nix copy --all --no-check-sigs --from "file://$HOME/kernels"
      - run: nix build --print-build-logs ".#checks.x86_64-linux.$CHECK"
        env:
          CHECK: ${{ matrix.check }}
