#!/bin/bash
# Usage: install-agents.sh FOLDER
# Makes FOLDER a Python environment with the packages of agents.txt, unless it is one already.
set -euo pipefail

folder=$1
list=$(dirname "$0")/agents.txt
cat "$0" "$list" | cmp -s - "$folder/installed" && exit

if [ ! -x "$folder/bin/pip" ]; then
    "$(dirname "$0")/install-packages.sh" python
    python3 -m venv "$folder"
fi
"$folder/bin/pip" install --quiet --no-compile --no-deps --requirement "$list"
cat "$0" "$list" >"$folder/installed"
