#!/usr/bin/env bash
# Uses anyDNN in each way that a CMake project can, away from the checkout. They all share the
# checkout's release build. It needs an OpenCL device.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
checkout=$(readlink -f "$here/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LD_LIBRARY_PATH

cp -r "$here" project
# shellcheck disable=SC2016
sed -n '/^```c$/,/^```$/{/^```/!p}' "$checkout/README.md" >project/readme.c

# build NAME SOURCE OPTION...
build() {
    echo "-- $1"
    { cmake -S "$2" -B "$1" "${@:3}" && cmake --build "$1"; } >"$1.log" 2>&1 || { cat "$1.log"; exit 1; }
}

# call NAME OPTION...
call() {
    build "$1" project "${@:2}"
    ctest --test-dir "$1" --output-on-failure --no-tests=error
}

for type in SHARED STATIC; do
    build $type "$checkout" -DDNNL_LIBRARY_TYPE=$type -DCMAKE_INSTALL_PREFIX="$work/first"
    cmake --install $type >/dev/null
    rm -r $type
    mv first $type
    diff -r "$checkout/include" $type/include
    call find_$type -DCMAKE_PREFIX_PATH="$work/$type"
done
for how in add_subdirectory FetchContent; do
    call $how -DHOW=$how -DCHECKOUT="$checkout" -DCARGO_TARGET_DIR="$checkout/target"
done

fail() { echo "$1" >&2 && exit 1; }
[[ $(readelf -d find_STATIC/{in_cpp,by_pkg_config}) != *libdnnl* ]] || fail "a static caller loads libdnnl"
[[ ! -e STATIC/bin ]] || fail "a static install has a command, with no library for it"
# The install was moved, and this caller knows only a soname that it does not have.
echo 'void dnnl_version(void) {}' | cc -x c -shared -o libdnnl.so.3.6 -Wl,-soname,libdnnl.so.3.6 -
echo 'void *dnnl_version(void); int main(void) { return !dnnl_version(); }' |
    cc -x c - -x none libdnnl.so.3.6 -o for_debian
env -u ANYDNN_LIBRARY SHARED/bin/anydnn run ./for_debian || fail "anydnn run fails in an install"
library=SHARED/lib/libdnnl.so.3
[[ $(readelf -d $library) == *"soname: [libdnnl.so.3]"* ]] || fail "the soname is not libdnnl.so.3"
strays=$(nm -D --defined-only $library | awk '$3 !~ /^(dnnl|anydnn)_/')
[[ -z $strays ]] || fail "the library exports more than the API: $strays"
strip -o stripped $library
size=$(stat -c %s stripped)
echo "stripped, the library has $size bytes"
((size < 6000000)) || fail "that is not under 6 MB"
