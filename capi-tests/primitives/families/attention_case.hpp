// Makes the tensors of a case of attention.
#pragma once

#include "families/attention.hpp"

struct AttentionProblem {
    // `training` also writes the statistics. `backward` has all three gradients, in oneDNN's form.
    enum Pass { forward, training, query_gradient, key_gradient, backward };

    Type type;
    int64_t batch, heads, queries, keys, depth;
    Pass pass = forward;
    int64_t channels = depth;
    // One, or as many as the queries have.
    int64_t key_heads = 1;
    // s8 or fp8.
    Type cache = type;
    bool has_row_scales = false;
    // If not 0, the cache is paged, and `keys` is a multiple of this.
    int64_t page = 0;
    std::function<Layout(int arg)> layout = [](int) { return Layout(); };
};

// All but the tensors of masks. FACTOR is 1/8.
void add_attention_tensors(Case &c, const AttentionProblem &problem);
// A mask that hides a third of the scores. Its dims broadcast to theirs.
void add_tensor_mask(Case &c, Mask::Kind kind, const Dims &dims, const Layout &layout = {});
// Sets the graph and the reference.
void set_attention(Case &c, const Attention &attention);
// After that, puts NaN and infinities in the rows of the cache that no query sees, and indices that
// are out of range in place of the pages that have only such rows.
void corrupt_unseen(Case &c, const Attention &attention);
