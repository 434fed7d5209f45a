# Builds the binary, the wheel and the VSIX for each platform. For a tag it drafts a release.
name: Release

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
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, vscode: linux-x64 }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, vscode: linux-arm64 }
          - { runner: macos-15-intel, target: x86_64-apple-darwin, vscode: darwin-x64 }
          - { runner: macos-15, target: aarch64-apple-darwin, vscode: darwin-arm64 }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc, vscode: win32-x64, exe: .exe }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROGRAM: dbt-fanout${{ matrix.exe }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/setup-node@v5
        with:
          node-version: 22

      - name: The tag is the version
        if: github.ref_type == 'tag'
        run: |
          test "$GITHUB_REF_NAME" = "v$(sed -n 's/^version = "\(.*\)".*/\1/p' Cargo.toml | head -n 1)"
          test "$GITHUB_REF_NAME" = "v$(node -p 'require("./editors/vscode/package.json").version')"

      - name: Test paths and URIs on this system
        run: |
          rustup update stable
          cargo test --locked --lib lsp::uri

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --out wheels --target-dir target/wheel

      - name: Install the wheel, and build the example with it
        run: |
          python -m pip install wheels/*.whl
          cp -R examples/shop "$RUNNER_TEMP/café shop"
          cd "$RUNNER_TEMP/café shop"
          dbt-fanout check
          dbt-fanout build --local

      - name: Pack the wheel's binary as an archive and as a VSIX
        run: |
          python -m zipfile --extract wheels/*.whl unpacked
          mkdir packages archive
          cp wheels/*.whl packages
          cp unpacked/*.data/scripts/"$PROGRAM" LICENSE docs/diagnostics.md archive
          chmod +x "archive/$PROGRAM"
          tar -czf "packages/dbt-fanout-$TARGET.tar.gz" -C archive "$PROGRAM" LICENSE diagnostics.md
          npm ci --prefix editors/vscode
          node editors/vscode/package.mts --binary "archive/$PROGRAM" \
            --target ${{ matrix.vscode }} --out packages/dbt-fanout-${{ matrix.vscode }}.vsix

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: packages

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum dbt* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dbt* SHA256SUMS
