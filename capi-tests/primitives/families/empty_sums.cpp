// A sum over nothing is zero. `--mode empty` draws more of these, with an empty batch.
#include "families/convolution.hpp"
#include "families/fixed.hpp"
#include "families/matmul.hpp"

namespace {

// With no terms, the bias is all that is left.
void matmul(Case &c) {
    const Type type = std::vector{f32, bf16, s8}[c.number % 3];
    const int64_t rows = c.number < 3 ? 70 : 1;
    given(c, SRC, {rows, 0}, {}, type);
    given(c, WEIGHTS, {0, 40}, {}, type);
    if (rows > 1) given(c, BIAS, {1, 40}, {3});
    expected(c, DST, {rows, 40}, {rows > 1 ? 3. : 0});
    set_matmul_call(c);
    c.is_beyond_upstream = true;
}

void weights_gradient(Case &c) {
    const Dims ones{1, 1};
    add_plain_convolution(c, {0, 1, 24, 24, {{5, 5}, {3, 3}, ones, {0, 0}, ones, ones}},
                          Pass::backward_weights, Layout::channels_last(4));
    c.reference = [&c] { c[DIFF_WEIGHTS].want.assign(c[DIFF_WEIGHTS].size(), 0); };
    c.is_beyond_upstream = true;
}

void reduction(Case &c) {
    c.alg = c.number ? dnnl_reduction_norm_lp_sum : dnnl_reduction_sum;
    given(c, SRC, {3, 0}, {});
    expected(c, DST, {3, 1}, {0});
    c.create = [](const Call &x) {
        return dnnl_reduction_primitive_desc_create(x.pd, x.engine, x.alg, x.md(SRC), x.md(DST), 2,
                                                    0, x.attr);
    };
    c.is_beyond_upstream = true;
}

const Family families[] = {
    {"matmul_empty_sum", 6, matmul},
    {"convolution_empty_sum", 1, weights_gradient},
    {"reduction_empty_sum", 2, reduction},
};

} // namespace
