#!/bin/bash
# Usage: test-install.sh
# Installs the package that `make deb` left, and then a clone of this repository's last commit. Each
# must train from an empty folder. Needs root, and removes what it installed.
set -euo pipefail

source=$(realpath "$(dirname "$0")/..")
if command -v hairpin >/dev/null; then
    echo "A hairpin is installed already, and this test would replace or run it." >&2
    exit 1
fi
"$source/tools/install-packages.sh" shells
work=$(mktemp -d)
trap 'dpkg --purge hairpin 2>/dev/null; rm -rf "$work"' EXIT
cp -r "$source/tests/fixtures/llama" "$work/model"
small=(model="$work/model" threads=1 eval_tasks=2 max_turns=3
       stages.0.episodes=2 stages.0.steps=1 stages.1.steps=1 stages.1.tasks=2)

# trains PREFIX KIB [OPTION OF cc...]
trains() (
    cd "$(mktemp -d -p "$work")"
    export PKG_CONFIG_PATH=$1/lib/pkgconfig
    "$1/bin/hairpin" train quickstart "${small[@]}"
    read -ra flags < <(pkg-config --cflags --libs hairpin)
    cc "$1/share/hairpin/examples/lock.c" -o lock "${flags[@]}" "${@:3}"
    ./lock train quickstart env=lock "${small[@]}"
    test -d runs/quickstart-1/checkpoints -a -d runs/quickstart-2/checkpoints
    echo "==== $1 trains, and takes $2 KiB"
    test $(($2 * 1024)) -lt 20000000
)

# completes TYPED EXPECTED SHELL...: types a line and Tab at that shell's real prompt.
completes() (
    cd "$work"
    { sleep 3; printf '%s\t' "$1"; sleep 3; printf '\001echo >completed \nexit\n'; sleep 1; } |
        HOME=$work TERM=xterm script -qec "${*:3}" /dev/null >/dev/null
    echo "$3: $(cat completed)"
    test "$(cat completed)" = "$2"
    rm completed
)

package=$(ls -t "$source"/build/hairpin_*.deb | head -n 1)
dpkg-deb --field "$package" Depends
dpkg --install "$package"
trains /usr "$(dpkg-deb --field "$package" Installed-Size)"
test -z "$(groff -man -ww -z /usr/share/man/man1/hairpin.1 2>&1)"
echo '. /usr/share/bash-completion/bash_completion' >"$work/.bashrc"
echo 'bindkey -e; autoload compinit; compinit -u' >"$work/.zshrc"
mkdir -p "$work/.local/share/fish/generated_completions" # or fish reads every man page first
for shell in bash zsh fish; do
    completes 'hairpin train quicks' 'hairpin train quickstart' "$shell" -i
    completes 'hairpin train x device=cp' 'hairpin train x device=cpu' "$shell" -i
    completes 'hairpin play alfworld:model/con' 'hairpin play alfworld:model/config.json' "$shell" -i
done
dpkg --purge hairpin
test ! -e /usr/share/hairpin

# The clone is gone before its program runs.
git clone --quiet "file://$source" "$work/clone"
make -C "$work/clone" install PREFIX="$work/prefix" >"$work/log" ||
    { cat "$work/log"; exit 1; }
rm -rf "$work/clone"
trains "$work/prefix" "$(du -sk "$work/prefix" | cut -f 1)" -Wl,-rpath,"$work/prefix/lib"
