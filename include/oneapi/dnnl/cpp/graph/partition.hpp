// The parts of a graph that are compiled and run as one.

#ifndef ONEAPI_DNNL_CPP_GRAPH_PARTITION_HPP
#define ONEAPI_DNNL_CPP_GRAPH_PARTITION_HPP

#include <utility>

#include "oneapi/dnnl/cpp/graph/op.hpp"

namespace dnnl {

ANYDNN_HANDLE_TRAITS(dnnl_graph_partition);
ANYDNN_HANDLE_TRAITS(dnnl_graph_compiled_partition);

namespace graph {

using partition_handle =
    handle<dnnl_graph_partition_t, graph_handle_traits<dnnl_graph_partition_t>>;
using compiled_partition_handle =
    handle<dnnl_graph_compiled_partition_t, graph_handle_traits<dnnl_graph_compiled_partition_t>>;

class compiled_partition : public compiled_partition_handle {
public:
    compiled_partition() = default;
    /// Takes ownership.
    compiled_partition(dnnl_graph_compiled_partition_t compiled)
        : compiled_partition_handle(compiled) {}

    /// A port, with the dims and the layout that compiling gave it.
    logical_tensor query_logical_tensor(size_t tid) const {
        return logical_tensor(glue::fetch<dnnl_graph_logical_tensor_t>(
            dnnl_graph_compiled_partition_query_logical_tensor, *this, tid));
    }
    logical_tensor get_scratchpad_logical_tensor() const {
        return logical_tensor(glue::fetch<dnnl_graph_logical_tensor_t>(
            dnnl_graph_compiled_partition_get_scratchpad_logical_tensor, *this));
    }
    /// The ids of each input and output that may share storage.
    std::vector<std::pair<size_t, size_t>> get_inplace_ports() const {
        size_t count = 0;
        const auto pairs = glue::fetch<const dnnl_graph_inplace_pair_t *>(
            dnnl_graph_compiled_partition_get_inplace_ports, *this, &count);
        std::vector<std::pair<size_t, size_t>> ports;
        for (size_t i = 0; i < count; i++)
            ports.emplace_back(pairs[i].input_id, pairs[i].output_id);
        return ports;
    }

    void execute(stream &astream, const std::vector<tensor> &inputs,
                 const std::vector<tensor> &outputs, const tensor &scratchpad = tensor()) const {
        auto ins = glue::handles_of<const_dnnl_graph_tensor_t>(inputs);
        auto outs = glue::handles_of<const_dnnl_graph_tensor_t>(outputs);
        glue::call(dnnl_graph_compiled_partition_execute_v2, *this, astream, ins.size(), ins.data(),
                   outs.size(), outs.data(), scratchpad.get(true));
    }
};

class partition : public partition_handle {
public:
#include "oneapi/dnnl/cpp/enums/partition.inc"

    partition() = default;
    /// Takes ownership.
    partition(dnnl_graph_partition_t part) : partition_handle(part) {}
    partition(const op &aop, engine::kind ekind)
        : partition_handle(glue::make(dnnl_graph_partition_create_with_op, aop, ekind)) {}

    size_t get_id() const { return glue::fetch<size_t>(dnnl_graph_partition_get_id, *this); }
    bool is_supported() const {
        return glue::fetch<uint8_t>(dnnl_graph_partition_is_supported, *this) != 0;
    }
    engine::kind get_engine_kind() const {
        return engine::kind(
            glue::fetch<dnnl_engine_kind_t>(dnnl_graph_partition_get_engine_kind, *this));
    }
    size_t get_ops_num() const {
        return glue::fetch<size_t>(dnnl_graph_partition_get_op_num, *this);
    }
    std::vector<size_t> get_ops() const {
        std::vector<size_t> ids(get_ops_num());
        glue::call(dnnl_graph_partition_get_ops, *this, ids.size(), ids.data());
        return ids;
    }
    std::vector<logical_tensor> get_input_ports() const {
        return ports(dnnl_graph_partition_get_input_ports_num,
                     dnnl_graph_partition_get_input_ports);
    }
    std::vector<logical_tensor> get_output_ports() const {
        return ports(dnnl_graph_partition_get_output_ports_num,
                     dnnl_graph_partition_get_output_ports);
    }

    compiled_partition compile(const std::vector<logical_tensor> &inputs,
                               const std::vector<logical_tensor> &outputs,
                               const engine &aengine) const {
        glue::require(is_supported(), "the partition is not supported, so it cannot be compiled");
        compiled_partition compiled(glue::make(dnnl_graph_compiled_partition_create, *this));
        auto ins = addresses(inputs), outs = addresses(outputs);
        glue::call(dnnl_graph_partition_compile, *this, compiled, ins.size(), ins.data(),
                   outs.size(), outs.data(), aengine);
        return compiled;
    }

private:
    template <typename Count, typename List>
    std::vector<logical_tensor> ports(Count count, List list) const {
        std::vector<dnnl_graph_logical_tensor_t> found(glue::fetch<size_t>(count, *this));
        if (!found.empty()) glue::call(list, *this, found.size(), found.data());
        return std::vector<logical_tensor>(found.begin(), found.end());
    }
    static std::vector<const dnnl_graph_logical_tensor_t *>
    addresses(const std::vector<logical_tensor> &tensors) {
        std::vector<const dnnl_graph_logical_tensor_t *> listed;
        for (const logical_tensor &each : tensors) listed.push_back(&each.data);
        return listed;
    }
};

} // namespace graph
} // namespace dnnl

#endif
