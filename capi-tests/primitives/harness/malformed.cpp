#include "harness/malformed.hpp"

namespace {

// A tensor of the create call itself, or a binary post-op's operand.
Tensor &pick_operand(Case &c) {
    std::vector<Tensor *> operands;
    for (Tensor &t : c.tensors) {
        const int post_op_base = DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE;
        const bool is_listed = t.arg >= DNNL_ARG_MULTIPLE_SRC && t.arg < DNNL_ARG_MULTIPLE_DST;
        if (t.arg < DNNL_ARG_DIFF_SCALE || is_listed || t.arg % post_op_base == SRC_1)
            operands.push_back(&t);
    }
    return *operands[c.range(0, operands.size() - 1)];
}

std::string spoil_tensor(Case &c) {
    Tensor &t = pick_operand(c);
    const int axis = c.range(0, t.rank() - 1);
    const std::string name = arg_name(t.arg);
    switch (c.range(0, 7)) {
    case 0:
        t.layout = Layout::of(Layout::any);
        return name + " is `any`";
    case 1:
        t.layout = {};
        t.runtime_mask ^= 1 << axis;
        return name + " has a run-time axis of its own";
    case 2:
        t.layout = {};
        t.dims.push_back(1);
        return name + " has one more axis";
    case 3:
        t.layout = {};
        t.dims.pop_back();
        return name + " has one axis less";
    case 4:
        // The released library crashes on a null in a list.
        if (t.arg >= DNNL_ARG_MULTIPLE_SRC) break;
        c.tensors.remove_if([&](const Tensor &other) { return &other == &t; });
        return name + " is null";
    }
    t.dims[axis] += c.pick({1, 5});
    return name + " is longer";
}

std::string spoil_parameter(Case &c, Parameter &p) {
    int64_t &value = p.values[c.range(0, p.values.size() - 1)];
    value = c.pick<int64_t>({-1, 0, value + 1, value + 40});
    return p.name + " changed";
}

} // namespace

std::string spoil(Case &c) {
    const int choice = c.cycle("spoil", 10);
    if (choice == 0 && c.alg) {
        c.alg = c.pick({dnnl_alg_kind_undef, dnnl_vanilla_gru, dnnl_eltwise_round,
                        c.alg == dnnl_binary_add ? dnnl_pooling_max : dnnl_binary_add});
        return "another algorithm";
    }
    if (choice == 1 && c.prop) {
        c.prop = c.pick({dnnl_prop_kind_undef, dnnl_backward_weights,
                         c.forward ? dnnl_forward_training : dnnl_backward});
        return "another propagation kind";
    }
    auto &parameters = c.forward ? c.forward->parameters : c.parameters;
    if (choice >= 2 && choice <= 4 && !parameters.empty())
        return spoil_parameter(c, *std::next(parameters.begin(), c.range(0, parameters.size() - 1)));
    return spoil_tensor(c);
}
