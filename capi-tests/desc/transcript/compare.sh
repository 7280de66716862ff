#!/bin/sh
# compare.sh PROGRAM PART UPSTREAM_LIB_DIR: runs PROGRAM PART on anyDNN and on upstream oneDNN.
set -eu
if [ ! -e "$3/libdnnl.so.3" ]; then
    echo "skipped: upstream oneDNN is not in $3"
    exit 77
fi
export ONEDNN_VERBOSE=0
"$1" "$2" ours >"$2.ours"
LD_LIBRARY_PATH="$3" "$1" "$2" upstream >"$2.upstream"
if ! cmp -s "$2.upstream" "$2.ours"; then
    diff -U2 "$2.upstream" "$2.ours" | head -n 60
    exit 1
fi
echo "$(wc -l <"$2.ours") lines agree"
rm "$2.upstream" "$2.ours"
