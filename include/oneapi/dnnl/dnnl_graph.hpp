// The Graph API in C++. The C headers describe each call.

#ifndef ONEAPI_DNNL_DNNL_GRAPH_HPP
#define ONEAPI_DNNL_DNNL_GRAPH_HPP

#include <limits> // Callers count on getting it from here.

#include "oneapi/dnnl/cpp/graph/partition.hpp"

namespace dnnl {

ANYDNN_HANDLE_TRAITS(dnnl_graph_allocator);
ANYDNN_HANDLE_TRAITS(dnnl_graph_graph);

namespace graph {

#include "oneapi/dnnl/cpp/enums/graph.inc"

DNNL_DEFINE_BITMASK_OPS(graph_dump_mode)

using allocator_handle =
    handle<dnnl_graph_allocator_t, graph_handle_traits<dnnl_graph_allocator_t>>;
using graph_handle = handle<dnnl_graph_graph_t, graph_handle_traits<dnnl_graph_graph_t>>;

class allocator : public allocator_handle {
public:
    using allocator_handle::handle;
    allocator(dnnl_graph_host_allocate_f host_malloc, dnnl_graph_host_deallocate_f host_free)
        : allocator_handle(glue::make(dnnl_graph_allocator_create, host_malloc, host_free)) {}
    /// The library's own.
    allocator() : allocator(nullptr, nullptr) {}
};

inline engine make_engine_with_allocator(engine::kind kind, size_t index, const allocator &alloc) {
    return engine(glue::make(dnnl_graph_make_engine_with_allocator, kind, index, alloc));
}

/// Takes ops until it is finalized, and is then divided into partitions.
class graph : public graph_handle {
public:
    graph(engine::kind engine_kind)
        : graph_handle(glue::make(dnnl_graph_graph_create, engine_kind)) {}
    graph(engine::kind engine_kind, fpmath_mode mode)
        : graph_handle(glue::make(dnnl_graph_graph_create_with_fpmath_mode, engine_kind, mode)) {}

    void set_fpmath_mode(fpmath_mode mode, bool apply_to_int = false) {
        glue::call(dnnl_graph_graph_set_fpmath_mode, *this, mode, apply_to_int);
    }
    void get_fpmath_mode(fpmath_mode &mode, bool &apply_to_int) const {
        dnnl_fpmath_mode_t c_mode;
        apply_to_int = glue::fetch<int>(dnnl_graph_graph_get_fpmath_mode, *this, &c_mode) != 0;
        mode = fpmath_mode(c_mode);
    }

    status add_op(const op &aop, bool allow_exception = true) {
        const dnnl_status_t code = glue::status_of(dnnl_graph_add_op, *this, aop);
        if (allow_exception) glue::check(code);
        return status(code);
    }
    void finalize() { glue::call(dnnl_graph_graph_finalize, *this); }
    bool is_finalized() const {
        return glue::fetch<uint8_t>(dnnl_graph_graph_is_finalized, *this) != 0;
    }

    /// In an order in which they can run.
    std::vector<partition> get_partitions(partition::policy policy = partition::policy::fusion) {
        if (!is_finalized()) DNNL_THROW_ERROR(dnnl_invalid_graph, "the graph is not finalized");
        glue::call(dnnl_graph_graph_filter, *this, policy);
        std::vector<dnnl_graph_partition_t> parts(
            glue::fetch<size_t>(dnnl_graph_graph_get_partition_num, *this));
        if (!parts.empty())
            glue::call(dnnl_graph_graph_get_partitions, *this, parts.size(), parts.data());
        return std::vector<partition>(parts.begin(), parts.end());
    }
};

inline void set_compiled_partition_cache_capacity(int capacity) {
    glue::call(dnnl_graph_set_compiled_partition_cache_capacity, capacity);
}
inline int get_compiled_partition_cache_capacity() {
    return glue::fetch<int>(dnnl_graph_get_compiled_partition_cache_capacity);
}
inline void set_constant_tensor_cache(int flag) {
    glue::call(dnnl_graph_set_constant_tensor_cache, flag);
}
inline int get_constant_tensor_cache() {
    return glue::fetch<int>(dnnl_graph_get_constant_tensor_cache);
}
inline void set_constant_tensor_cache_capacity(engine::kind kind, size_t size) {
    glue::call(dnnl_graph_set_constant_tensor_cache_capacity, kind, size);
}
inline size_t get_constant_tensor_cache_capacity(engine::kind kind) {
    return glue::fetch<size_t>(dnnl_graph_get_constant_tensor_cache_capacity, kind);
}
inline status set_dump_mode(graph_dump_mode modes) {
    return status(glue::status_of(dnnl_graph_set_dump_mode, modes));
}

} // namespace graph
} // namespace dnnl

#endif
