#!/usr/bin/env bash
# trial.sh MUTATION OPTION...
# Runs one case of `primitives` on the emulated GPU, in its build folder: with a matrix unit that is
# right, and with one that MUTATION makes wrong. The case must pass on both.
set -euo pipefail

if [[ ${OCL_ICD_VENDORS:-} != */libanydnn_emulator.so ]]; then
    echo "skipped: the emulator is not selected, as 'scripts/test emulator' does" && exit 77
fi
mutation=$1 options=("${@:2}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# run CACHE MUTATION: sets how often a matrix unit ran, and how many warnings there were.
run() {
    ANYDNN_CACHE_DIR=$work/$1 ANYDNN_EMULATOR_MUTATION=$2 ANYDNN_EMULATOR_TRACE=1 \
        ../bin/primitives --first-only "${options[@]}" >"$work/out" 2>&1 || { cat "$work/out" && exit 1; }
    launches=$(grep -c '^emulator: ran gemm_matrix' "$work/out" || true)
    warnings=$(grep -c 'the tier mma is passed over .* where the portable kernel gave' "$work/out" || true)
}

expect() { (($2)) || { cat "$work/out" && echo "$1: $launches launches, $warnings warnings" && exit 1; }; }

run right ''
first=$launches
expect "a unit that is right is tried, and used" 'warnings == 0 && launches > 1'
run right ''
expect "it is not tried again" "warnings == 0 && launches > 0 && launches < $first"
run wrong "$mutation"
expect "a unit that is wrong is tried, and not used" 'warnings == 1 && launches == 1'
run wrong "$mutation"
expect "its verdict is kept" 'warnings == 1 && launches == 0'
