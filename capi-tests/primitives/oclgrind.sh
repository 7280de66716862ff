#!/usr/bin/env bash
# oclgrind.sh KERNEL,... OPTION...
# Runs `primitives` under Oclgrind, in its build folder. It fails on any race or access out of
# bounds, and unless each KERNEL ran. With ANYDNN_TEST_FAKE_DEVICE=cpu, it gets a CPU's kernels.
set -euo pipefail

export OCL_ICD_VENDORS=/usr/lib/oclgrind/liboclgrind-rt-icd.so
[[ -e $OCL_ICD_VENDORS ]] || { echo "skipped: Oclgrind is not installed" && exit 77; }
unset OCL_ICD_FILENAMES ANYDNN_DEVICE
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export OCLGRIND_DATA_RACES=1 OCLGRIND_MAX_ERRORS=5 OCLGRIND_LOG=$work/log
# It computes some optimized vector code wrongly, and takes a hoisted load for a race.
# Inlining a function that returns a struct leaves an intrinsic that it does not know.
export OCLGRIND_BUILD_OPTIONS='-cl-opt-disable -Dalways_inline=noinline'
export OCLGRIND_COMPUTE_UNITS=2 OCLGRIND_NUM_THREADS=1 ANYDNN_CACHE_DIR='' ONEDNN_VERBOSE=1

# On the CPU engine, each tensor is copied to a buffer of exactly its size. Oclgrind would not see
# past the end of a sub-buffer, and has no pointers for a graph's tensors.
status=0
LD_PRELOAD=${ANYDNN_TEST_FAKE_DEVICE:+../lib/libfake_device.so} \
    ../bin/primitives --engine cpu "${@:2}" \
    >"$work/output" 2>&1 || status=$?
grep -v '^onednn_verbose\|warnings\? generated' "$work/output"
# Oclgrind's own status is always 0.
if [[ ! -e $work/log || -s $work/log ]]; then cat "$work/log" && exit 1; fi
for kernel in ${1//,/ }; do
    grep -q "^onednn_verbose.*exec.*\(ocl:\|+\)$kernel" "$work/output" ||
        { echo "no $kernel kernel ran" && exit 1; }
done
exit "$status"
