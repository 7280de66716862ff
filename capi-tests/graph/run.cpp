#include "run.hpp"

#include <set>
#include <stdexcept>

#include "oneapi/dnnl/dnnl_graph.hpp"

namespace {

using namespace dnnl::graph;
using Logical = logical_tensor;

Type stored_type(const Logical &logical) {
    const Type type = Type(logical.get_data_type());
    return type == dnnl_boolean ? u8 : type;
}

Dims strides_of(const Edge &edge) {
    Dims strides(edge.dims.size(), 1);
    int64_t next = 1;
    for (auto axis = edge.layout.order.rbegin(); axis != edge.layout.order.rend(); ++axis) {
        strides[*axis] = next;
        next *= edge.dims[*axis] + (edge.layout.slack.empty() ? 0 : edge.layout.slack[*axis]);
    }
    return strides;
}

// Of each element, in row-major order.
Dims offsets_of(const Logical &logical) {
    Dims offsets{0};
    const Dims dims = logical.get_dims(), strides = logical.get_strides();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
        Dims finer;
        for (int64_t offset : offsets)
            for (int64_t i = 0; i < dims[axis]; ++i) finer.push_back(offset + i * strides[axis]);
        offsets = finer;
    }
    return offsets;
}

void apply(op &made, const Setting &setting) {
    const auto name = op::attr(setting.name);
    const Values &list = setting.numbers;
    if (setting.name >= ATTR(auto_broadcast))
        made.set_attr(name, setting.text);
    else if (setting.name >= ATTR(exclude_pad))
        made.set_attr(name, list[0] != 0);
    else if (setting.name >= ATTR(axes))
        made.set_attr(name, Dims(list.begin(), list.end()));
    else if (setting.name >= ATTR(axis))
        made.set_attr(name, int64_t(list[0]));
    else if (setting.name == ATTR(scales))
        made.set_attr(name, std::vector<float>(list.begin(), list.end()));
    else
        made.set_attr(name, float(list[0]));
}

class Runner {
public:
    Runner(const Graph &graph, const Device &device, const Manner &manner)
        : graph_(graph), device_(device), manner_(manner), engine_(device.engine, true),
          stream_(device.stream, true) {}

    std::map<int, Values> results() {
        const std::vector<partition> partitions = divide();
        for (const partition &part : partitions) execute(part);
        if (manner_.fuses && partitions.size() > graph_.max_partitions)
            throw std::runtime_error("there are " + text(partitions.size()) + " partitions");
        std::map<int, Values> results;
        for (const auto &[id, stored] : stored_) {
            const Bytes bytes = stored.storage ? stored.storage->read() : Bytes();
            if (manner_.widens ? graph_.edges[id].is_input : readers_.count(id)) continue;
            for (int64_t offset : offsets_of(stored.logical))
                results[id].push_back(load(stored_type(stored.logical), bytes.data(), offset));
        }
        return results;
    }

    size_t scratch() {
        const std::vector<partition> partitions = divide();
        if (partitions.size() != 1)
            throw std::runtime_error("there are " + text(partitions.size()) + " partitions");
        const partition &part = partitions[0];
        return part.compile(part.get_input_ports(), part.get_output_ports(), engine_)
            .get_scratchpad_logical_tensor()
            .get_mem_size();
    }

private:
    struct Stored {
        Logical logical;
        std::shared_ptr<Guarded> storage;
        tensor handle;
    };

    Logical describe(const Edge &edge, bool is_compiled) const {
        const bool widens = manner_.widens && (edge.type == bf16 || edge.type == f16);
        const auto type = Logical::data_type(widens ? f32 : edge.type);
        auto property = Logical::property_type(edge.property);
        if (manner_.repeats && edge.is_input && !edge.property)
            property = Logical::property_type::constant;
        if (edge.dims.empty()) return {edge.id, type, 0, Logical::layout_type::strided, property};
        if (!edge.hides_dims) return {edge.id, type, edge.dims, strides_of(edge), property};
        // Only anyDNN promises that it chooses a layout which can be read.
        const bool is_open = is_compiled && edge.id % 2 && library_is_anydnn();
        return {edge.id, type, DNNL_GRAPH_UNKNOWN_NDIMS,
                is_open ? Logical::layout_type::any : Logical::layout_type::strided};
    }

    std::vector<partition> divide() {
        graph whole(engine_.get_kind());
        for (const Node &node : graph_.nodes) {
            op made(&node - graph_.nodes.data(), op::kind(node.kind), "drawn");
            for (Id id : node.inputs)
                made.add_input(describe(graph_.edges[id], false)), readers_.insert(id);
            for (Id id : node.outputs) made.add_output(describe(graph_.edges[id], false));
            for (const Setting &setting : node.settings) apply(made, setting);
            // A cast from f32 to f32 is malformed.
            if (manner_.widens && node.kind == OP(type_cast))
                made = op(&node - graph_.nodes.data(), op::kind::Reorder,
                          {describe(graph_.edges[node.inputs[0]], false)},
                          {describe(graph_.edges[node.outputs[0]], false)});
            whole.add_op(made);
        }
        whole.finalize();
        return whole.get_partitions(manner_.fuses ? partition::policy::fusion
                                                  : partition::policy::debug);
    }

    Stored allocate(const Logical &logical, const Values &values) const {
        Bytes bytes(logical.get_mem_size(), 0xff);
        const Dims offsets = offsets_of(logical);
        for (size_t i = 0; i < values.size(); ++i)
            store(stored_type(logical), bytes.data(), offsets[i], values[i]);
        if (logical.get_property_type() == Logical::property_type::host_scalar)
            return {logical, nullptr, tensor::make_scalar_tensor(logical, bytes.data())};
        const Desc desc = make_desc({int64_t(bytes.size())}, u8, {});
        const auto storage =
            std::make_shared<Guarded>(device_, desc.md.get(), bytes, device_.kind == dnnl_gpu, 0);
        void *handle = nullptr;
        CALL(dnnl_memory_get_data_handle, storage->memory(), &handle);
        return {logical, storage, tensor(logical, engine_, handle)};
    }

    void execute(const partition &part) {
        std::vector<Logical> inputs, outputs;
        std::vector<tensor> read, written;
        for (const Logical &port : part.get_input_ports()) {
            const Edge &edge = graph_.edges[port.get_id()];
            if (edge.is_input && !stored_.count(edge.id))
                stored_[edge.id] = allocate(describe(edge, true), edge.values);
            inputs.push_back(stored_.at(edge.id).logical),
                read.push_back(stored_.at(edge.id).handle);
        }
        for (const Logical &port : part.get_output_ports())
            outputs.push_back(describe(graph_.edges[port.get_id()], true));
        const compiled_partition compiled = part.compile(inputs, outputs, engine_);
        for (const Logical &port : outputs) {
            const Id id = port.get_id();
            const Logical logical = compiled.query_logical_tensor(id);
            if (logical.get_dims() != graph_.edges[id].dims)
                throw std::runtime_error("#" + text(id) + " is inferred as " +
                                         text(logical.get_dims()));
            stored_[id] = allocate(logical, {});
            for (auto [input, output] : compiled.get_inplace_ports())
                if (output == id && manner_.works_in_place && graph_.max_partitions == 1)
                    stored_[id] = {
                        logical, stored_[input].storage,
                        tensor(logical, engine_, stored_[input].handle.get_data_handle())};
            written.push_back(stored_[id].handle);
        }
        for (int round = 0; round <= manner_.repeats; ++round) {
            compiled.execute(stream_, read, written);
            stream_.wait();
        }
    }

    const Graph &graph_;
    const Device &device_;
    const Manner &manner_;
    dnnl::engine engine_;
    dnnl::stream stream_;
    std::map<Id, Stored> stored_;
    std::set<Id> readers_;
};

} // namespace

Answer run(const Graph &graph, const Device &device, const Manner &manner) {
    Answer answer;
    answer.problem = graph.describe();
    CALL(dnnl_graph_set_constant_tensor_cache, manner.repeats);
    try {
        answer.results = Runner(graph, device, manner).results();
    } catch (const dnnl::error &error) {
        answer.status = error.status;
    }
    return answer;
}

size_t scratch_of(const Graph &graph, const Device &device) {
    return Runner(graph, device, Manner{}).scratch();
}
