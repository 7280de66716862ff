// The nodes of a graph.

#ifndef ONEAPI_DNNL_CPP_GRAPH_OP_HPP
#define ONEAPI_DNNL_CPP_GRAPH_OP_HPP

#include "oneapi/dnnl/cpp/graph/tensor.hpp"

namespace dnnl {

ANYDNN_HANDLE_TRAITS(dnnl_graph_op);

namespace graph {

using op_handle = handle<dnnl_graph_op_t, graph_handle_traits<dnnl_graph_op_t>>;
template <bool B> using req = typename std::enable_if<B, bool>::type;

class op : public op_handle {
public:
#include "oneapi/dnnl/cpp/enums/op.inc"

    op(size_t id, kind akind, const std::string &verbose_name = "")
        : op_handle(glue::make(dnnl_graph_op_create, id, akind, verbose_name.c_str())) {}
    op(size_t id, kind akind, const std::vector<logical_tensor> &inputs,
       const std::vector<logical_tensor> &outputs, const std::string &verbose_name = "")
        : op(id, akind, verbose_name) {
        add_inputs(inputs);
        add_outputs(outputs);
    }

    void add_input(const logical_tensor &input) {
        glue::call(dnnl_graph_op_add_input, *this, &input.data);
    }
    void add_output(const logical_tensor &output) {
        glue::call(dnnl_graph_op_add_output, *this, &output.data);
    }
    void add_inputs(const std::vector<logical_tensor> &inputs) {
        for (const logical_tensor &input : inputs) add_input(input);
    }
    void add_outputs(const std::vector<logical_tensor> &outputs) {
        for (const logical_tensor &output : outputs) add_output(output);
    }

    /// `T` is `int64_t`, `float`, a vector of either, `bool` or `std::string`.
    template <typename T> op &set_attr(attr name, const T &value) {
        store(name, &value);
        return *this;
    }

private:
    // By pointer, so that no other type converts to one of these.
    void store(attr name, const int64_t *value) {
        glue::call(dnnl_graph_op_set_attr_s64, *this, name, value, 1);
    }
    void store(attr name, const float *value) {
        glue::call(dnnl_graph_op_set_attr_f32, *this, name, value, 1);
    }
    void store(attr name, const std::vector<int64_t> *values) {
        glue::call(dnnl_graph_op_set_attr_s64, *this, name, *values, values->size());
    }
    void store(attr name, const std::vector<float> *values) {
        glue::call(dnnl_graph_op_set_attr_f32, *this, name, *values, values->size());
    }
    void store(attr name, const bool *value) {
        const uint8_t byte = *value;
        glue::call(dnnl_graph_op_set_attr_bool, *this, name, &byte, 1);
    }
    void store(attr name, const std::string *text) {
        glue::call(dnnl_graph_op_set_attr_str, *this, name, text->c_str(), text->size());
    }
};

} // namespace graph
} // namespace dnnl

#endif
