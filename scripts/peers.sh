# shellcheck shell=bash
# Sourced after toolchain.sh. Installs the independent programs that the tests run against, and names their folder.

node_version=26
npm_peers=(@modelcontextprotocol/server-everything@2026.8.31 telegram-test-api@4.2.1
  @agentclientprotocol/sdk@2.16.1 acpx@0.28.0
  typescript@7.1.2 @types/node@26.6.13 oxlint@1.101.0 pnpm@12.32.0)
python_peers=(mcp-server-sqlite==2025.4.25 'mcp<2' componentize-py==0.25.1 ruff==0.17.8 mypy==2.5.0
  agent-client-protocol==1.2.0)
# Only one file of this is used, so it comes without its dependencies.
patch_peer=openai-agents==0.32.0
all_peers="${npm_peers[*]} ${python_peers[*]} $patch_peer"
# shellcheck disable=SC2154
export CONTEXT_PEERS=$cache_dir/peers

if [ "$(cat "$CONTEXT_PEERS/installed" 2>/dev/null)" != "$all_peers" ]; then
  if [ "$(node -p 'parseInt(process.versions.node)' 2>/dev/null || echo 0)" -lt "$node_version" ]; then
    echo "The tests need Node.js $node_version or later (https://nodejs.org)." >&2
    exit 1
  fi
  echo "Installing the tests' peers into $CONTEXT_PEERS" >&2
  mkdir -p "$CONTEXT_PEERS"
  npm install --silent --no-audit --no-fund --prefix "$CONTEXT_PEERS" "${npm_peers[@]}"
  python3 -m venv "$CONTEXT_PEERS/python"
  "$CONTEXT_PEERS/python/bin/pip" install --quiet --disable-pip-version-check "${python_peers[@]}"
  "$CONTEXT_PEERS/python/bin/pip" install --quiet --disable-pip-version-check --no-deps --upgrade \
    --target "$CONTEXT_PEERS/openai-agents" "$patch_peer"
  echo "$all_peers" >"$CONTEXT_PEERS/installed"
fi
