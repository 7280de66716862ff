#include "harness/upstream_faults.hpp"

#include <algorithm>

namespace {

template <class Test> bool any_tensor(Case &c, Test test) {
    for (const Tensor &t : c.tensors)
        if (test(t)) return true;
    return c.forward && any_tensor(*c.forward, test);
}

bool is(const Case &c, const char *prefix) { return c.family.rfind(prefix, 0) == 0; }

bool has_gaps(const Tensor &t) { return !t.layout.slack.empty(); }
bool has_offset(const Tensor &t) { return t.layout.kind == Layout::submemory; }
bool has_blocks(const Tensor &t) { return t.layout.kind == Layout::tagged; }
bool is_left_open(const Tensor &t) { return t.layout.kind == Layout::any; }

int count_post_ops(const Case &c, dnnl_primitive_kind_t kind) {
    int count = 0;
    for (const PostOp &op : c.attributes.post_ops) count += op.kind == kind;
    return count;
}

bool mixes_layouts(Case &c) {
    const Tensor &first = c.tensors.front();
    return any_tensor(c, [&](const Tensor &t) {
        return t.rank() == first.rank() && t.layout.name() != first.layout.name();
    });
}

} // namespace

const char *upstream_crash(Case &c) {
    if (is(c, "concat")) {
        const int64_t axis = c.parameters.front().values[0];
        if (axis < 0 || axis >= c.tensors.front().rank()) return "does not check concat's axis";
        if (c.is_empty && any_tensor(c, has_blocks)) return "crashes on an empty blocked concat";
    }
    if (is(c, "prelu_backward") && c.is_empty)
        return "divides by zero in PReLU's gradient of an empty batch";
    return nullptr;
}

const char *upstream_oversight(const Case &c, const Corruption &change) {
    const bool reshaped = change.kind == Corruption::extent || change.kind == Corruption::rank;
    const bool is_unchecked = change.arg >= post_op_arg(0, 0) || is(c, "softmax") ||
                              is(c, "resampling") ||
                              (is(c, "layer_normalization") && change.arg == DNNL_ARG_VARIANCE) ||
                              (is(c, "prelu_backward") && change.arg == DIFF_WEIGHTS) ||
                              (is(c, "pooling") && change.kind == Corruption::rank);
    if (reshaped && is_unchecked) return "does not compare this tensor's shape with the others'";
    const auto is_open_src = [](const Tensor &t) { return t.arg == SRC && is_left_open(t); };
    if (is(c, "prelu_backward") && change.arg == SRC &&
        std::any_of(c.tensors.begin(), c.tensors.end(), is_open_src))
        return "leaves a src of `any` without a layout";
    if (change.kind == Corruption::parameter && (is(c, "lrn") || is(c, "pooling")))
        return "takes windows of no elements";
    if (change.kind == Corruption::parameter && is(c, "rnn"))
        return "takes any number as a direction";
    if (change.kind == Corruption::runtime_axis && is(c, "reduction"))
        return "takes a run-time dim for a reduced axis's extent";
    return nullptr;
}

const char *upstream_fault(Case &c) {
    if (c.upstream_fault) return c.upstream_fault;
    const bool gaps = any_tensor(c, has_gaps), offset = any_tensor(c, has_offset);
    const bool blocks = any_tensor(c, has_blocks);
    const bool trains = c.prop == dnnl_forward_training || c.forward;

    if (gaps && trains && (is(c, "batch_normalization") || is(c, "pooling")))
        return "overruns its workspace when src has gaps";
    if (gaps &&
        (is(c, "deconvolution") || is(c, "eltwise") || is(c, "prelu_backward") || is(c, "sum")))
        return "writes into the gaps between strides";
    if (offset && any_tensor(c, is_left_open))
        return "copies a sub-memory's offset into the layout that it picks for `any`";
    if (offset && (is(c, "softmax") || is(c, "lrn") || is(c, "reduction") || is(c, "resampling") ||
                   (is(c, "reorder") && bits(c[SRC].type) == 4)))
        return "ignores or repeats a sub-memory's offset";
    if (blocks &&
        (is(c, "layer_normalization") || is(c, "deconvolution") || is(c, "prelu_backward")))
        return "mishandles the padding of blocks";
    if (mixes_layouts(c) && (is(c, "lrn_backward") || is(c, "softmax_backward")))
        return "addresses one tensor by another's layout";
    const Tensor &first = c.tensors.front();
    if (is(c, "deconvolution") && first.dims[0] == 1 && !first.layout.order.empty() &&
        first.layout.order[0] != 0)
        return "takes a layout whose batch of one is not outermost for another";
    if (is(c, "eltwise") && first.rank() > 5)
        return "addresses only five axes in its general eltwise loop";

    if (is(c, "matmul") && c[SRC].dims.back() == 0) return "leaves dst unwritten when K is 0";
    if (is(c, "matmul_sparse") && c[DST].type == f16) return "sums a sparse f16 matmul in f16";
    if (is(c, "reorder") && bits(c[DST].type) == 8 && !is_integer(c[DST].type) && !c.on_grid)
        return "rounds to fp8 twice, through f16";
    if (is(c, "reorder") && bits(c[DST].type) == 4 &&
        (gaps || c[SRC].type != f32 || c.tensors.size() > 2 || !c[DST].values.empty()))
        return "writes four-bit elements rightly only from dense f32, without attributes";
    if (is(c, "reorder") && c.find(SCALES | DST) && count_post_ops(c, dnnl_sum))
        return "leaves the sum post-op out of dst's scale, in some of its reorders";
    if (count_post_ops(c, dnnl_prelu) > (is(c, "deconvolution") ? 0 : 1))
        return "misplaces PReLU weights in deconvolution, and in a chain's second PReLU";
    if (is(c, "prelu_backward") && c[WEIGHTS].rank() == 4 && c[WEIGHTS].dims[2] > 1 &&
        c[WEIGHTS].dims[3] == 1)
        return "leaves some of diff_weights unwritten for this broadcast";
    if (is(c, "layer_normalization_backward") && !c.find(DNNL_ARG_MEAN) &&
        c.forward->find(DNNL_ARG_VARIANCE)->is_output)
        return "subtracts the mean's share in RMS normalization, against finite differences";
    if (is(c, "pooling") && c.alg == dnnl_pooling_max && !c.forward && c[DST].type == u8 &&
        c[SRC].type != u8)
        return "starts a maximum from the lowest value of dst's type";
    if (is(c, "rnn_backward") && c.find(DNNL_ARG_AUGRU_ATTENTION))
        return "gives AUGRU gradients that finite differences contradict";
    if (is(c, "rnn_backward") && !c.find(DNNL_ARG_SRC_ITER) && c.find(DNNL_ARG_DST_ITER))
        return "takes junk for an absent src_iter in diff_weights_iter";
    if (is(c, "rnn_int8") && c.parameter("direction", {})[0] == dnnl_bidirectional_sum)
        return "adds the two directions' int8 states with both of their shifts, and saturates that";
    if (is(c, "rnn_int8") && c[SRC].type == s8)
        return "takes s8 data without AMX, against its documentation, and computes it wrongly";
    // These have no reference implementation to fall back on.
    const Tensor *weights = c.find(WEIGHTS);
    if ((is(c, "deconvolution") || is(c, "rnn_int8")) && !c.forward && is_integer(weights->type) &&
        !c.on_grid)
        return "saturates pairs of int8 products at 16 bits";
    if ((is(c, "convolution_depthwise_post_op") || is(c, "deconvolution")) && !c.forward &&
        c[SRC].type == s8 && weights->layout.kind == Layout::any)
        return "halves the weights of an s8 src without VNNI, and so loses their last bit";
    return nullptr;
}
