#!/usr/bin/env bash
# Creates a Python 3.12+ environment in the folder given as the argument.
set -euo pipefail
folder=$1

for python in python3 python3.14 python3.13 python3.12; do
  if "$python" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
    exec "$python" -m venv "$folder"
  fi
done
for conda in micromamba mamba conda; do
  if command -v "$conda" >/dev/null; then
    exec "$conda" create --quiet --yes --prefix "$PWD/$folder" --channel conda-forge python=3.12 pip
  fi
done
echo "Shardwood needs Python 3.12 or later with its venv module, or else micromamba, mamba or" \
  "conda to get one. Install one of them and run this again." >&2
exit 1
