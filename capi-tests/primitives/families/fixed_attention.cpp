// Faults that attention has had in libraries of this kind, each with its exact right result.
#include "families/attention.hpp"
#include "families/fixed.hpp"

namespace {

const std::vector<Mask> adds_mask{{Mask::added}};

// Rows of `length` elements, each of which is `value(row)`.
template <class Value> Values rows(int count, int length, Value value) {
    Values values;
    for (int row = 0; row < count; ++row) values.insert(values.end(), length, value(row));
    return values;
}

template <class Sees> Values mask(int queries, int keys, Sees sees) {
    return rows(queries * keys, 1, [&](int i) { return sees(i / keys, i % keys) ? 0 : -INFINITY; });
}

// 17 queries and 129 keys, all alike. Row j of the values is j.
void add_inputs(Case &c, Type type, double factors = 1) {
    given(c, QUERIES, {1, 2, 17, 64}, {factors}, type);
    given(c, KEYS, {1, 2, 129, 64}, {factors}, type);
    given(c, VALUES, {1, 2, 129, 64}, rows(129, 64, [](int j) { return j; }), type);
}

void expect_rows(Case &c, const Values &values) {
    const Type type = c[VALUES].type;
    expected(c, DST, {1, 2, 17, 64}, values, type, type == f32 ? fraction : 1e-3);
}

void past_a_tile_edge(Case &c) {
    const Type type = c.number ? f16 : f32;
    add_inputs(c, type);
    given(c, MASK, {1, 1, 17, 129}, mask(17, 129, [](int i, int j) { return j <= i + 112; }), type);
    expect_rows(c, rows(17, 64, [](int i) { return (i + 112) / 2.; }));
    set_attention_graph(c, {adds_mask});
}

void masked_rows(Case &c) {
    const Type type = c.number ? f16 : f32;
    add_inputs(c, type);
    given(c, MASK, {1, 1, 17, 129}, mask(17, 129, [](int i, int j) { return i && j == 128; }),
          type);
    expect_rows(c, rows(17, 64, [](int i) { return i ? 128 : 0; }));
    set_attention_graph(c, {adds_mask, true});
}

// Head r of group g is number 2g + r, and sees the key of that number.
void grouped_heads(Case &c) {
    const Type type = c.number ? f16 : f32;
    given(c, QUERIES, {1, 2, 2, 3, 8}, {1}, type);
    given(c, KEYS, {1, 2, 1, 5, 8}, {1}, type);
    given(c, VALUES, {1, 2, 1, 5, 16}, rows(10, 16, [](int j) { return j / 5 * 10 + j % 5; }),
          type);
    given(c, MASK, {1, 2, 2, 3, 5}, mask(12, 5, [](int i, int j) { return j == i / 3; }), type);
    expected(c, DST, {1, 2, 2, 3, 16}, rows(4, 48, [](int head) { return head / 2 * 10 + head; }),
             type, fraction);
    set_attention_graph(c, {adds_mask});
}

// Equal scores weigh alike, even where rounding one is worth more than all of exp's range.
void vast_scores(Case &c) {
    add_inputs(c, f16, Values{2048, 24576, 49152}[c.number]);
    given(c, FACTOR, {1}, {0.3});
    expect_rows(c, {64});
    set_attention_graph(c, {});
}

void no_keys(Case &c) {
    given(c, QUERIES, {1, 2, 17, 64}, {1}, f16);
    for (int arg : {KEYS, VALUES}) given(c, arg, {1, 2, 0, 64}, {}, f16);
    expect_rows(c, {0});
    set_attention_graph(c, {});
}

// The mask has heads that the scores lack. Head h sees key h.
void mask_with_more_heads(Case &c) {
    for (int arg : {QUERIES, KEYS}) given(c, arg, {1, 1, 3, 8}, {1}, f16);
    given(c, VALUES, {1, 1, 3, 8}, {1, 2, 3, 4, 5, 6, 7, 8}, f16);
    std::fill_n(&c[VALUES].values[16], 8, NAN);
    given(c, MASK, {1, 2, 3, 3}, mask(6, 3, [](int i, int j) { return j == i / 3; }), f16);
    expected(c, DST, {1, 2, 3, 8}, {1, 2, 3, 4, 5, 6, 7, 8}, f16);
    set_attention_graph(c, {adds_mask});
}

// Three equal keys, with values of 1. Each weight is a third, which bf16 rounds up to 171 / 512.
void add_thirds(Case &c, double factors) {
    given(c, QUERIES, {1, 2, 17, 64}, {factors}, bf16);
    given(c, KEYS, {1, 2, 3, 64}, {factors}, bf16);
    given(c, VALUES, {1, 2, 3, 64}, {1}, bf16);
}

// The second case has scores so vast that adding log 3 does not change them.
void cast_weights(Case &c) {
    add_thirds(c, c.number ? 0x1p12 : 1);
    expected(c, DST, {1, 2, 17, 64}, {513. / 512});
    Attention attention;
    attention.casts_weights = true;
    set_attention_graph(c, attention);
}

// Each weight is 1 and each slope 64 - 63 + 2^-9, which the cast makes 1.
void cast_gradient(Case &c) {
    add_thirds(c, 1);
    given(c, DIFF_DST, {1, 2, 17, 64}, {1}, bf16);
    given(c, LOG_TOTALS, {1, 2, 17, 1}, {64});
    given(c, SHARES, {1, 2, 17, 1}, {63 - 0x1p-9});
    expected(c, DIFF_QUERIES, {1, 2, 17, 64}, {3});
    set_attention_graph(c, {});
}

// The scores are 256, 256 and 257, which bf16 makes equal. A third is then 85.5 steps, and rounds
// to 86, where it would round to 85 from f32.
void quantized_weights(Case &c) {
    add_thirds(c, 2);
    for (int head : {0, 1}) c[KEYS].values[(3 * head + 2) * 64] = 2.5;
    expected(c, DST, {1, 2, 17, 64}, {3 * 86. / 256});
    Attention attention;
    attention.weight_step = 1. / 256;
    set_attention_graph(c, attention);
}

// Query i sees keys i + 100 to i + 109, and the sequence ends at key 120.
void window_and_length(Case &c) {
    add_inputs(c, c.number ? f16 : f32);
    expect_rows(c, rows(17, 64, [](int i) { return (i + 100 + std::min(i + 109, 119)) / 2.; }));
    set_attention_graph(c,
                        {{{Mask::window, {100}}, {Mask::lengths, {120}}, {Mask::causal, {109}}}});
}

// A finite fill hides nothing, however low. Where it replaces a whole row, all keys weigh alike.
void lowest_fill(Case &c) {
    add_inputs(c, c.number ? f16 : f32);
    expect_rows(c, rows(17, 64, [](int i) { return i < 5 ? 64 : (i - 5) / 2.; }));
    Mask causal{Mask::causal, {-5}};
    causal.fill = lowest(f32);
    set_attention_graph(c, {{causal}, true});
}

// A later mask's fill brings back the keys from 120 on, which the first had hidden.
void fill_after_a_mask(Case &c) {
    add_inputs(c, c.number ? f16 : f32, 0);
    expect_rows(c, rows(17, 64, [](int i) { return (i * (i + 1) / 2. + 9 * 124) / (i + 10); }));
    Mask length{Mask::lengths, {120}};
    length.fill = 0;
    set_attention_graph(c, {{{Mask::causal}, length}});
}

// The ends of s32 stand for no limit, in comparisons that do not overflow.
void farthest_limits(Case &c) {
    add_inputs(c, c.number ? f16 : f32);
    expect_rows(c, {64});
    const int64_t most = highest(s32);
    set_attention_graph(c, {{{Mask::causal, {most}, Mask::difference},
                             {Mask::window, {-most}, Mask::difference},
                             {Mask::lengths, {most}}}});
}

const Family families[] = {
    {"attention_past_a_tile_edge", 2, past_a_tile_edge},
    {"attention_masked_rows", 2, masked_rows},
    {"attention_grouped_heads", 2, grouped_heads},
    {"attention_empty_sum", 1, no_keys},
    {"attention_vast_scores", 3, vast_scores},
    {"attention_mask_with_more_heads", 1, mask_with_more_heads},
    {"attention_window_and_length", 2, window_and_length},
    {"attention_lowest_fill", 2, lowest_fill},
    {"attention_fill_after_a_mask", 2, fill_after_a_mask},
    {"attention_farthest_limits", 2, farthest_limits},
    {"attention_cast_weights", 2, cast_weights},
    {"attention_cast_gradient", 1, cast_gradient},
    {"attention_quantized_weights", 1, quantized_weights},
};

} // namespace
