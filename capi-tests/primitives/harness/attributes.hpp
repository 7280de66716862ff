// Attributes: drawing them for a case, and handing them to the library.
#pragma once

#include <functional>

#include "harness/layout.hpp"

class Case;
struct Tensor;

struct PostOp {
    dnnl_primitive_kind_t kind;
    dnnl_alg_kind_t alg = dnnl_alg_kind_undef;
    float alpha = 0, beta = 0; // a sum's scale is alpha
    int zero_point = 0;
    Type type = no_type; // a sum's view of dst
    int mask = 0;        // PReLU
    Dims window = {};    // depthwise: kernel, stride, padding
};

// Scales, zero points or precomputed reductions. Their values are the tensor `arg`.
struct Quantization {
    int arg;
    int mask;
    Dims groups;
    dnnl_quantization_mode_t mode = dnnl_quantization_mode_static_sazp;
};

struct Attributes {
    std::vector<PostOp> post_ops;
    std::vector<Quantization> quantizations;
    dnnl_fpmath_mode_t fpmath = dnnl_fpmath_mode_strict;
    bool fpmath_on_integers = false;
    dnnl_accumulation_mode_t accumulation = dnnl_accumulation_mode_strict;
    bool deterministic = false;
    bool user_scratchpad = false;
    // An RNN's quantization, which the reorders of its weights take too.
    std::function<void(dnnl_primitive_attr_t)> set_rnn_quantization = [](auto) {};

    const Quantization *find(int arg) const;
    std::string describe() const;
};

inline int post_op_arg(int index, int arg) { return DNNL_ARG_ATTR_MULTIPLE_POST_OP(index) | arg; }

enum PostOpKinds { with_eltwise = 1, with_binary = 2, with_sum = 4, with_prelu = 8, with_all = 15 };
// Appends none or several of these kinds, with their operands. Call it once dst is final.
void draw_post_ops(Case &c, int kinds);
void add_eltwise(Case &c, dnnl_alg_kind_t alg, float alpha = 0, float beta = 0);
Tensor &add_binary(Case &c, dnnl_alg_kind_t alg, const Dims &dims, Type type, const Layout &layout);
void add_sum(Case &c, float scale, int zero_point = 0, Type type = no_type);

// `groups` are the sizes on the last two axes. Values suit the type of the tensor `arg`.
Tensor &add_scales(Case &c, int arg, int mask, Type type = f32, const Dims &groups = {});
Tensor &add_zero_points(Case &c, int arg, int mask, Type type = s32, const Dims &groups = {});
Tensor &add_quantization(Case &c, const Quantization &quantization, Type type);
void add_dropout(Case &c);
// In one small case of eight, where it can apply.
void maybe_add_dropout(Case &c);
void add_stochastic_rounding(Case &c, Tensor &output);
// Scales of dst that the primitive computes: by the MX rule if they are e8m0.
void add_dynamic_scales(Case &c, int mask, Type type, const Dims &groups = {});

using Attr = std::shared_ptr<dnnl_primitive_attr>;
Attr make_attr(Case &c);
Attr make_packing_attr(const Case &c);
