// What attributes do to a primitive's inputs and to its result.
#pragma once

#include "harness/case.hpp"

// The tensor's values, repeated to fill `whole`.
Values spread(const Tensor &tensor, const Dims &whole);
// The input `arg` less its zero points, times its scales.
Nums dequantized(Case &c, int arg);
// Applies the post-ops [first, end) to a tensor of these dims.
void apply_post_ops(Case &c, Nums &values, const Dims &dims, size_t first, size_t end);

// Dynamic scales are the library's to choose, and so is the layout that dropout follows.
bool dst_follows_results(Case &c);
// dst's `want` after dropout, post-ops, scales and zero points. Sets `want` of the outputs that
// attributes add.
Nums finish_dst(Case &c);
