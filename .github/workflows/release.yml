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
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-22.04 }
          - { platform: linux-arm64, runner: ubuntu-22.04-arm }
          - { platform: macos-x64, runner: macos-15-intel }
          - { platform: macos-arm64, runner: macos-15 }
          - { platform: windows-x64, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22

      - name: Build and try the wheel
        run: pipx run --spec 'cibuildwheel>=3,<4' cibuildwheel bindings/python --output-dir out

      - name: Build and pack the binary
        env:
          NAME: retrywise-${{ matrix.platform }}
        run: |
          cargo install --locked --profile dist --path crates/retrywise-cli --root built
          built/bin/retrywise --version
          mkdir "$NAME"
          cp built/bin/retrywise* LICENSE-* README.md "$NAME"
          tar -czf "out/$NAME.tar.gz" "$NAME"

      - name: Build and load the Node addon
        working-directory: bindings/node
        run: |
          npm ci
          npm run build:dist
          node --eval 'require("retrywise")'

      - uses: actions/upload-artifact@v4
        with:
          name: release-${{ matrix.platform }}
          path: out
      - uses: actions/upload-artifact@v4
        with:
          name: node-${{ matrix.platform }}
          path: bindings/node/dist/*.node

  # One package holds every platform's addon, and loads the one that it needs.
  npm:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/download-artifact@v5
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
      - uses: actions/upload-artifact@v4
        with:
          name: release-npm
          path: bindings/node/*.tgz

  draft:
    if: github.ref_type == 'tag'
    needs: [build, npm]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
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
