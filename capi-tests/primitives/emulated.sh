#!/usr/bin/env bash
# emulated.sh PATTERN... --OPTION...
# Runs `primitives` on the emulated GPU, in its build folder. Each PATTERN must match what ran: an
# implementation's line of the verbose log, or the opcodes of one launch. With MUTATION, the cases
# run again with that in their kernels, and must then fail with the SYMPTOM.
set -euo pipefail

fail() { echo "$1" && exit 1; }

if [[ ${OCL_ICD_VENDORS:-} != */libanydnn_emulator.so ]]; then
    echo "skipped: the emulator is not selected, as 'scripts/test emulator' does" && exit 77
fi
patterns=()
while [[ $1 != --* ]]; do patterns+=("$1") && shift; done
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ran='^onednn_verbose.*,exec,|^emulator: ran '

status=0
ONEDNN_VERBOSE=1 ANYDNN_EMULATOR_TRACE=1 ../bin/primitives "$@" >"$work/out" 2>"$work/err" || status=$?
grep -hvE "$ran" "$work/err" "$work/out" || true
((status == 0)) || exit "$status"
grep -hE "$ran" "$work/out" "$work/err" >"$work/ran"
for pattern in "${patterns[@]}"; do
    grep -qE "$pattern" "$work/ran" && continue
    grep -oE 'ocl:[^,]*' "$work/ran" | sort -u
    fail "nothing that ran matches $pattern"
done

[[ -n ${MUTATION:-} ]] || exit 0
echo "With the mutation $MUTATION:"
ANYDNN_EMULATOR_MUTATION=$MUTATION ../bin/primitives "$@" >"$work/out" 2>&1 || status=$?
cat "$work/out"
grep -q '^emulator: kernel .* mutated instructions' "$work/out" || fail "it changed no kernel"
((status == 1)) || fail "the cases ended with status $status, and should have failed"
grep -qE "$SYMPTOM" "$work/out" || fail "the failure does not match $SYMPTOM"
