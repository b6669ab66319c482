#!/bin/sh
# Installs nodegen into .venv for the Makefile. Usage: install.sh EXTRA PYTHON...
# A usable .venv is only added to. Any other is replaced, once its successor is whole.
set -eu
extra=$1
shift

stop() {
  echo "nodegen: $1" >&2
  exit 2
}

install() {
  echo "Installing nodegen and what it needs into .venv. The first time takes a few minutes."
  .venv/bin/python -m pip install --quiet --constraint constraints.txt --editable ".[$extra]"
}

put_back() {
  rm -rf .venv
  if [ -e .venv-replaced ]; then mv .venv-replaced .venv; fi
}

usable() {
  .venv/bin/python scripts/check_python.py || return
  # Other tools, such as uv, make environments without pip.
  .venv/bin/python -m pip --version || .venv/bin/python -m ensurepip
}

if usable >/dev/null 2>&1; then
  install || stop "pip failed, for the reason above. Try again; .venv is still there."
  exit
fi

"$@" -c "" >/dev/null 2>&1 ||
  stop "'$*' does not run. Name a Python that does, as in: make book PYTHON=python3.12"
"$@" scripts/check_python.py || exit 2
"$@" -c "import ensurepip, venv" 2>/dev/null ||
  stop "'$*' has no venv module. Install it (on Debian and Ubuntu: sudo apt install python3-venv), or name another Python with PYTHON="
if [ -e .venv ] && [ ! -f .venv/pyvenv.cfg ] && ! rmdir .venv 2>/dev/null; then
  stop ".venv is not a virtual environment. Move it, and try again."
fi

# If the old .venv is active, PYTHON is inside it, so find the interpreter that it was made from.
python=$("$@" -c "import sys; print(sys._base_executable)")
rm -rf .venv-replaced
if [ -e .venv ] || [ -L .venv ]; then mv .venv .venv-replaced; fi
trap put_back EXIT
trap "exit 130" HUP INT TERM
{ "$python" -m venv .venv && install; } ||
  stop "The install failed, for the reason above, and was undone. Try again."
trap - EXIT
rm -rf .venv-replaced
