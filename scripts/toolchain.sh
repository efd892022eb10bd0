# shellcheck shell=bash
# Sourced by the other scripts. Checks that Rust is new enough, and adds its WebAssembly target.

rust_version=1.100.0
wasm_target=wasm32-unknown-unknown
# shellcheck disable=SC2034 # The scripts that source this one use it.
cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/context-code

rust_is_recent() {
  local found
  found=$(rustc --version 2>/dev/null | cut -d' ' -f2) || return 1
  [ -n "$found" ] && [ "$(printf '%s\n' "$rust_version" "$found" | sort -V | head -n 1)" = "$rust_version" ]
}

rust_is_ready() {
  rust_is_recent && [ -d "$(rustc --print target-libdir --target "$wasm_target")" ]
}

add_target() {
  [ -d "$(rustc --print target-libdir --target "$1")" ] || rustup target add "$1"
}

# conda_install PREFIX PACKAGE...
conda_install() {
  local prefix=$1 installer
  shift
  for installer in micromamba mamba conda; do
    if command -v "$installer" >/dev/null; then
      echo "Installing $* from conda-forge into $prefix" >&2
      "$installer" create -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2
      return
    fi
  done
  echo "Installing $* needs micromamba, mamba or conda on PATH." >&2
  return 1
}

if ! rust_is_ready; then
  if rust_is_recent && command -v rustup >/dev/null; then
    rustup target add "$wasm_target" >&2 || true
  fi
  if ! rust_is_ready; then
    echo "Context Code needs Rust $rust_version or later with the $wasm_target target." >&2
    echo "With rustup (https://rustup.rs): rustup update stable && rustup target add $wasm_target" >&2
    exit 1
  fi
fi
