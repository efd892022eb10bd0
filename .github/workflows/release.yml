# A version tag tests, packages and publishes. A run by hand does all but publish.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]
  workflow_dispatch:

permissions: {}

concurrency:
  group: release-${{ github.ref }}

defaults:
  run:
    shell: bash

env:
  NODE_VERSION: "26"
  RUSTUP_TOOLCHAIN: "1.100"

jobs:
  package:
    name: Test and package ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: linux-x64, runner: ubuntu-24.04 }
          - { system: linux-arm64, runner: ubuntu-24.04-arm }
          - { system: darwin-arm64, runner: macos-15 }
          - { system: win32-x64, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    permissions:
      contents: read
    steps:
      - name: Keep line endings as they are committed
        if: runner.os == 'Windows'
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: ${{ env.NODE_VERSION }}
          package-manager-cache: false
      - name: Install micromamba, which fetches the compiler for the oldest glibc
        if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@f457c30a868e4760d3a6fcea5f25dc655b8edf39 # v3.2.1
        with:
          micromamba-version: 2.9.0-0
          init-shell: none
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --no-self-update --profile minimal --component clippy,rustfmt --target wasm32-unknown-unknown
      - name: Check that the tag names this version
        if: github.event_name == 'push'
        run: |
          version=$(cargo pkgid context-code | sed 's/.*[#@]//')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The tag is $GITHUB_REF_NAME, but Cargo.toml has version $version." >&2
            exit 1
          fi
      - name: Allow the user namespaces that the sandbox is made of
        if: runner.os == 'Linux'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - name: Lint and test
        if: matrix.system == 'linux-x64'
        run: .ci/run
      - name: Test
        if: matrix.system != 'linux-x64' && runner.os != 'Windows'
        run: scripts/test
      - name: Package, and try each way of installing
        if: runner.os != 'Windows'
        run: scripts/test-install

      - name: Test on Windows
        if: runner.os == 'Windows'
        run: |
          cargo test --locked --lib -p context-permissions -p context-secrets
          cargo test --locked --test windows
      - name: Package on Windows, and try the archive and npm
        if: runner.os == 'Windows'
        run: |
          scripts/package
          "$SYSTEMROOT/System32/tar.exe" -C target --strip-components 1 -xf target/dist/*.zip
          target/context.exe --version
          npm install --global --offline --prefix target/npm ./target/dist/*.tgz
          target/npm/context.cmd --version

      - name: Leave context-code itself to one system, since all of them make it
        if: matrix.system != 'linux-x64'
        run: rm target/dist/context-code-[0-9]*.tgz
      - uses: actions/upload-artifact@v7
        with:
          name: package-${{ matrix.system }}
          path: target/dist/context-code-*
          if-no-files-found: error

  gather:
    name: Gather the files and their checksums
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: package-*
          merge-multiple: true
      - run: sha256sum context-code-* | tee SHA256SUMS
      - uses: actions/upload-artifact@v7
        with:
          name: release
          path: |
            context-code-*
            SHA256SUMS
          if-no-files-found: error

  # The two jobs that can publish check out no code, and neither has the other's rights.
  github:
    name: Publish on GitHub
    if: github.event_name == 'push'
    needs: gather
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: release
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$PRERELEASE" context-code-* SHA256SUMS

  npm:
    name: Publish on npm
    if: github.event_name == 'push'
    needs: github
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: npm
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: release
      - uses: actions/setup-node@v7
        with:
          node-version: ${{ env.NODE_VERSION }}
          package-manager-cache: false
      - name: Publish the packages
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
          CHANNEL: ${{ contains(github.ref_name, '-') && 'next' || 'latest' }}
        run: |
          # Without a token, npm asks the registry to trust this workflow.
          if [ -n "$NPM_TOKEN" ]; then
            registry=$(npm config get registry)
            npm config set "${registry#*:}:_authToken" "\${NPM_TOKEN}"
          fi
          version=${GITHUB_REF_NAME#v}
          # context-code goes last, so that nobody can install it before its binaries are there.
          for file in context-code-*-"$version".tgz "context-code-$version.tgz"; do
            # A second attempt skips what the first one published, but only if it is this very file.
            published=$(npm view "${file%-"$version".tgz}@$version" dist.integrity 2>/dev/null || true)
            if [ "$published" != "sha512-$(openssl dgst -sha512 -binary "$file" | base64 -w 0)" ]; then
              npm publish "./$file" --tag "$CHANNEL"
            fi
          done
