// Gets upstream oneDNN's answer to a graph, in the way that it handles best.
#include <algorithm>

#include "harness/apart.hpp"
#include "run.hpp"

namespace {

Setting &setting(Node &node, dnnl_graph_op_attr_t name) {
    return *std::find_if(node.settings.begin(), node.settings.end(),
                         [&](auto &it) { return it.name == name; });
}

// It lacks some ops, and mixes up the weights' dims in some data gradients. Others compute the
// same.
void replace_with_equal(Graph &g, Node &node) {
    const Dims dims = g.dims(node.inputs[0]);
    if (node.kind == OP(pow)) {
        node.kind = node.settings[0].numbers[0] == 2 ? OP(square) : OP(sqrt), node.settings = {};
    } else if (node.kind == OP(reciprocal)) {
        node.kind = OP(divide), node.inputs = {g.input(dims, 1, 1), node.inputs[0]};
    } else if (node.kind == OP(bias_add_backward)) {
        Dims axes = Layout::row_major(dims.size()).order;
        axes.erase(node.settings[0].text == "NCX" ? axes.begin() + 1 : axes.end() - 1);
        node.kind = OP(reduce_sum), node.settings = {{ATTR(axes), axes}};
    } else if (node.kind == OP(convolution_backward_data) ||
               node.kind == OP(conv_transpose_backward_data)) {
        if (node.kind == OP(convolution_backward_data) &&
            setting(node, ATTR(groups)).numbers[0] == 1)
            return;
        for (char &letter : setting(node, ATTR(weights_format)).text)
            if (letter != 'X') letter = letter == 'I' ? 'O' : 'I';
        node.kind =
            node.kind == OP(convolution_backward_data) ? OP(conv_transpose) : OP(convolution);
        if (node.settings.back().name == ATTR(dst_shape)) node.settings.pop_back();
    }
}

} // namespace

// It runs op by op, on row-major tensors whose dims it is told, and apart, since it may crash.
Answer upstream_answer(Graph g, const Device &device) {
    Answer answer{g.describe(), dnnl_runtime_error, "", {}}, made;
    for (Node &node : g.nodes) replace_with_equal(g, node);
    for (Edge &edge : g.edges)
        edge.layout = Layout::row_major(edge.dims.size()), edge.hides_dims = false;
    if (succeeds_apart([&] { return made = run(g, device, op_by_op_in_f32), true; }, made))
        answer.status = made.status, answer.results = made.results;
    return answer;
}
