# shellcheck shell=bash
# What scripts/test and scripts/soak share: the tools, the builds, and the running of checks. A
# script that sources this file lists its steps in STEPS, and has a function step_NAME for each.

# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$ROOT" || exit

WORK=$ROOT/build/test
PREFIX=$WORK/prefix
CALLERS=$WORK/callers SANITIZE=OFF
JOBS=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

provision() {
    [[ -z ${is_provisioned:-} ]] || return 0
    is_provisioned=1
    need_build_tools fmt clippy
    need_apt g++ intel-opencl-icd ocl-icd-opencl-dev oclgrind openmpi-bin pkg-config
    need_pocl
    need_intel_opencl
    need_onednn
    need_ptx_compiler
    need_gpu_compilers
    # A new release of a linter brings new complaints, so these two move only when we move them.
    need_venv test 'ruff==0.17.*' 'mypy==2.5.*' "$RATTLER" nvidia-cuda-nvcc pycparser pytest pytest-xdist \
        mpi4py huggingface_hub jinja2 ml_dtypes numpy pillow pyopencl safetensors scikit-image scikit-learn \
        'tokenizers==0.22.*' tqdm
    PTXAS=$(find "$VENV" -name ptxas -type f -print -quit)
    export PTXAS ONEDNN_PREFIX=$ONEDNN PATH=$VENV/bin:$PATH
}

# The caller's settings and caches must not decide what is tested.
isolate() {
    unset "${!ANYDNN_@}" "${!ONEDNN_VERBOSE@}" "${!DNNL_@}" OCL_ICD_FILENAMES
    export ANYDNN_CACHE_DIR=$WORK/kernels POCL_CACHE_DIR=$WORK/pocl
    rm -rf "$ANYDNN_CACHE_DIR"
    mkdir -p "$WORK"
}

failures=()

# check TITLE COMMAND...: a failure is noted for the end, and the other checks still run.
check() {
    local title=$1 status TIMEFORMAT="    %0R s, with %0U s of user and %0S s of system time"
    shift
    say "$title"
    set +e
    time (
        set -e
        "$@"
    )
    status=$?
    set -e
    if ((status)); then failures+=("$title"); fi
    say "$title: $( ((status)) && echo FAILED || echo passed)"
}

# in_background COMMAND...: unlike a plain `&`, it ends on Ctrl-C.
in_background() {
    (
        trap - INT QUIT
        "$@"
    ) &
}

check_politely() {
    renice -n 5 -p "$BASHPID" >/dev/null || true
    check "$@"
}

# check_aside TITLE COMMAND...: one long check runs beside the later ones, at a lower priority, so
# no core idles while those install or run on one core. `finish` prints its output.
check_aside() {
    say "$1: runs aside, into $WORK/aside.log"
    in_background check_politely "$@" &>"$WORK/aside.log"
    aside=$! aside_title=$1
}

on_intel() {
    use_intel_opencl
    ANYDNN_TEST_PLATFORM='Intel(R) OpenCL' "$@"
}

on_pocl() {
    use_pocl
    # Or it compiles each kernel twice: for the disk cache, and for its first launch.
    export POCL_WORK_GROUP_SPECIALIZATION=0
    ANYDNN_TEST_PLATFORM='Portable Computing Language' "$@"
}

# It loops over a warp's lanes, which the machine's widest vectors speed up.
build_emulator() { cargo rustc --locked --release -p anydnn-emulator -- -C target-cpu=native; }

# on_emulator DEVICE COMMAND...: a device is such as hopper, or ampere:4 with 4 compute units.
on_emulator() {
    OCL_ICD_VENDORS=$ROOT/target/release/libanydnn_emulator.so ANYDNN_EMULATOR=$1 "${@:2}"
}

on_both_at_once() {
    local vendors=$WORK/vendors
    mkdir -p "$vendors"
    use_pocl
    cp "$OCL_ICD_VENDORS" "$vendors"
    use_intel_opencl
    cp "$OCL_ICD_VENDORS"/*.icd "$vendors"
    OCL_ICD_VENDORS=$vendors "$@"
}

# `set -e` does not hold in these two, since `need_callers` is called for its status.
install_library() {
    rm -rf "$PREFIX"
    cmake -S . -B "$WORK/library" && cmake --build "$WORK/library" &&
        cmake --install "$WORK/library" --prefix "$PREFIX" >/dev/null
}

# build_callers [TARGET...]
build_callers() {
    cmake -S capi-tests -B "$CALLERS" -DONEDNN_PREFIX="$ONEDNN" -DANYDNN_SANITIZE="$SANITIZE" \
        -DANYDNN_LIBRARY="$PREFIX/lib/libdnnl.so.3" -DANYDNN_INCLUDE_DIR="$PREFIX/include" &&
        cmake --build "$CALLERS" --parallel "$JOBS" --target "${@:-all}"
}

# Has a command build or run the C callers with AddressSanitizer and LeakSanitizer. Their dlopen
# does not search a program's RUNPATH.
sanitized() { CALLERS=$WORK/sanitized SANITIZE=ON LD_LIBRARY_PATH=$WORK/sanitized/lib "$@"; }

run_callers() {
    ctest --test-dir "$CALLERS" --parallel "$JOBS" --output-on-failure --no-tests=error "$@"
    # CTest hides what a test that passed or was skipped has printed.
    grep -h '^skipped: ' "$CALLERS/Testing/Temporary/LastTest.log" | sort -u || true
}

run_pytest() { ANYDNN_LIBRARY=$PREFIX/lib/libdnnl.so.3 pytest -q "$@"; }

# Its processes must all list the tests in one order. They take every core, so no thread may spin.
run_pytest_in_parallel() {
    PYTHONHASHSEED=0 OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive \
        run_pytest -n "$JOBS" --dist worksteal "$@"
}

need_install() {
    [[ -n ${is_installed:-} ]] || check "CMake build and install" install_library
    is_installed=1
}

# Fails if the C callers cannot be built.
need_callers() {
    need_install
    if [[ -z ${callers_failures:-} ]]; then
        local earlier=${#failures[@]}
        check "Build of the C callers" build_callers
        callers_failures=$((${#failures[@]} - earlier))
    fi
    ((callers_failures == 0))
}

# start STEP...: refuses an unknown step with the script's `usage`, and readies the machine.
start() {
    local step
    for step; do
        declare -F -- "step_$step" >/dev/null && continue
        usage
        [[ $step == -h || $step == --help ]] && exit 0
        fail "there is no step '$step'"
    done
    # A GPU's machine may have nothing to install from.
    [[ $* == gpu ]] || provision
    isolate
}

finish() {
    if [[ -n ${aside:-} ]]; then
        tail -n +1 -f --pid="$aside" "$WORK/aside.log"
        [[ $(tail -n 1 "$WORK/aside.log") == *": passed" ]] || failures+=("$aside_title")
    fi
    ((${#failures[@]} == 0)) || fail "these checks failed:$(printf '\n  %s' "${failures[@]}")"
    say "Nothing failed, in $SECONDS s"
}
