# Builds the wheels, the binaries and the npm package. For a tag, it drafts a release with them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build and try the wheel
        run: pipx run --spec 'cibuildwheel>=3,<4' cibuildwheel bindings/python --output-dir out
      - uses: actions/upload-artifact@v6
        with:
          name: release-wheel-${{ matrix.runner }}
          path: out

  # The binary and the Node addon. On Linux they are built and tried in the wheel's image, so that
  # all three need only glibc 2.28.
  native:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-24.04, image: quay.io/pypa/manylinux_2_28_x86_64 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm, image: quay.io/pypa/manylinux_2_28_aarch64 }
          - { platform: macos-x64, runner: macos-15-intel }
          - { platform: macos-arm64, runner: macos-15 }
          - { platform: windows-x64, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.image }}
    env:
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - name: Install Rust in the image
        if: matrix.image
        run: |
          curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
          echo "$HOME/.cargo/bin" >> "$GITHUB_PATH"

      - name: Build and pack the binary
        env:
          NAME: retrywise-${{ matrix.platform }}
        run: |
          cargo install --locked --path crates/retrywise-cli --root built
          built/bin/retrywise --version
          mkdir out "$NAME"
          cp built/bin/retrywise* LICENSE-* README.md "$NAME"
          tar -czf "out/$NAME.tar.gz" "$NAME"

      - name: Build and load the Node addon
        working-directory: bindings/node
        run: |
          npm ci
          npm run build
          node --eval 'require("retrywise")'

      - uses: actions/upload-artifact@v6
        with:
          name: release-${{ matrix.platform }}
          path: out
      - uses: actions/upload-artifact@v6
        with:
          name: node-${{ matrix.platform }}
          path: bindings/node/dist/*.node

  # One package holds every platform's addon, and loads the one that it needs.
  npm:
    needs: native
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/download-artifact@v7
        with:
          pattern: node-*
          merge-multiple: true
          path: bindings/node/dist
      - name: Pack
        working-directory: bindings/node
        run: |
          npm ci
          npx tsc
          cp ../../LICENSE-* dist
          npm pack
      - uses: actions/upload-artifact@v6
        with:
          name: release-npm
          path: bindings/node/*.tgz

  draft:
    if: github.ref_type == 'tag'
    needs: [wheel, native, npm]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: release-*
          merge-multiple: true
      - name: Draft the release
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum retrywise-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag retrywise-* SHA256SUMS
