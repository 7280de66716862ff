#include "graph.hpp"

#include <cmath>

Id Graph::output(const Dims &dims, Type own) {
    Layout layout = Layout::row_major(dims.size());
    if (c.one_in(3) && bits(own == dnnl_boolean ? u8 : own) >= 8)
        for (size_t i = dims.size(); i > 1; --i)
            std::swap(layout.order[i - 1], layout.order[c.range(0, i - 1)]);
    if (c.one_in(6) && own != u4 && own != s4)
        for (size_t i = 0; i < dims.size(); ++i) layout.slack.push_back(c.range(0, 2));
    edges.push_back({edges.size(), dims, own, layout, {}});
    edges.back().hides_dims = c.one_in(2);
    return edges.size() - 1;
}

Id Graph::typed_input(const Dims &dims, Type own, double low, double high) {
    Edge &edge = edges[output(dims, own)];
    edge.is_input = true, edge.hides_dims = false;
    const double steps = own == dnnl_boolean || is_integer(own) ? 1 : 8;
    for (int64_t i = 0; i < volume(dims) && !max_scratch; ++i) {
        const double value = c.range(std::ceil(low * steps), std::floor(high * steps)) / steps;
        edge.values.push_back(steps == 1 ? value : round_to(own, value));
    }
    return edges.size() - 1;
}

Id Graph::host_scalar(Type own, double value) {
    const Id id = typed_input({}, own, value, value);
    edges[id].property = dnnl_graph_tensor_property_host_scalar;
    return id;
}

Id Graph::add(Kind kind, const Ids &inputs, const Dims &dims, const Settings &settings, Type own) {
    const Id id = output(dims, own == no_type ? edges[inputs[0]].type : own);
    nodes.push_back({kind, inputs, {id}, settings});
    return id;
}

Id Graph::reshape(Id src, const Dims &dims) {
    return add(OP(static_reshape), {src}, dims, {{ATTR(shape), dims}, {ATTR(special_zero), 0.0}});
}

Id Graph::transpose(Id src, const Dims &order) {
    Dims turned;
    for (int64_t axis : order) turned.push_back(dims(src)[axis]);
    return add(OP(static_transpose), {src}, turned, {{ATTR(order), order}});
}

Dims Graph::shape(int min_rank, int max_rank) {
    Dims dims(c.range(min_rank, max_rank));
    for (int64_t &dim : dims) dim = c.range(1, 5);
    if (!dims.empty()) dims[c.range(0, dims.size() - 1)] = c.pick({2, 7, 8, 40});
    return dims;
}

std::string Graph::describe() const {
    std::string lines;
    const auto list = [&](const Ids &ids) {
        for (Id id : ids)
            lines += " #" + text(edges[id].id) + ":" + text(edges[id].dims) + ":type" +
                     text(edges[id].type) + ":" + edges[id].layout.name();
    };
    for (const Node &node : nodes) {
        lines += "\n  kind " + text(node.kind);
        list(node.inputs);
        lines += " ->";
        list(node.outputs);
        for (const Setting &setting : node.settings) {
            lines += " attr" + text(setting.name) + "=" + setting.text;
            for (double number : setting.numbers) lines += text(number) + ",";
        }
    }
    return lines;
}
