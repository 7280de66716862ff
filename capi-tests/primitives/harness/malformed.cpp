#include "harness/malformed.hpp"

namespace {

Tensor &pick_operand(Case &c) {
    std::vector<Tensor *> operands;
    for (Tensor &t : c.tensors)
        if (is_described(t.arg)) operands.push_back(&t);
    return *operands[c.range(0, operands.size() - 1)];
}

Corruption corrupt_tensor(Case &c) {
    Tensor &t = pick_operand(c);
    const int axis = c.range(0, t.rank() - 1);
    const auto changed = [arg = t.arg](Corruption::Kind kind, const char *how) {
        return Corruption{kind, arg, arg_name(arg) + how};
    };
    switch (c.range(0, 8)) {
    case 0: t.layout = Layout::of(Layout::any); return changed(Corruption::other, " is `any`");
    case 1:
        t.layout = {};
        t.runtime_mask ^= 1 << axis;
        return changed(Corruption::runtime_axis, " has a run-time axis of its own");
    case 2:
        t.layout = {};
        t.dims.push_back(1);
        return changed(Corruption::rank, " has one more axis");
    case 3:
        t.layout = {};
        t.dims.pop_back();
        return changed(Corruption::rank, " has one axis less");
    case 4:
        t.type = c.pick({f32, f32, s32, s8, u8, bf16, f16, e4m3, e5m2});
        return changed(Corruption::other, " has another type");
    case 5:
        // Upstream crashes on a null in a list.
        if (t.arg >= DNNL_ARG_MULTIPLE_SRC) break;
        c.tensors.remove_if([&](const Tensor &other) { return &other == &t; });
        return changed(Corruption::other, " is null");
    }
    t.dims[axis] += c.pick({1, 5});
    return changed(Corruption::extent, " is longer");
}

Corruption corrupt_parameter(Case &c, Parameter &p) {
    int64_t &value = p.values[c.range(0, p.values.size() - 1)];
    value = c.pick<int64_t>({-1, 0, value + 1, value + 40});
    return {Corruption::parameter, 0, p.name + " changed"};
}

Corruption corrupt_attributes(Case &c) {
    const int arg = c.pick({SRC, WEIGHTS, DST}), choice = c.range(0, 5);
    const bool free = !c.find(SCALES | arg) && !c.find(ZERO_POINTS | arg);
    if (choice < 2 && c.find(arg) && free) {
        const int mask = c.pick({0, 1, 2, (1 << c[arg].rank()) - 1});
        choice ? add_scales(c, arg, mask) : add_zero_points(c, arg, mask);
    } else if (choice == 2 && c.find(DST)) {
        add_sum(c, 1);
    } else if (choice == 3 && c.find(DST) && !c.find(DNNL_ARG_ATTR_DROPOUT_SEED)) {
        add_dropout(c);
    } else if (choice == 4 && !c.find(DNNL_ARG_ATTR_ROUNDING_SEED)) {
        add_stochastic_rounding(c, pick_operand(c));
    } else {
        add_eltwise(c, dnnl_eltwise_tanh);
    }
    return {Corruption::other, 0, "one more attribute"};
}

} // namespace

Corruption corrupt(Case &c) {
    const int choice = c.cycle("corrupt", 10);
    if (choice == 0 && c.alg) {
        c.alg = c.pick({dnnl_alg_kind_undef, dnnl_vanilla_gru, dnnl_eltwise_round,
                        c.alg == dnnl_binary_add ? dnnl_pooling_max : dnnl_binary_add});
        return {Corruption::other, 0, "another algorithm"};
    }
    if (choice == 1 && c.prop) {
        c.prop = c.pick({dnnl_prop_kind_undef, dnnl_backward_weights,
                         c.forward ? dnnl_forward_training : dnnl_backward});
        return {Corruption::other, 0, "another propagation kind"};
    }
    auto &parameters = c.forward ? c.forward->parameters : c.parameters;
    if (choice >= 2 && choice <= 4 && !parameters.empty())
        return corrupt_parameter(c,
                                 *std::next(parameters.begin(), c.range(0, parameters.size() - 1)));
    return choice == 5 ? corrupt_attributes(c) : corrupt_tensor(c);
}
