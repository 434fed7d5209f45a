# shellcheck shell=bash
# Sourced at the repository's root, by scripts whose tests drive an editor or a browser.
#
# With micromamba, it installs Node.js, Neovim, code-server and their linters in target/tools.
# Without, those on the PATH serve. It exports NODE_PATH, which holds playwright-core, and CHROMIUM
# if there is one.

editor_tools=$PWD/target/tools/editors
editor_packages=(nodejs=22 nvim=0.12 code-server=4.114 stylua=2.5 selene=0.29 actionlint=1.7)
if [ "$(cat "$editor_tools/packages" 2>/dev/null)" != "${editor_packages[*]}" ] && command -v micromamba >/dev/null; then
  echo "Installing ${editor_packages[*]} in target/tools" >&2
  rm -rf "$editor_tools"
  micromamba create --quiet --yes --prefix "$editor_tools" --override-channels --channel conda-forge "${editor_packages[@]}"
  echo "${editor_packages[*]}" >"$editor_tools/packages"
fi
export PATH=$editor_tools/bin:$PATH

# The build scripts are TypeScript, which Node.js runs from version 22.18.
if node --eval 'process.exit(process.features.typescript ? 0 : 1)' 2>/dev/null; then
  export NODE_PATH=$PWD/editors/vscode/node_modules
  if ! cmp -s editors/vscode/package-lock.json "$NODE_PATH/.installed"; then
    npm ci --prefix editors/vscode --loglevel error >&2
    cp editors/vscode/package-lock.json "$NODE_PATH/.installed"
  fi
  if CHROMIUM=$(command -v "${CHROMIUM:-chromium}" || command -v chromium-browser || command -v google-chrome); then
    export CHROMIUM
  else
    unset CHROMIUM
  fi
else
  unset NODE_PATH CHROMIUM
fi
