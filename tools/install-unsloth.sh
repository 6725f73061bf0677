#!/bin/bash
# Usage: install-unsloth.sh FOLDER PYTHON
# Makes FOLDER a Python environment with Unsloth, unless it is one already. Unsloth wants older
# libraries than the other peers, so it gets its own. The rest, PyTorch above all, is PYTHON's.
set -euo pipefail

folder=$1
python=$2
cmp -s "$0" "$folder/installed" && exit

site='import sysconfig; print(sysconfig.get_path("purelib"))'
"$python" -m venv --clear --without-pip "$folder"
"$python" -c "$site" >"$("$folder/bin/python" -c "$site")/peers.pth"

install() { "$folder/bin/python" -m pip install --quiet --no-compile "$@"; }
install transformers==5.17.0 trl==1.15.0 'datasets<5' msgspec pillow protobuf psutil sentencepiece
# Their other dependencies are for GPUs, images and 4 bits, and take gigabytes.
install --no-deps unsloth==2026.10.9 unsloth_zoo==2026.12.13
cp "$0" "$folder/installed"
