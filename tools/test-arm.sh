#!/bin/bash
# Usage: test-arm.sh BUILD_FOLDER [CMAKE_OPTION...]
# Cross-compiles hairpin for 64-bit Arm, and runs the tests of the NEON kernels under qemu-user.
# Debian's Arm libraries are unpacked in the build folder, so the system's packages stay as they are.
# With QUICK set, it tests the kernels alone, without the engine.
set -euo pipefail

mkdir -p "$1"
build=$(realpath "$1")
root=$build/root
libraries=(libglib2.0-dev libjansson-dev libyaml-dev libsqlite3-dev libpcre2-dev
           libcurl4-openssl-dev libarchive-dev libcivetweb-dev libwslay-dev)

if ! echo "${libraries[*]}" | cmp -s - "$root/unpacked"; then
    mkdir -p "$build"/apt/{lists,archives}/partial
    touch "$build/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
         -o Dir::State="$build/apt" -o Dir::State::status="$build/apt/status"
         -o Dir::Cache="$build/apt" -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends "${libraries[@]}"
    for package in "$build"/apt/archives/*.deb; do
        dpkg-deb --extract "$package" "$root"
    done
    find "$root" -type l -lname '/*' | while read -r link; do
        ln -sfn "$root$(readlink "$link")" "$link"
    done
    rm -r "$build/apt"
    echo "${libraries[*]}" >"$root/unpacked"
fi

PKG_CONFIG_SYSROOT_DIR=$root \
    PKG_CONFIG_LIBDIR=$root/usr/lib/aarch64-linux-gnu/pkgconfig:$root/usr/share/pkgconfig \
    cmake -S . -B "$build" -G Ninja --log-level=WARNING -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc \
    -DCMAKE_SYSROOT="$root" -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER "${@:2}"

tests=(test_kernels_sets)
if [ -z "${QUICK:-}" ]; then
    tests+=(test_engine_{generate,pytorch_scores,pytorch_training,invariance})
    cmake --build "$build" --target hairpin
fi
cmake --build "$build" --target "${tests[@]}"
# Emulated, the cases of the model "wide" take minutes.
for name in "${tests[@]}"; do
    command=(qemu-aarch64 -L "$root" "$build/tests/$name")
    "${command[@]}" -l | grep '^/.*/neon' | grep -v /wide/ |
        xargs -n 1 -P "$(nproc)" "${command[@]}" -p | grep -v '^#\|^1\.\.' | tee "$build/$name.log"
    "$(dirname "$0")/check-skips.sh" "HAIRPIN_TEST_MODEL is not set" <"$build/$name.log"
done
