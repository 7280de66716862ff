#include "families/attention.hpp"
#include "harness/storage.hpp"
#include "oneapi/dnnl/dnnl_graph.hpp"

namespace {

using namespace dnnl::graph;
using Logical = logical_tensor;
using Kind = op::kind;

const Logical host_offset(999, Logical::data_type::s32, 0, Logical::layout_type::strided,
                          Logical::property_type::host_scalar);

// Its id is the tensor's argument.
Logical port(const Tensor &t) {
    const Dims dims = t.declared_dims();
    return {size_t(t.arg), Logical::data_type(t.arg == IS_SEEN ? dnnl_boolean : t.type), dims,
            query_dims(make_desc(dims, t.type, t.layout).md.get(), dnnl_query_strides)};
}

struct Builder {
    Case &c;
    const Attention attention;
    const Type type = c[QUERIES].type;
    std::vector<op> ops = {};

    Logical add(Kind kind, const std::vector<Logical> &inputs, Type made_type = f32) {
        const size_t id = 1000 + ops.size();
        const Logical made(id, Logical::data_type(made_type), DNNL_GRAPH_UNKNOWN_NDIMS,
                           Logical::layout_type::strided);
        ops.emplace_back(id, kind, inputs, std::vector{made});
        return made;
    }

    template <class Value> Logical with(const Logical &made, op::attr name, Value value) {
        ops.back().set_attr(name, value);
        return made;
    }

    Logical operand(int arg) {
        if (!is_integer(c[arg].type)) return port(c[arg]);
        const Logical made =
            add(Kind::DynamicDequantize, {port(c[arg]), port(c[ROW_SCALES])}, type);
        with(made, op::attr::qtype, std::string("per_group"));
        return with(made, op::attr::group_shape, Dims{1, 1, 1, c[arg].dims.back()});
    }

    Logical product(int left, int right, Type made_type = f32) {
        return with(add(Kind::MatMul, {port(c[left]), operand(right)}, made_type),
                    op::attr::transpose_b, true);
    }

    Logical narrowed(const Logical &of) {
        return type == f32 ? of : add(Kind::TypeCast, {of}, type);
    }

    Logical scaled(const Logical &scores) {
        return c.find(FACTOR) ? add(Kind::Multiply, {scores, port(c[FACTOR])}) : scores;
    }

    Logical is_before_diagonal(const Logical &scores) {
        const auto along = [&](int64_t axis) {
            return with(add(Kind::GenIndex, {scores}, s32), op::attr::axis, axis);
        };
        Logical last = along(-2);
        if (c.find(OFFSETS)) last = add(Kind::Add, {last, port(c[OFFSETS])}, s32);
        if (attention.host_offset) last = add(Kind::Add, {last, host_offset}, s32);
        return add(Kind::GreaterEqual, {last, along(-1)}, dnnl_boolean);
    }

    Logical masked(const Logical &scores) {
        if (!c.find(MASK)) return scores;
        const Logical mask = port(c[MASK]);
        if (attention.is_causal)
            return add(Kind::Select, {is_before_diagonal(scores), scores, mask});
        if (c.find(IS_SEEN)) return add(Kind::Select, {port(c[IS_SEEN]), scores, mask});
        return add(Kind::Add, {scores, mask});
    }

    Logical weights(const Logical &scores) {
        const Logical made = add(Kind::SoftMax, {scores}, attention.casts_weights ? f32 : type);
        with(made, op::attr::axis, int64_t(-1));
        if (attention.inf_as_zero) with(made, op::attr::mode, std::string("inf_as_zero"));
        if (attention.casts_weights) return narrowed(made);
        if (attention.weight_step == 0) return made;
        const std::vector<float> step{attention.weight_step};
        const Logical steps = add(Kind::Quantize, {add(Kind::TypeCast, {made})}, u8);
        with(steps, op::attr::scales, step);
        return narrowed(with(add(Kind::Dequantize, {steps}), op::attr::scales, step));
    }

    Logical gradient_weights(const Logical &scores) {
        const Logical made = add(Kind::Exp, {add(Kind::Subtract, {scores, port(c[LOG_TOTALS])})});
        const Logical slopes = add(Kind::Subtract, {product(DIFF_DST, VALUES), port(c[SHARES])});
        return narrowed(add(Kind::Multiply, {made, slopes}));
    }
};

std::vector<op> build(Case &c, Attention attention) {
    Builder b{c, attention};
    const Logical raw = b.product(QUERIES, KEYS, attention.weight_step == 0 ? f32 : b.type);
    const Logical scores =
        attention.scales_last ? b.scaled(b.masked(raw)) : b.masked(b.scaled(raw));
    const Logical weights = c.find(DIFF_DST) ? b.gradient_weights(scores) : b.weights(scores);
    op mixer(0, Kind::MatMul, {weights, b.operand(attention.mixed_arg(c))}, {port(c[DST])});
    b.ops.push_back(mixer.set_attr(op::attr::transpose_a, attention.gradient_of != QUERIES));
    return b.ops;
}

Launch compile(Case &c, Attention attention, const Device &device) try {
    const dnnl::engine engine(device.engine, true);
    graph whole(engine.get_kind());
    for (const op &each : build(c, attention)) whole.add_op(each);
    whole.finalize();
    const std::vector<partition> partitions = whole.get_partitions();
    if (partitions.size() != 1)
        throw std::runtime_error("there are " + text(partitions.size()) + " partitions");
    std::vector<Logical> inputs;
    for (const Tensor &t : c.tensors)
        if (!t.is_output) inputs.push_back(port(t));
    if (attention.host_offset) inputs.push_back(host_offset);
    const compiled_partition compiled = partitions[0].compile(inputs, {port(c[DST])}, engine);
    return [&c, &device, engine, compiled, offset = attention.host_offset](const Arguments &args) {
        std::vector<tensor> read, written;
        for (const auto &[arg, memory] : args) {
            void *handle = nullptr;
            CALL(dnnl_memory_get_data_handle, memory, &handle);
            (arg == DST ? written : read).emplace_back(port(c[arg]), engine, handle);
        }
        int32_t value = offset.value_or(0);
        if (offset) read.push_back(tensor::make_scalar_tensor(host_offset, &value));
        dnnl::stream stream(device.stream, true);
        compiled.execute(stream, read, written);
    };
} catch (const dnnl::error &error) {
    throw std::runtime_error(error.what() + (": " + last_error()));
}

} // namespace

void set_attention_graph(Case &c, Attention attention) {
    c.note("causal", attention.is_causal);
    c.note("inf_as_zero", attention.inf_as_zero);
    c.compile = [&c, attention](const Device &device) { return compile(c, attention, device); };
}
