// Products whose tiles fill a GPU many times over, so that its rings of stages go round and one
// tile's stores overlap the next one's loads. With `--repeats`, these look for races.
#include "families/attention_case.hpp"
#include "families/convolution.hpp"
#include "families/matmul.hpp"

namespace {

// Repeats the first axis of every tensor that has dst's.
void stretch(Case &c, int64_t count) {
    const Dims dims = c[DST].dims;
    for (Tensor &t : c.tensors) {
        if (t.layout.kind == Layout::any) t.layout = {};
        if (t.arg != WEIGHTS && t.rank() == int(dims.size()) && t.dims[0] == dims[0])
            t.stretch = {0, dims[0], count};
    }
    c.attributes.user_scratchpad = true;
}

void matmul(Case &c) {
    const Type type = c.cycle("type", {bf16, bf16, bf16, f16, s8, f32});
    if (type == f32) c.attributes.fpmath = dnnl_fpmath_mode_tf32;
    add_matmul_tensors(
        c, {{}, {}, {}, 44, c.pick({64, 128, 264, 512}), c.pick({64, 128, 336, 1024})},
        {type, type, type == s8 ? c.pick({s8, bf16}) : type, c.pick({no_type, f32})});
    c[SRC].layout = {};
    draw_post_ops(c, with_eltwise | with_binary | with_sum);
    stretch(c, 1001);
}

// On 132 compute units, the last wave is cut off. Its K is split, so only exact sums repeat.
void cut_matmul(Case &c) {
    c.is_aligned = c.on_grid = true;
    add_matmul_tensors(c, {{}, {}, {}, 44, 512, 2056}, {bf16, bf16, bf16, no_type});
    c[SRC].layout = {};
    c[WEIGHTS].layout = Layout::transposed(2);
    stretch(c, 780);
}

void convolution(Case &c) {
    const int64_t kernel = c.cycle("kernel", {1, 3, 3}), side = c.pick({7, 14, 16});
    const Dims padding{kernel / 2, kernel / 2};
    add_plain_convolution(c,
                          {4,
                           1,
                           c.pick({64, 128}),
                           c.pick({64, 128, 256}),
                           {{side, side}, {kernel, kernel}, {1, 1}, {0, 0}, padding, padding}},
                          Pass::forward, Layout::channels_last(4));
    draw_post_ops(c, with_eltwise | with_binary | with_sum);
    stretch(c, 12000 / (side * side));
}

void attention(Case &c) {
    const int64_t depth = c.cycle("depth", {64, 128}), queries = c.pick({130, 380});
    add_attention_tensors(c, {bf16, 2, 1, queries, queries, depth});
    set_attention(c, c.cycle("causal", 2) ? Attention{} : Attention{{{Mask::causal}}});
    stretch(c, 151);
}

// Two heads add to each key's gradient, which must be in a fixed order.
void attention_backward(Case &c) {
    const int64_t depth = c.cycle("depth", {64, 128});
    add_attention_tensors(c, {bf16, 2, 2, 330, 330, depth, AttentionProblem::backward});
    const Attention window{{{Mask::causal}, {Mask::window, {-150}}}};
    set_attention(c, c.cycle("window", 2) ? Attention{} : window);
    stretch(c, 101);
}

const Family families[] = {
    {"attention_waves", 4, attention, "large"},
    {"attention_backward_waves", 4, attention_backward, "large"},
    {"convolution_waves", 12, convolution, "large"},
    {"matmul_cut_waves", 1, cut_matmul, "large"},
    {"matmul_waves", 18, matmul, "large"},
};

} // namespace
