# shellcheck shell=bash
# What the scripts of this folder need on a Debian or Ubuntu machine. Source this file and call
# the `need_` functions: each installs only what is missing. Whatever does not come from apt goes
# under $TOOLS, which is safe to delete.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/anydnn-tools
INTEL_OPENCL=$TOOLS/intel-opencl
ONEDNN=$TOOLS/onednn-3.13.4
PYTORCH=$TOOLS/pytorch
ONNXRUNTIME=$TOOLS/onnxruntime
RATTLER='py-rattler>=0.30,<0.31'

say() { printf '==> %s\n' "$*" >&2; }

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

is_at_least() { printf '%s\n' "$2" "$1" | sort -C -V; }

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        fail "this needs root, and there is no sudo: $*"
    fi
}

refresh_apt() {
    [[ -z ${apt_is_fresh:-} ]] || return 0
    command -v apt-get >/dev/null || fail "only Debian and Ubuntu can be set up automatically"
    # One unreachable source must not stop an install from the others.
    as_root apt-get update >&2 || true
    apt_is_fresh=1
}

has_package() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]; }

# need_apt PACKAGE...
need_apt() {
    local package missing=()
    for package; do
        has_package "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing ${missing[*]}"
    refresh_apt
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends "${missing[@]}" >&2 ||
        fail "could not install ${missing[*]}"
}

# Sets $PYTHON to the machine's Python, able to make a virtual environment.
need_any_python() {
    PYTHON=python3
    python3 -c 'import ensurepip' 2>/dev/null && return 0
    need_apt python3 python3-venv ca-certificates
    PYTHON=/usr/bin/python3
}

# The same, but new enough for the project.
need_python() {
    need_any_python
    local found
    found=$("$PYTHON" -c 'import platform; print(platform.python_version())')
    is_at_least "$found" "$(sed -n 's/^requires-python = ">=\(.*\)"/\1/p' "$ROOT/pyproject.toml")" &&
        return 0
    need_conda "$TOOLS/python" python=3.12
    PYTHON=$TOOLS/python/bin/python3
}

# need_venv NAME REQUIREMENT...: sets $VENV to a virtual environment that holds the requirements.
need_venv() {
    need_python
    fill_venv "$@"
}

fill_venv() {
    VENV=$TOOLS/venv-$1
    shift
    if ! "$VENV/bin/python" -c 'import pip' 2>/dev/null; then
        "$PYTHON" -m venv --clear "$VENV" || fail "could not create $VENV"
    fi
    # Written last, so that an interrupted install is resumed.
    local stamp=$VENV/.requirements
    [[ $(cat "$stamp" 2>/dev/null) != "$*" ]] || return 0
    say "Installing $* into $VENV"
    "$VENV/bin/python" -m pip install --disable-pip-version-check "$@" >&2 ||
        fail "could not install $*"
    echo "$*" >"$stamp"
}

# need_conda PREFIX SPEC...: packages of conda-forge, with no conda on the machine.
need_conda() {
    local prefix=$1 PYTHON VENV
    shift
    local stamp=$prefix/.requirements
    [[ $(cat "$stamp" 2>/dev/null) != "$*" ]] || return 0
    need_any_python
    fill_venv conda "$RATTLER"
    say "Installing $* from conda-forge into $prefix"
    "$VENV/bin/python" "$ROOT/scripts/setup_conda.py" "$TOOLS/downloads" "$prefix" "$@" >&2 ||
        fail "could not install $* from conda-forge"
    echo "$*" >"$stamp"
}

# has_rust COMPONENT...: whether the cargo on PATH is new enough and has these subcommands.
has_rust() {
    local oldest found component
    oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml")
    found=$(cargo --version 2>/dev/null | cut -d ' ' -f 2)
    is_at_least "$found" "$oldest" || return 1
    for component; do
        cargo "$component" --version >/dev/null 2>&1 || return 1
    done
}

# need_rust [fmt] [clippy]: puts a toolchain on PATH, with the linker that it calls.
need_rust() {
    need_apt gcc libc6-dev ca-certificates
    command -v cargo >/dev/null || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    has_rust "$@" && return 0
    need_conda "$TOOLS/rust" 'rust=1.95'
    export PATH=$TOOLS/rust/bin:$PATH
}

# Everything that `cmake --build` of the library needs.
need_build_tools() {
    need_apt cmake make
    need_rust "$@"
}

# Exports CLANG and LIBCLC_NVPTX, which compile OpenCL C to PTX. The two must be of one version,
# and versions of libclc exclude each other, so an installed one is kept.
need_ptx_compiler() {
    local version chosen=
    for version in {15..30}; do
        if has_package "libclc-$version"; then chosen=$version; fi
    done
    if [[ -z $chosen ]]; then
        refresh_apt
        for version in {15..30}; do
            apt-get install --simulate "clang-$version" "libclc-$version" &>/dev/null || continue
            chosen=$version
            break
        done
    fi
    [[ -n $chosen ]] || fail "apt offers no clang and libclc of version 15 or later"
    need_apt "clang-$chosen" "libclc-$chosen"
    CLANG=/usr/bin/clang-$chosen
    LIBCLC_NVPTX=$(dpkg -L "libclc-$chosen" | grep '/nvptx64--nvidiacl.bc$' | tail -n 1)
    export CLANG LIBCLC_NVPTX
}

# unpack_from_debian SUITE FOLDER PACKAGE...: the files of another release's packages, from the
# machine's own mirror. The machine's apt does not learn of them. Fails where there is no such mirror.
unpack_from_debian() (
    local suite=$1 folder=$2 mirror package
    shift 2
    refresh_apt
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    [[ -n $mirror ]] || exit
    mkdir -p "$TOOLS" && state=$(mktemp -d "$TOOLS/apt.XXXXXX") && cd "$state" || exit
    trap 'rm -rf "$state"' EXIT
    mkdir -p lists/partial parts && touch status || exit
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages]" \
        "$mirror $suite main" >sources.list
    local apt=(apt-get -q -o Dir::Cache="$state" -o APT::Sandbox::User="$(id -un)"
        -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/parts"
        -o Dir::State::Lists="$state/lists" -o Dir::State::status="$state/status")
    "${apt[@]}" update >&2 && "${apt[@]}" download "$@" >&2 || exit
    for package in *.deb; do
        dpkg-deb --extract "$package" files || exit
    done
    rm -rf "$folder" && mv files "$folder"
)

# Exports OCLOC, Intel's compiler for its GPUs. The first that knows Battlemage is in Debian 14, and
# runs here with that release's libc. Failing that, the machine's own serves the older GPUs.
need_intel_compiler() {
    local folder=$TOOLS/ocloc
    local libraries=$folder/usr/lib/x86_64-linux-gnu
    export OCLOC=$folder/ocloc
    [[ ! -x $OCLOC ]] || return 0
    say "Unpacking Debian 14's ocloc into $folder"
    if unpack_from_debian forky "$folder" \
        intel-ocloc libigc2 libigdfcl2 libc6 libgcc-s1 libstdc++6 zlib1g; then
        printf '#!/usr/bin/env bash\nexec %q --library-path %q %q "$@"\n' \
            "$libraries/ld-linux-x86-64.so.2" "$libraries" "$folder"/usr/bin/ocloc* >"$OCLOC"
        # Its packages move, and may come to need a library that is not listed.
        echo 'kernel void nothing(void) {}' >"$folder/nothing.cl"
        (cd "$folder" && bash "$OCLOC" compile -q -device bmg -file nothing.cl >&2) &&
            chmod +x "$OCLOC" && return 0
    fi
    say "That failed, so the tests for Battlemage may be skipped"
    need_apt intel-opencl-icd
    OCLOC=$(command -v ocloc)
}

# Exports AMD_CLANG and ROCM_DEVICE_LIBS, which compile for AMD's GPUs. The libraries are bitcode of
# that clang's version.
need_amd_compiler() {
    need_conda "$TOOLS/rocm" rocm-device-libs=6.4 clang-19
    export AMD_CLANG=$TOOLS/rocm/bin/clang-19
    ROCM_DEVICE_LIBS=$(dirname "$(find "$TOOLS/rocm" -name opencl.bc -print -quit)")
    export ROCM_DEVICE_LIBS
}

need_gpu_compilers() {
    need_intel_compiler
    need_amd_compiler
}

# Upstream oneDNN, in $ONEDNN.
need_onednn() { need_conda "$ONEDNN" onednn=3.13.4; }

# A Python with PyTorch and transformers, in $PYTORCH. PyPI's PyTorch would bring gigabytes of CUDA.
need_pytorch() {
    need_conda "$PYTORCH" 'pytorch 2.* cpu_generic*' 'transformers=5' ml_dtypes pytest pytest-xdist scikit-image
    # The tests would be skipped if it did not load.
    "$PYTORCH/bin/python" -c 'import torch, transformers' || fail "PyTorch does not load from $PYTORCH"
}

# Debian 13's ONNX Runtime, which has the oneDNN provider. Exports ONNXRUNTIME_PYTHON, which starts that
# release's Python on that release's libc. Its oneDNN is left out, since anyDNN is to stand in.
need_onnxruntime() {
    local python=$ONNXRUNTIME/python
    if [[ ! -x $python ]]; then
        say "Unpacking Debian 13's ONNX Runtime into $ONNXRUNTIME"
        unpack_from_debian trixie "$ONNXRUNTIME" \
            {,lib}python3.13-minimal libpython3.13-stdlib python3-{numpy,onnx,onnxruntime,protobuf} \
            lib{c6,gcc-s1,stdc++6,gomp1,expat1,ffi8,blas3,lapack3,gfortran5} zlib1g libonnx{1t64,runtime1.21} \
            lib{absl20240722,cpuinfo0,protobuf32t64,pthreadpool0,re2-11,xnnpack0.20241108} ||
            { say "That failed, so the tests with ONNX Runtime will be skipped" && return 0; }
        cat >"$python" <<'END'
#!/bin/sh
usr=$(dirname "$(readlink -f "$0")")/usr
lib=$(echo "$usr"/lib/*-linux-gnu)
PYTHONHOME=$usr exec "$lib"/ld-linux*.so.? --argv0 "$0" \
    --library-path "$lib:$lib/blas:$lib/lapack${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$usr/bin/python3.13" "$@"
END
        chmod +x "$python"
    fi
    export ONNXRUNTIME_PYTHON=$python
}

# Intel's CPU runtime, in $INTEL_OPENCL. `use_intel_opencl` selects it.
need_intel_opencl() {
    need_apt ocl-icd-libopencl1
    need_conda "$INTEL_OPENCL" intel-opencl-rt
}

use_intel_opencl() {
    export OCL_ICD_VENDORS=$INTEL_OPENCL/etc/OpenCL/vendors
    # The runtime does not load once an older libstdc++ is in the process.
    export LD_PRELOAD=$INTEL_OPENCL/lib/libstdc++.so.6${LD_PRELOAD:+:$LD_PRELOAD}
}

need_pocl() { need_apt ocl-icd-libopencl1 pocl-opencl-icd; }

use_pocl() { export OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd; }

# Leaves the environment with an OpenCL device: the machine's GPU if it has one, else its CPU.
# A caller who has chosen a runtime or a device keeps that choice.
need_opencl_device() {
    [[ -z ${OCL_ICD_VENDORS:-}${OCL_ICD_FILENAMES:-}${ANYDNN_DEVICE:-} ]] || return 0
    need_any_python
    "$PYTHON" "$ROOT/scripts/setup_probe.py" loader || need_apt ocl-icd-libopencl1
    "$PYTHON" "$ROOT/scripts/setup_probe.py" gpu && return 0
    say "No OpenCL driver offers a GPU, so the CPU will stand in"
    if [[ $(uname -m) == x86_64 ]]; then
        need_intel_opencl
        use_intel_opencl
    else
        need_pocl
        use_pocl
    fi
}
