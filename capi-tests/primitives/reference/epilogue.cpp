#include "reference/epilogue.hpp"

#include "reference/functions.hpp"
#include "reference/random.hpp"

namespace {

// As `spread`, where the last group along an axis may be short.
Values by_group(const Case &c, const Tensor &shared, const Dims &dims) {
    const Quantization *how = c.attributes.find(shared.arg);
    if (!how || how->groups.size() != 2) return spread(shared, dims);
    const size_t last = dims.size() - 1;
    Dims whole = dims;
    for (size_t i : {0, 1})
        if (how->mask >> (last - i) & 1) whole[last - i] = shared.dims[last - i] * how->groups[1 - i];
    const Values all = spread(shared, whole);
    Values kept;
    for (size_t i = 0; i < all.size(); ++i) {
        const int64_t column = i % whole[last], row = i / whole[last] % whole[last - 1];
        if (column < dims[last] && row < dims[last - 1]) kept.push_back(all[i]);
    }
    return kept;
}

void apply_sum(const Tensor &dst, const PostOp &op, Nums &values) {
    for (size_t i = 0; i < values.size(); ++i) {
        uint8_t element[8] = {};
        store(dst.type, element, 0, dst.values[i]);
        const double held = load(op.type ? op.type : dst.type, element, 0);
        values[i] = values[i] + op.alpha * (Num(held) - op.zero_point);
    }
}

void choose_dynamic_scales(const Tensor &dst, const Nums &values, Tensor &scales) {
    const Dims group = covering(scales.dims, dst.dims);
    scales.want.assign(scales.size(), 0);
    for (size_t i = 0; i < values.size(); ++i)
        scales.want[group[i]] = max(scales.want[group[i]], abs(values[i]));
    const auto mx_scale = [&](double peak) {
        return round_to(e8m0, round_to(e8m0, peak, Round::down) /
                                  round_to(e8m0, highest(dst.type), Round::down));
    };
    for (Num &scale : scales.want) {
        const double low = scale.value - scale.error, high = scale.value + scale.error;
        // Any scale represents a group of zeros.
        if (!(low > 0 && high < INFINITY))
            scale = {1, INFINITY};
        else if (scales.type == e8m0)
            scale = between(mx_scale(low), mx_scale(high));
        else
            scale = max(scale / highest(dst.type), Num(0x1p-10, 0x1p-10));
    }
}

Nums after_dropout(Case &c, Nums values) {
    const Tensor &dst = c[DST];
    const auto &post_ops = c.attributes.post_ops;
    // A family that has a depthwise post-op has applied the chain up to it.
    size_t first = post_ops.size();
    while (first > 0 && post_ops[first - 1].kind != dnnl_convolution) --first;
    apply_post_ops(c, values, dst.dims, first, post_ops.size());

    if (Tensor *scales = c.find(SCALES | DST)) {
        if (scales->is_output) choose_dynamic_scales(dst, values, *scales);
        const Values scale = spread(*scales, dst.dims);
        for (size_t i = 0; i < values.size(); ++i) {
            values[i] = values[i] / scale[i];
            if (scales->is_output)
                values[i] = max(lowest(dst.type), min(highest(dst.type), values[i]));
        }
    }
    if (const Tensor *points = c.find(ZERO_POINTS | DST)) {
        const Values point = spread(*points, dst.dims);
        for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] + point[i];
    }
    return values;
}

Nums dropped_out(Case &c, double probability) {
    const Tensor &dst = c[DST], *offset = c.find(DNNL_ARG_ATTR_DROPOUT_OFFSET);
    const int64_t seed = c[DNNL_ARG_ATTR_DROPOUT_SEED].values[0];
    Nums values, mask;
    for (size_t i = 0; i < dst.want.size(); ++i) {
        const bool keeps =
            is_kept(dst.offsets[i], seed, offset ? offset->values[0] : 0, probability);
        mask.push_back(keeps);
        values.push_back(keeps ? dst.want[i] * (1 / (1 - Num(probability))) : 0);
    }
    if (Tensor *written = c.find(DNNL_ARG_ATTR_DROPOUT_MASK)) written->want = mask;
    return values;
}

} // namespace

Values spread(const Tensor &tensor, const Dims &whole) {
    const Values &values = tensor.is_output ? tensor.got : tensor.values;
    Values result;
    result.reserve(volume(whole));
    for (int64_t index : covering(tensor.dims, whole)) result.push_back(values[index]);
    return result;
}

Nums dequantized(Case &c, int arg) {
    const Tensor &tensor = c[arg];
    Nums values(tensor.values.begin(), tensor.values.end());
    if (const Tensor *points = c.find(ZERO_POINTS | arg)) {
        const Values point = by_group(c, *points, tensor.dims);
        for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] - point[i];
    }
    if (const Tensor *scales = c.find(SCALES | arg)) {
        const Values scale = by_group(c, *scales, tensor.dims);
        for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] * scale[i];
    }
    return values;
}

void apply_post_ops(Case &c, Nums &values, const Dims &dims, size_t first, size_t end) {
    for (size_t index = first; index < end; ++index) {
        const PostOp &op = c.attributes.post_ops[index];
        for (Num &value : values) value = converted(value);
        if (op.kind == dnnl_sum) {
            apply_sum(c[DST], op, values);
        } else if (op.kind == dnnl_eltwise) {
            const Activation activation{op.alg, op.alpha, op.beta};
            for (Num &value : values) value = activation(value);
        } else if (op.kind == dnnl_prelu) {
            const Values slope = spread(c[post_op_arg(index, WEIGHTS)], dims);
            for (size_t i = 0; i < values.size(); ++i)
                values[i] = choose(greater(values[i], 0), values[i], values[i] * slope[i]);
        } else {
            const Values operand = spread(c[post_op_arg(index, SRC_1)], dims);
            const Tensor *selector = c.find(post_op_arg(index, SRC_2));
            const Values condition = selector ? spread(*selector, dims) : Values(values.size());
            for (size_t i = 0; i < values.size(); ++i)
                values[i] = binary(op.alg, values[i], operand[i], condition[i]);
        }
    }
}

bool dst_follows_results(Case &c) {
    const Tensor *scales = c.find(SCALES | DST);
    return c.find(DNNL_ARG_ATTR_DROPOUT_PROBABILITY) || (scales && scales->is_output);
}

Nums finish_dst(Case &c) {
    const Tensor *probability = c.find(DNNL_ARG_ATTR_DROPOUT_PROBABILITY);
    return after_dropout(c, probability ? dropped_out(c, probability->values[0]) : c[DST].want);
}
