# shellcheck shell=bash
# The steps gpu and gpu-build of scripts/test. The second makes $BUNDLE, which needs only Python to
# run, so that it can go with a copy of the checkout to a machine with no compiler and no network.

BUNDLE=$ROOT/build/gpu

gpu_command() { PYTHONPATH=$ROOT/scripts${PYTHONPATH:+:$PYTHONPATH} python3 -m gpu "$@"; }

# By contents, since a copy of the checkout may have lost its times and its history.
source_digests() {
    find CMakeLists.txt Cargo.{toml,lock} build.rs capi-tests cmake include run src tests \
        scripts/gpu/{bundle,test}.py -type f -not -name '*.md' -print0 |
        LC_ALL=C sort -z | xargs -0 sha256sum
}

# The files that are not as they were when the bundle was built.
changed_sources() { source_digests | sort - "$BUNDLE/sources" | uniq -u | cut -c 67- | sort -u; }

bundle_is_current() { [[ -f $BUNDLE/sources && -z $(changed_sources) ]]; }

has_cargo() {
    PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:$TOOLS/rust/bin command -v cargo >/dev/null
}

# pack_bundle DIGESTS
pack_bundle() {
    local fuzz
    fuzz=$(cargo test --locked --test fuzz --no-run --message-format json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
    gpu_command pack "$BUNDLE" "$CALLERS" "$fuzz"
    cp "$PREFIX"/lib/{anydnn-run,libanydnn_run.so} "$BUNDLE/lib"
    echo "$1" >"$BUNDLE/sources"
    du -sh "$BUNDLE"
}

step_gpu-build() {
    local digests
    digests=$(source_digests)
    rm -rf "$BUNDLE"
    need_callers || return 0
    check "The bundle for a GPU" pack_bundle "$digests"
}

run_on_gpu() {
    [[ ! -x $TOOLS/venv-test/bin/python3 ]] || PATH=$TOOLS/venv-test/bin:$PATH
    rm -rf "$WORK/gpu"
    gpu_command run "$BUNDLE" "$WORK/gpu" "$@"
}

step_gpu() {
    command -v python3 >/dev/null || fail "the step gpu needs python3"
    local driver
    driver=$(gpu_command find "$BUNDLE")
    if [[ -z $driver ]]; then
        say "Tests on a GPU: skipped, since no OpenCL driver here offers one"
        return 0
    fi
    if ! bundle_is_current; then
        if ! has_cargo; then
            local advice="run 'scripts/test gpu-build', here or on the machine that it is copied from"
            [[ -f $BUNDLE/sources ]] || fail "there is no build/gpu, and no cargo: $advice"
            changed_sources | sed -n '1,10s/^/  /p' >&2
            fail "build/gpu was built from other sources (above), and there is no cargo: $advice"
        fi
        provision
        step_gpu-build
        [[ -f $BUNDLE/sources ]] || return 0
    fi
    check "Tests on a GPU" run_on_gpu "$driver" "${GPU_OPTIONS[@]}"
}
