#include "reference.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "reference/functions.hpp"
#include "reference/random.hpp"

namespace {

const std::map<Kind, dnnl_alg_kind_t> unary_ops{
    {OP(abs), dnnl_eltwise_abs},         {OP(clamp), dnnl_eltwise_clip},
    {OP(elu), dnnl_eltwise_elu},         {OP(exp), dnnl_eltwise_exp},
    {OP(gelu), dnnl_eltwise_gelu_erf},   {OP(hard_swish), dnnl_eltwise_hardswish},
    {OP(leaky_relu), dnnl_eltwise_relu}, {OP(mish), dnnl_eltwise_mish},
    {OP(relu), dnnl_eltwise_relu},       {OP(sigmoid), dnnl_eltwise_logistic},
    {OP(tanh), dnnl_eltwise_tanh}};
const std::map<Kind, dnnl_alg_kind_t> binary_ops{
    {OP(add), dnnl_binary_add},          {OP(divide), dnnl_binary_div},
    {OP(greater_equal), dnnl_binary_ge}, {OP(maximum), dnnl_binary_max},
    {OP(minimum), dnnl_binary_min},      {OP(multiply), dnnl_binary_mul},
    {OP(subtract), dnnl_binary_sub}};

// An op with its inputs' values, in row-major order.
struct Operation {
    const Graph &g;
    const Node &node;
    const std::vector<Nums> &values;

    Dims dims(int input) const { return g.dims(node.inputs[input]); }
    const Nums &operator[](int input) const { return values[node.inputs[input]]; }
    Dims dst_dims() const { return g.dims(node.outputs[0]); }

    // An input, broadcast to dst from the last axis on.
    Nums broadcast(int input) const { return spread((*this)[input], padded(dims(input))); }
    Nums along(int axis, const Nums &list) const {
        Dims part(dst_dims().size(), 1);
        part[axis] = list.size();
        return spread(list, part);
    }
    Nums per_channel(int input) const {
        return along(word(ATTR(data_format)) == "NCX" ? 1 : dst_dims().size() - 1, (*this)[input]);
    }
    Nums spread(const Nums &list, const Dims &part) const {
        Nums whole;
        for (int64_t index : covering(part, dst_dims())) whole.push_back(list[index]);
        return whole;
    }
    Dims padded(const Dims &part) const {
        return joined(Dims(dst_dims().size() - part.size(), 1), part);
    }

    const Setting *find(dnnl_graph_op_attr_t name) const {
        for (const Setting &setting : node.settings)
            if (setting.name == name) return &setting;
        return nullptr;
    }
    Values numbers(dnnl_graph_op_attr_t name) const { return find(name)->numbers; }
    double number(dnnl_graph_op_attr_t name, double absent = 0) const {
        return find(name) ? numbers(name)[0] : absent;
    }
    std::string word(dnnl_graph_op_attr_t name) const { return find(name) ? find(name)->text : ""; }
    int from_front(int axis) const { return axis < 0 ? axis + dims(0).size() : axis; }
    int axis() const { return from_front(number(ATTR(axis), 1)); }
};

using Outputs = std::vector<Nums>;

// A value as the next op reads it.
Num passed_on(const Graph &g, Type type, Num x) {
    if (type == f32 || type == dnnl_boolean) return x;
    if (!g.is_attention || is_integer(type)) return stored(x, type);
    if (x.error == 0 && round_to(type, x.value) == x.value) return x;
    // Attention may keep f32's bits, or round a weight before its row is normalized, and then sum
    // the rounded ones. In f16, small weights are subnormal.
    const double least = type == f16 ? 0x1p-24 : 0;
    return {x.value, x.error + epsilon(type) * (std::fabs(x.value) + x.error) + least};
}

template <class Element> Outputs each_element(const Operation &op, Element element) {
    Nums dst(volume(op.dst_dims()));
    for (size_t i = 0; i < dst.size(); ++i) dst[i] = element(i);
    return {dst};
}

Outputs copy(const Operation &op) { return {op[0]}; }

Outputs unary(const Operation &op) {
    Activation f{unary_ops.at(op.node.kind), float(op.number(ATTR(alpha)))};
    if (op.node.kind == OP(clamp)) f.alpha = op.number(ATTR(min)), f.beta = op.number(ATTR(max));
    if (op.node.kind == OP(hard_swish)) f.alpha = 1.f / 6, f.beta = 0.5;
    if (op.word(ATTR(mode)) == "gelu_tanh") f.alg = dnnl_eltwise_gelu_tanh;
    return each_element(op, [&](size_t i) { return f(op[0][i]); });
}

Outputs binary_op(const Operation &op) {
    const dnnl_alg_kind_t alg = binary_ops.at(op.node.kind);
    const Nums a = op.broadcast(0), b = op.broadcast(1);
    return each_element(op, [&](size_t i) { return binary(alg, a[i], b[i]); });
}

Outputs select(const Operation &op) {
    const Nums condition = op.broadcast(0), yes = op.broadcast(1), no = op.broadcast(2);
    return each_element(op, [&](size_t i) { return choose(condition[i], yes[i], no[i]); });
}

Outputs gen_index(const Operation &op) {
    const int64_t extent = op.dims(0)[op.axis()], stride = volume(op.dims(0), op.axis() + 1);
    return each_element(op, [&](size_t i) { return Num(i / stride % extent); });
}

Outputs dropout(const Operation &op) {
    const double seed = op[1][0].value, offset = op[2][0].value, rate = op[3][0].value;
    return each_element(op, [&](size_t i) {
        return is_kept(i, seed, offset, rate) ? op[0][i] / (1 - Num(rate)) : 0;
    });
}

Outputs bias_add(const Operation &op) {
    const Nums bias = op.per_channel(1);
    return each_element(op, [&](size_t i) { return op[0][i] + bias[i]; });
}

Outputs batch_norm_inference(const Operation &op) {
    const Nums gamma = op.per_channel(1), beta = op.per_channel(2), mean = op.per_channel(3),
               variance = op.per_channel(4);
    return each_element(op, [&](size_t i) {
        const Num deviation = sqrt(variance[i] + op.number(ATTR(epsilon)));
        return (op[0][i] - mean[i]) / deviation * gamma[i] + beta[i];
    });
}

// The scale (input 1) or the zero point (input 2) of each element, from an attribute or an input.
Nums quantization(const Operation &op, size_t input, dnnl_graph_op_attr_t name) {
    const std::string qtype = op.word(ATTR(qtype));
    Nums list{0};
    if (const Setting *given = op.find(name))
        list.assign(given->numbers.begin(), given->numbers.end());
    else if (input < op.node.inputs.size())
        list = op[input];
    if (qtype == "per_group" && list.size() > 1) return op.spread(list, op.dims(input));
    return op.along(qtype == "per_channel" ? op.axis() : 0, list);
}

Outputs quantize(const Operation &op) {
    const Nums scale = quantization(op, 1, ATTR(scales)), zero = quantization(op, 2, ATTR(zps));
    return each_element(op, [&](size_t i) { return op[0][i] / scale[i] + zero[i]; });
}

Outputs dequantize(const Operation &op) {
    const Nums scale = quantization(op, 1, ATTR(scales)), zero = quantization(op, 2, ATTR(zps));
    return each_element(op, [&](size_t i) { return (op[0][i] - zero[i]) * scale[i]; });
}

// What all of the values are multiples of; 0 if one is inexact.
double common_granule(const Nums &values) {
    double least = INFINITY;
    for (Num x : values) least = std::min(least, x.error > 0 ? 0 : granule(x.value));
    return least;
}

Outputs matmul(const Operation &op) {
    Dims a = op.dims(0), b = op.dims(1);
    const bool turns_a = a.size() > 1 && op.number(ATTR(transpose_a)),
               turns_b = b.size() > 1 && op.number(ATTR(transpose_b));
    if (a.size() == 1) a.insert(a.begin(), 1);
    if (b.size() == 1) b.push_back(1);
    b = joined(Dims(a.size() - b.size(), 1), b);
    const int64_t m = a.rbegin()[!turns_a], k = a.rbegin()[turns_a], n = b.rbegin()[turns_b];
    const Dims batches = covering(Dims(b.begin(), b.end() - 2), Dims(a.begin(), a.end() - 2));
    const Nums &left = op[0], &right = op[1];
    const double unit = common_granule(left) * common_granule(right);
    return each_element(op, [&](int64_t i) {
        const int64_t batch = i / (m * n), row = i / n % m, column = i % n;
        double sum = 0, carried = 0, magnitude = 0;
        for (int64_t j = 0; j < k; ++j) {
            const Num
                x = left[batch * m * k + (turns_a ? j * m + row : row * k + j)],
                y = right[batches[batch] * k * n + (turns_b ? column * k + j : j * n + column)];
            sum += x.value * y.value, magnitude += std::fabs(x.value * y.value);
            carried += std::fabs(x.value) * y.error + x.error * (std::fabs(y.value) + y.error);
        }
        const Num total(sum, carried + summation_error(k + 1, magnitude + carried, unit, ulp()));
        return op.node.inputs.size() > 2 ? total + op[2][column] : total;
    });
}

// The second output is the log of each row's sum of exponentials.
Outputs softmax(const Operation &op) {
    const int64_t length = op.dims(0)[op.axis()], stride = volume(op.dims(0), op.axis() + 1);
    Nums dst = op[0], statistics(dst.size() / length);
    for (size_t row = 0; row < statistics.size(); ++row) {
        const auto at = [&](int64_t i) -> Num & {
            return dst[(row / stride * length + i) * stride + row % stride];
        };
        double row_max = -INFINITY;
        for (int64_t i = 0; i < length; ++i) row_max = std::max(row_max, at(i).value);
        if (row_max == -INFINITY) {
            for (int64_t i = 0; i < length; ++i) at(i) = 0;
            continue;
        }
        const Num shift = running_max(row_max, length);
        Sum row_sum;
        for (int64_t i = 0; i < length; ++i) row_sum += at(i) = exp(at(i) - shift);
        for (int64_t i = 0; i < length; ++i) at(i) = at(i) / row_sum.total();
        statistics[row] = shift + log(row_sum.total());
    }
    return {dst, statistics};
}

// Attention sums a row's terms as it does weights: in a GEMM, whose operands have the queries'
// type.
Outputs softmax_backward(const Operation &op) {
    Dims of_rows = op.dims(0);
    of_rows[op.axis()] = 1;
    const Dims rows = covering(of_rows, op.dims(0));
    const Type type = op.g.is_attention ? op.g.type : f32;
    std::vector<Sum> sums(volume(of_rows));
    for (size_t i = 0; i < rows.size(); ++i)
        sums[rows[i]] += passed_on(op.g, type, op[0][i] * op[1][i]);
    return each_element(op,
                        [&](size_t i) { return op[1][i] * (op[0][i] - sums[rows[i]].total()); });
}

Outputs reduce(const Operation &op) {
    Dims kept = op.dims(0);
    for (double axis : op.numbers(ATTR(axes))) kept[op.from_front(axis)] = 1;
    std::vector<Sum> sums(volume(kept));
    const Dims targets = covering(kept, op.dims(0));
    for (size_t i = 0; i < targets.size(); ++i) sums[targets[i]] += op[0][i];
    const double count = op.node.kind == OP(reduce_mean) ? targets.size() / sums.size() : 1;
    return each_element(op, [&](size_t i) { return sums[i].total() / count; });
}

// Along the last axis.
Outputs rms_norm(const Operation &op) {
    const size_t length = op.dims(0).back();
    std::vector<Sum> squares(op[0].size() / length);
    for (size_t i = 0; i < op[0].size(); ++i) squares[i / length] += op[0][i] * op[0][i];
    return each_element(op, [&](size_t i) {
        const Num mean = inexact(squares[i / length].total() / double(length));
        const Num normal = op[0][i] * (1 / sqrt(mean + op.number(ATTR(epsilon))));
        return op.node.inputs.size() > 1 ? normal * op[1][i % length] : normal;
    });
}

Outputs transpose(const Operation &op) {
    const Dims from = op.dims(0), to = op.dst_dims();
    const Values order = op.numbers(ATTR(order));
    return each_element(op, [&](size_t i) {
        int64_t source = 0;
        for (size_t axis = 0; axis < to.size(); ++axis)
            source += i / volume(to, axis + 1) % to[axis] * volume(from, order[axis] + 1);
        return op[0][source];
    });
}

Outputs concat(const Operation &op) {
    Nums dst;
    for (int64_t outer = 0; outer < volume(op.dims(0), 0, op.axis()); ++outer)
        for (size_t input = 0; input < op.node.inputs.size(); ++input) {
            const int64_t length = volume(op.dims(input), op.axis());
            const auto start = op[input].begin() + outer * length;
            dst.insert(dst.end(), start, start + length);
        }
    return {dst};
}

// The data of a Gather or Scatter, as rows of `extent` slices that each have `inner` elements.
struct Slices {
    explicit Slices(const Operation &op)
        : indices(op[1]), axis(op.from_front(op.number(ATTR(axis)))), extent(op.dims(0)[axis]),
          inner(volume(op.dims(0), axis + 1)) {}

    // The place in the data of element `i` of the slices, if it has one.
    std::optional<int64_t> place(int64_t i) const {
        const int64_t count = indices.size(), index = indices[i / inner % count].value;
        if (index < 0 || index >= extent) return {};
        return (i / inner / count * extent + index) * inner + i % inner;
    }

    const Nums &indices;
    const int64_t axis, extent, inner;
};

Outputs gather(const Operation &op) {
    const Slices slices(op);
    return each_element(op,
                        [&](size_t i) { return slices.place(i) ? op[0][*slices.place(i)] : 0; });
}

Outputs scatter(const Operation &op) {
    const Slices slices(op);
    Nums dst = op[0];
    for (size_t i = 0; i < op[2].size(); ++i)
        if (const auto place = slices.place(i)) dst[*place] = op[2][i];
    return {dst};
}

using Formula = Outputs (*)(const Operation &);

Formula formula_of(Kind kind) {
    if (unary_ops.count(kind)) return unary;
    if (binary_ops.count(kind)) return binary_op;
    if (kind == gather_kind) return gather;
    if (kind == scatter_kind) return scatter;
    switch (kind) {
    case OP(batch_norm_inference): return batch_norm_inference;
    case OP(bias_add): return bias_add;
    case OP(concat): return concat;
    case OP(dequantize):
    case OP(dynamic_dequantize): return dequantize;
    case OP(quantize):
    case OP(dynamic_quantize): return quantize;
    case OP(dropout): return dropout;
    case OP(gen_index): return gen_index;
    case OP(matmul): return matmul;
    case OP(reduce_mean):
    case OP(reduce_sum): return reduce;
    case OP(reorder):
    case OP(static_reshape):
    case OP(type_cast): return copy;
    case OP(rms_norm): return rms_norm;
    case OP(select): return select;
    case OP(softmax): return softmax;
    case OP(softmax_backward): return softmax_backward;
    case OP(static_transpose): return transpose;
    default: return nullptr;
    }
}

Outputs borrow(const Operation &op, const Tensors &borrowed) {
    for (Id id : op.node.inputs)
        if (common_granule(op.values[id]) == 0)
            throw std::logic_error("kind " + text(op.node.kind) +
                                   " needs a formula for this input");
    // The drawn values' sums of products are exact.
    const Kind kind = op.node.kind;
    const bool is_exact =
        (kind >= OP(convolution) && kind <= OP(conv_transpose_backward_weights)) ||
        kind == OP(max_pool) || kind == OP(reduce_max) || kind == OP(reduce_min);
    Outputs outputs;
    for (Id id : op.node.outputs) {
        const Values &values = borrowed.at(id);
        const double error = is_exact ? 0 : f32_slack(values);
        outputs.emplace_back();
        for (double value : values) outputs.back().emplace_back(value, error);
    }
    return outputs;
}

} // namespace

double f32_slack(const Values &results) {
    double largest = 1;
    for (double value : results) largest = std::fmax(largest, std::fabs(value));
    return 32 * epsilon(f32) * largest;
}

Tensors borrowed_from(const Graph &g, const Tensors &in_f32) {
    Tensors borrowed;
    for (const Node &node : g.nodes)
        if (!formula_of(node.kind))
            for (Id id : node.outputs) borrowed[id] = in_f32.at(id);
    return borrowed;
}

std::map<int, Nums> reference(const Graph &g, const Tensors &borrowed) {
    std::vector<Nums> values;
    for (const Edge &edge : g.edges) values.emplace_back(edge.values.begin(), edge.values.end());
    // An op's outputs were drawn after its inputs, whatever the order of the ops.
    std::vector<Node> nodes = g.nodes;
    std::sort(nodes.begin(), nodes.end(), [](auto &a, auto &b) { return a.outputs < b.outputs; });
    std::set<Id> read;
    for (const Node &node : nodes) read.insert(node.inputs.begin(), node.inputs.end());

    std::map<int, Nums> results;
    for (const Node &node : nodes) {
        const Operation op{g, node, values};
        const Formula formula = formula_of(node.kind);
        const Outputs outputs = formula ? formula(op) : borrow(op, borrowed);
        for (size_t i = 0; i < node.outputs.size(); ++i) {
            const Id id = node.outputs[i];
            if (!read.count(id))
                results[id] = outputs[i];
            else
                for (Num x : outputs[i]) values[id].push_back(passed_on(g, g.edges[id].type, x));
        }
    }
    return results;
}
