#include <array>
#include <map>

#include "anydnn.h"
#include "families/attention.hpp"
#include "families/fixed.hpp"
#include "harness/storage.hpp"
#include "oneapi/dnnl/dnnl_graph.hpp"

namespace {

using namespace dnnl::graph;
using Logical = logical_tensor;
using Kind = op::kind;

// What `adds_selected` adds to the scores that it leaves.
constexpr int ZERO = DNNL_ARG_MULTIPLE_DST;

// Its id is the tensor's argument.
Logical port(const Tensor &t) {
    const Dims dims = t.declared_dims();
    return {size_t(t.arg), Logical::data_type(t.arg == IS_SEEN ? dnnl_boolean : t.type), dims,
            query_dims(make_desc(dims, t.type, t.layout).md.get(), dnnl_query_strides)};
}

enum Position { none = 0, query = -2, key = -1 };

// A mask's condition: low <= high + x, with an x for each of its limits.
struct Inequality {
    Position low, high;
    Values x;
};

Inequality inequality_of(const Mask &mask) {
    Inequality it{mask.kind == Mask::causal || mask.kind == Mask::lengths ? key : query,
                  mask.kind == Mask::causal   ? query
                  : mask.kind == Mask::window ? key
                                              : none,
                  {}};
    for (int64_t limit : mask.limits.empty() ? Dims{0} : mask.limits) {
        const int64_t x = it.high == query ? limit : it.high == key ? -limit : limit - 1;
        it.x.push_back(mask.form == Mask::selects_hidden ? -x - 1 : x);
    }
    if (mask.form == Mask::selects_hidden) std::swap(it.low, it.high);
    return it;
}

// What `in_two_steps` leaves on the other side of its comparison.
constexpr int second_step = 7;

// The numbers that the graph is given in place of a mask's limits.
Values written_limits(const Mask &mask) {
    Values values = inequality_of(mask).x;
    for (double &x : values)
        x = mask.comparison == Mask::x_on_low       ? -x
            : mask.comparison == Mask::in_two_steps ? x + second_step
                                                    : x;
    return values;
}

bool needs_limits(const Mask &mask) {
    return mask.kind < Mask::selected &&
           !(mask.limits.empty() && mask.form != Mask::selects_hidden);
}

struct Builder {
    Case &c;
    const Attention &attention;
    const Type type = c[QUERIES].type;
    std::vector<op> ops = {};
    // The values of the host scalars, by their ids.
    std::map<size_t, std::array<uint8_t, 4>> scalars = {};
    size_t next_id = 1 << 20;

    Logical inferred(Type made_type) {
        return {next_id++, Logical::data_type(made_type), DNNL_GRAPH_UNKNOWN_NDIMS,
                Logical::layout_type::strided};
    }

    Logical add(Kind kind, const std::vector<Logical> &inputs, const Logical &made) {
        ops.emplace_back(next_id++, kind, inputs, std::vector{made});
        return made;
    }

    Logical add(Kind kind, const std::vector<Logical> &inputs, Type made_type = f32) {
        return add(kind, inputs, inferred(made_type));
    }

    template <class Value> Logical with(const Logical &made, op::attr name, Value value) {
        ops.back().set_attr(name, value);
        return made;
    }

    Logical scalar(Type of, double value) {
        store(of, scalars[next_id].data(), 0, value);
        return {next_id++, Logical::data_type(of), 0, Logical::layout_type::strided,
                Logical::property_type::host_scalar};
    }

    Logical on_device_or_host(int arg, Type of, double value) {
        return c.find(arg) ? port(c[arg]) : scalar(of, value);
    }

    Logical narrowed(const Logical &of) {
        return type == f32 ? of : add(Kind::TypeCast, {of}, type);
    }

    Logical dequantized(const Logical &of, float scale) {
        return narrowed(with(add(Kind::Dequantize, {of}), op::attr::scales, std::vector{scale}));
    }

    Logical gathered(int arg) {
        if (!c.find(BLOCK_TABLE)) return port(c[arg]);
        const Logical made =
            add(Kind(ANYDNN_GRAPH_OP_GATHER), {port(c[arg]), port(c[BLOCK_TABLE])}, c[arg].type);
        return with(made, op::attr::axis, int64_t(0));
    }

    // The keys or the values.
    Logical cached(int arg) {
        if (!c.find(arg)) arg = KEYS;
        const Dims &dims = c[arg].dims;
        const Tensor *table = c.find(BLOCK_TABLE);
        Logical rows = gathered(arg);
        if (c.find(SCALES | arg)) {
            rows = add(Kind::DynamicDequantize, {rows, gathered(SCALES | arg)}, type);
            with(rows, op::attr::qtype, std::string("per_group"));
            with(rows, op::attr::group_shape, joined(Dims(table ? 4 : 3, 1), {dims[3]}));
        } else if (bits(c[arg].type) == 8) {
            rows = dequantized(rows, attention.cache_scale);
        }
        if (!table) return rows;
        rows = with(add(Kind::StaticReshape, {rows}, type), op::attr::special_zero, false);
        with(rows, op::attr::shape, Dims{table->dims[0], -1, dims[2], dims[3]});
        return with(add(Kind::StaticTranspose, {rows}, type), op::attr::order, Dims{0, 2, 1, 3});
    }

    Logical product(int left, const Logical &right, Type made_type = f32) {
        return with(add(Kind::MatMul, {port(c[left]), right}, made_type), op::attr::transpose_b,
                    true);
    }

    Logical scaled(const Logical &scores) {
        return c.find(FACTOR) ? add(Kind::Multiply, {scores, port(c[FACTOR])}) : scores;
    }

    Logical condition(const Mask &mask, size_t number, const Logical &scores) {
        if (mask.kind == Mask::selected) return port(c[IS_SEEN]);
        const auto [low, high, _] = inequality_of(mask);
        const auto at = [&](Position axis) {
            if (axis == none) return scalar(s32, 0);
            return with(add(Kind::GenIndex, {scores}, s32), op::attr::axis, int64_t(axis));
        };
        const auto at_least = [&](const Logical &larger, const Logical &smaller) {
            return add(Kind::GreaterEqual, {larger, smaller}, dnnl_boolean);
        };
        const auto minus = [&](const Logical &a, const Logical &b) {
            return add(Kind::Subtract, {a, b}, s32);
        };
        if (!needs_limits(mask)) return at_least(at(high), at(low));
        const Logical x = on_device_or_host(limit_arg(number), s32, written_limits(mask)[0]);
        // An op on no position would be outside the partition.
        const auto plus_x = [&](Position axis) {
            if (axis == none) return x;
            return add(Kind::Add, axis == low ? std::vector{x, at(axis)} : std::vector{at(axis), x},
                       s32);
        };
        switch (mask.comparison) {
        case Mask::x_on_high: return at_least(plus_x(high), at(low));
        case Mask::x_on_low: return at_least(at(high), plus_x(low));
        case Mask::difference: return at_least(x, minus(at(low), at(high)));
        default: return at_least(minus(plus_x(high), at(low)), scalar(s32, second_step));
        }
    }

    Logical masked(const Logical &scores, size_t number) {
        const Mask &mask = attention.masks[number];
        if (mask.kind == Mask::added) return add(Kind::Add, {scores, port(c[MASK])});
        const Logical holds = condition(mask, number, scores);
        const Logical fill = on_device_or_host(fill_arg(number), f32, mask.fill);
        if (mask.form == Mask::selects_seen) return add(Kind::Select, {holds, scores, fill});
        if (mask.form == Mask::selects_hidden) return add(Kind::Select, {holds, fill, scores});
        // A condition may not be larger than what it selects from.
        const Logical zeros(ZERO, Logical::data_type::f32, score_dims(c), Dims(4, 0));
        return add(Kind::Add, {add(Kind::Select, {holds, zeros, fill}), scores});
    }

    Logical scores_of(const Logical &keys) {
        Logical scores = product(QUERIES, keys, attention.weight_step == 0 ? f32 : type);
        for (size_t i = 0; i <= attention.masks.size(); ++i) {
            if (i == attention.unscaled_masks) scores = scaled(scores);
            if (i < attention.masks.size()) scores = masked(scores, i);
        }
        return scores;
    }

    Logical weights_of(const Logical &scores) {
        const Logical made = add(Kind::SoftMax, {scores}, attention.casts_weights ? f32 : type);
        with(made, op::attr::axis, int64_t(-1));
        if (c.find(LOG_TOTALS)) ops.back().add_output(port(c[LOG_TOTALS]));
        if (attention.inf_as_zero) with(made, op::attr::mode, std::string("inf_as_zero"));
        if (attention.casts_weights) return narrowed(made);
        if (attention.weight_step == 0) return made;
        const Logical steps = add(Kind::Quantize, {add(Kind::TypeCast, {made})}, u8);
        with(steps, op::attr::scales, std::vector{attention.weight_step});
        return dequantized(steps, attention.weight_step);
    }

    void forward() {
        const Logical weights = weights_of(scores_of(cached(KEYS)));
        add(Kind::MatMul, {weights, cached(VALUES)}, port(c[DST]));
    }

    Logical sum_along(int64_t axis, const Logical &terms, const Logical &made) {
        with(add(Kind::ReduceSum, {terms}, made), op::attr::axes, Dims{axis});
        return with(made, op::attr::keep_dims, true);
    }

    void add_key_gradient(int arg, const Logical &weights, int rows) {
        const bool is_shared = c[arg].dims[1] != c[rows].dims[1];
        const Logical of_heads = is_shared ? inferred(type) : port(c[arg]);
        with(add(Kind::MatMul, {weights, port(c[rows])}, of_heads), op::attr::transpose_a, true);
        if (is_shared) sum_along(1, of_heads, port(c[arg]));
    }

    void backward() {
        const Logical keys = cached(KEYS);
        const Logical weights =
            add(Kind::Exp, {add(Kind::Subtract, {scores_of(keys), port(c[LOG_TOTALS])})});
        const Logical shares =
            c.find(SHARES) ? port(c[SHARES])
                           : sum_along(3, add(Kind::Multiply, {port(c[DST]), port(c[DIFF_DST])}),
                                       inferred(f32));
        const Logical centred = add(Kind::Subtract, {product(DIFF_DST, cached(VALUES)), shares});
        const Logical slopes = narrowed(scaled(add(Kind::Multiply, {weights, centred})));
        if (c.find(DIFF_QUERIES)) add(Kind::MatMul, {slopes, keys}, port(c[DIFF_QUERIES]));
        if (c.find(DIFF_KEYS)) add_key_gradient(DIFF_KEYS, slopes, QUERIES);
        if (c.find(DIFF_VALUES)) add_key_gradient(DIFF_VALUES, narrowed(weights), DIFF_DST);
    }
};

Launch compile(Case &c, const Attention &attention, const Device &device) try {
    Builder builder{c, attention};
    c.find(DIFF_DST) ? builder.backward() : builder.forward();
    const dnnl::engine engine(device.engine, true);
    graph whole(engine.get_kind());
    whole.set_fpmath_mode(dnnl::fpmath_mode(c.attributes.fpmath));
    for (const op &each : builder.ops) whole.add_op(each);
    whole.finalize();
    const std::vector<partition> partitions = whole.get_partitions();
    if (partitions.size() != 1)
        throw std::runtime_error("there are " + text(partitions.size()) + " partitions");
    const std::vector<Logical> inputs = partitions[0].get_input_ports(),
                               outputs = partitions[0].get_output_ports();
    const compiled_partition compiled = partitions[0].compile(inputs, outputs, engine);
    return [=, &device, scalars = builder.scalars](const Arguments &args) mutable {
        std::map<size_t, void *> handles;
        for (const auto &[arg, memory] : args)
            CALL(dnnl_memory_get_data_handle, memory, &handles[arg]);
        const auto bound = [&](const std::vector<Logical> &ports) {
            std::vector<tensor> tensors;
            for (const Logical &it : ports)
                tensors.push_back(scalars.count(it.get_id())
                                      ? tensor::make_scalar_tensor(it, scalars[it.get_id()].data())
                                      : tensor(it, engine, handles.at(it.get_id())));
            return tensors;
        };
        dnnl::stream stream(device.stream, true);
        compiled.execute(stream, bound(inputs), bound(outputs));
    };
} catch (const dnnl::error &error) {
    throw std::runtime_error(error.what() + (": " + last_error()));
}

std::string described(const Mask &mask) {
    const char *const kinds[] = {"causal",        "window",   "lengths",
                                 "query_lengths", "selected", "added"};
    const char *const comparisons[] = {"", ":x_on_low", ":difference", ":in_two_steps"};
    const char *const forms[] = {"", ":selects_hidden", ":adds_selected"};
    return kinds[mask.kind] + (mask.limits.empty() ? "" : "=" + text(mask.limits)) +
           comparisons[mask.comparison] + forms[mask.form] +
           (mask.fill == -INFINITY ? "" : ":fill=" + text(mask.fill));
}

} // namespace

void set_attention_graph(Case &c, const Attention &attention) {
    for (size_t i = 0; i < attention.masks.size(); ++i) {
        const Mask &mask = attention.masks[i];
        c.notes += " " + described(mask);
        if (mask.kind != Mask::added && !mask.is_on_host)
            given(c, fill_arg(i), {1, 1, 1, 1}, {mask.fill});
        if (mask.form == Mask::adds_selected && !c.find(ZERO)) given(c, ZERO, {1}, {0});
        if (needs_limits(mask) && (!mask.is_on_host || mask.limits.size() > 1)) {
            const Values limits = written_limits(mask);
            given(c, limit_arg(i), {int64_t(limits.size()), 1, 1, 1}, limits, s32);
        }
    }
    c.note("unscaled_masks", attention.unscaled_masks);
    c.note("inf_as_zero", attention.inf_as_zero);
    c.compile = [&c, attention](const Device &device) { return compile(c, attention, device); };
}
