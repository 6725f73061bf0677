#!/bin/bash
# Usage: install-browser.sh WHEEL
# Installs headless Chromium, and saves the wheel of the miniwob package as WHEEL, unless they are
# there already.
set -euo pipefail

wheel=$1
tools=$(dirname "$0")
"$tools/install-packages.sh" browser
[ -s "$wheel" ] && exit

"$tools/install-packages.sh" python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python3 -m venv "$scratch/python"
"$scratch/python/bin/pip" download --quiet --disable-pip-version-check --no-deps \
    --only-binary :all: --dest "$scratch" miniwob==1.1.0
mkdir -p "$(dirname "$wheel")"
cp "$scratch"/miniwob-*.whl "$wheel.part"
mv "$wheel.part" "$wheel"
