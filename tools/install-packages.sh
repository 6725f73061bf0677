#!/bin/bash
# Usage: install-packages.sh build|cache|deb|lint|fuzz|python|arm|browser|swe|mpi|shells
# Installs the system packages of that group which are missing. Without apt-get, lists them.
set -euo pipefail

missing=()

# need PACKAGE COMMAND...: the Debian package is missing if the command fails.
need() {
    "${@:2}" >/dev/null 2>&1 || missing+=("$1")
}

case $1 in
build)
    need gcc command -v cc
    need libc6-dev cc -E -include stdio.h -x c /dev/null
    need cmake command -v cmake
    need ninja-build command -v ninja
    need pkg-config command -v pkg-config
    need ca-certificates compgen -G '/etc/ssl/certs/*.crt'
    need libglib2.0-dev pkg-config glib-2.0
    need libjansson-dev pkg-config jansson
    need libyaml-dev pkg-config yaml-0.1
    need libsqlite3-dev pkg-config sqlite3
    need libpcre2-dev pkg-config libpcre2-8
    need libcurl4-openssl-dev pkg-config libcurl
    need libarchive-dev pkg-config libarchive
    need libcivetweb-dev cc -E -include civetweb.h -x c /dev/null
    need libwslay-dev cc -E -include wslay/wslay.h -x c /dev/null
    ;;
cache)
    need ccache command -v ccache
    ;;
deb)
    need dpkg-dev command -v dpkg-shlibdeps
    need file command -v file
    ;;
lint)
    need clang-format command -v clang-format
    need clang-tidy command -v clang-tidy
    ;;
fuzz)
    need clang command -v clang
    need llvm command -v llvm-symbolizer
    need libclang-rt-dev compgen -G "$(clang -print-runtime-dir 2>/dev/null)/libclang_rt.fuzzer*"
    ;;
arm)
    need gcc-aarch64-linux-gnu command -v aarch64-linux-gnu-gcc
    need libc6-dev-arm64-cross aarch64-linux-gnu-gcc -E -include stdio.h -x c /dev/null
    need qemu-user command -v qemu-aarch64
    ;;
browser)
    need chromium-headless-shell command -v "${HAIRPIN_CHROMIUM:-chromium-headless-shell}"
    ;;
mpi)
    need libopenmpi-dev pkg-config ompi-c
    need openmpi-bin command -v mpirun
    need iproute2 command -v ip
    need procps command -v pkill
    ;;
swe)
    need bubblewrap command -v bwrap
    need git command -v git
    need python3-venv /usr/bin/python3 -c 'import ensurepip'
    ;;
shells)
    need bash-completion test -f /usr/share/bash-completion/bash_completion
    need fish command -v fish
    need git command -v git
    need groff-base command -v groff
    need zsh command -v zsh
    ;;
python)
    need python3-venv python3 -c 'import ensurepip'
    ;;
*)
    echo "usage: $0 build|cache|deb|lint|fuzz|python|arm|browser|swe|mpi|shells" >&2
    exit 2
    ;;
esac
[ ${#missing[@]} -eq 0 ] && exit

as_root=(env DEBIAN_FRONTEND=noninteractive)
[ "$(id -u)" -eq 0 ] || as_root=(sudo "${as_root[@]}")
if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]}" >/dev/null; then
    echo "Please install these packages, which are named as in Debian: ${missing[*]}" >&2
    exit 1
fi
echo "Installing ${missing[*]}" >&2
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
