#!/bin/bash
# Usage: install-swe.sh [RECORDS | PACKAGE==RELEASE]...
# Installs what swe:PATH needs, unless it is there: bubblewrap, a Python to run tests with, and the
# tree of each release that is named, or that a file of instances names.
set -euo pipefail

folder=${XDG_CACHE_HOME:-$HOME/.cache}/hairpin/swe
runtime=$folder/runtime
python=$runtime/bin/python3

"$(dirname "$0")/install-packages.sh" swe
mkdir -p "$folder"

# Old releases of SymPy import distutils, which Python 3.12 dropped.
if [ ! -e "$runtime/installed" ]; then
    rm -rf "$runtime"
    if /usr/bin/python3 -S -c 'import distutils.version, ensurepip' 2>/dev/null; then
        /usr/bin/python3 -m venv "$runtime"
    elif command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$runtime" --channel conda-forge python=3.11 pip
    else
        echo "swe needs /usr/bin/python3 to be 3.11 or older, with venv; or else micromamba" >&2
        exit 1
    fi
    "$python" -m pip install --quiet mpmath==1.3.0 pytest==8.3.5 wheel
    touch "$runtime/installed"
fi

list_releases() {
    "$python" - "$1" <<'END'
import bz2, gzip, json, lzma, os, sys
opener = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open}.get(os.path.splitext(sys.argv[1])[1], open)
for line in opener(sys.argv[1], "rt", encoding="utf-8-sig"):
    record = json.loads(line) if line.strip() else {}
    if "release" in record:
        print(record["package"] + "==" + record["release"])
END
}

install_release() {
    if [[ ! $1 =~ ^[[:alnum:]][[:alnum:]._-]*==[[:alnum:].]+$ ]]; then
        echo "$1 is neither a file nor PACKAGE==RELEASE" >&2
        exit 2
    fi
    local tree=$folder/${1/==/-} partial
    [ -e "$tree" ] && return
    echo "Installing $1" >&2
    partial=$(mktemp -d "$tree.XXXXXX")
    "$python" -m pip install --quiet --no-deps --no-compile --target "$partial" "$1"
    echo __pycache__ >"$partial/.gitignore"
    (
        cd "$partial"
        export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
        git init --quiet --initial-branch=main --template=
        git add --all
        git -c user.name=hairpin -c user.email=hairpin@localhost commit --quiet --message="$1"
        git gc --quiet
    )
    mv -T "$partial" "$tree"
}

for argument; do
    releases=$argument
    [ -f "$argument" ] && releases=$(list_releases "$argument")
    for release in $releases; do
        install_release "$release"
    done
done
