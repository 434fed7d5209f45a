# shellcheck shell=bash
# Sourced by the other scripts: goes to the repository's root, and puts uv on the PATH.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if ! uv --version >/dev/null 2>&1; then
  tools=$PWD/target/tools
  if [ ! -x "$tools/bin/uv" ]; then
    echo "Installing uv in target/tools" >&2
    python3 -m venv "$tools"
    "$tools/bin/pip" install --quiet uv
  fi
  # The link keeps the environment's own Python off the PATH.
  mkdir -p "$tools/path"
  ln -sf "$tools/bin/uv" "$tools/path/uv"
  export PATH=$tools/path:$PATH
fi
