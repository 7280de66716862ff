// The edges of a graph, and the storage that they are given.

#ifndef ONEAPI_DNNL_CPP_GRAPH_TENSOR_HPP
#define ONEAPI_DNNL_CPP_GRAPH_TENSOR_HPP

#include "oneapi/dnnl/dnnl_common.hpp"
#include "oneapi/dnnl/dnnl_graph.h"

namespace dnnl {

ANYDNN_HANDLE_TRAITS(dnnl_graph_tensor);

namespace graph {

using engine = dnnl::engine;
using stream = dnnl::stream;
using fpmath_mode = dnnl::fpmath_mode;

template <typename T> struct graph_handle_traits : handle_traits<T> {};
using tensor_handle = handle<dnnl_graph_tensor_t, graph_handle_traits<dnnl_graph_tensor_t>>;

/// What is known of one edge of a graph. Ops that name the same id are connected.
class logical_tensor {
public:
    using dim = dnnl_dim_t;
    using dims = std::vector<dim>;

#include "oneapi/dnnl/cpp/enums/logical_tensor.inc"

    logical_tensor() = default;
    explicit logical_tensor(const dnnl_graph_logical_tensor_t &c_data) : data(c_data) {}
    /// Of unknown rank.
    logical_tensor(size_t tid, data_type dtype, layout_type ltype = layout_type::undef)
        : logical_tensor(tid, dtype, DNNL_GRAPH_UNKNOWN_NDIMS, ltype) {}
    /// Of unknown dims.
    logical_tensor(size_t tid, data_type dtype, int32_t ndims, layout_type ltype,
                   property_type ptype = property_type::undef)
        : data(glue::make(dnnl_graph_logical_tensor_init, tid, dtype, ndims, ltype, ptype)) {}
    /// A strided one is row-major. No dims make a scalar.
    logical_tensor(size_t tid, data_type dtype, const dims &adims, layout_type ltype,
                   property_type ptype = property_type::undef)
        : data(adims.empty()
                   ? glue::make(dnnl_graph_logical_tensor_init, tid, dtype, 0, ltype, ptype)
                   : glue::make(dnnl_graph_logical_tensor_init_with_dims, tid, dtype, adims.size(),
                                adims, ltype, ptype)) {}
    logical_tensor(size_t tid, data_type dtype, const dims &adims, const dims &strides,
                   property_type ptype = property_type::undef) {
        glue::require(strides.size() >= adims.size(), "there are fewer strides than dims");
        data = glue::make(dnnl_graph_logical_tensor_init_with_strides, tid, dtype, adims.size(),
                          adims, strides, ptype);
    }
    /// With an opaque layout.
    logical_tensor(size_t tid, data_type dtype, const dims &adims, size_t layout_id,
                   property_type ptype = property_type::undef)
        : logical_tensor(tid, dtype, adims, layout_type::opaque, ptype) {
        data.layout.layout_id = layout_id;
    }

    size_t get_id() const { return data.id; }
    data_type get_data_type() const { return data_type(data.data_type); }
    property_type get_property_type() const { return property_type(data.property); }
    layout_type get_layout_type() const { return layout_type(data.layout_type); }
    dims get_dims() const { return for_each_dim(data.dims); }
    dims get_strides() const {
        glue::require(get_layout_type() == layout_type::strided, "the layout is not strided");
        return for_each_dim(data.layout.strides);
    }
    size_t get_layout_id() const {
        glue::require(get_layout_type() == layout_type::opaque, "the layout is not opaque");
        return data.layout.layout_id;
    }
    size_t get_mem_size() const {
        return glue::fetch<size_t>(dnnl_graph_logical_tensor_get_mem_size, &data);
    }
    bool is_equal(const logical_tensor &other) const {
        return glue::fetch<uint8_t>(dnnl_graph_logical_tensor_is_equal, &data, &other.data) != 0;
    }

private:
    friend class op;
    friend class partition;
    friend class tensor;

    dims for_each_dim(const dim *values) const {
        glue::require(data.ndims >= 0, "the tensor's rank is not known");
        return dims(values, values + data.ndims);
    }

    dnnl_graph_logical_tensor_t data;
};

/// A logical tensor with storage on an engine.
class tensor : public tensor_handle {
public:
    using tensor_handle::handle;
    tensor() = default;
    tensor(const logical_tensor &lt, const engine &aengine, void *buffer)
        : tensor_handle(glue::make(dnnl_graph_tensor_create, &lt.data, aengine, buffer)) {}
    /// The engine's allocator provides the storage.
    tensor(const logical_tensor &lt, const engine &aengine)
        : tensor(lt, aengine, DNNL_MEMORY_ALLOCATE) {}
    static tensor make_scalar_tensor(const logical_tensor &lt, void *scalar) {
        return tensor(glue::make(dnnl_graph_tensor_create_scalar, &lt.data, scalar));
    }

    void *get_data_handle() const {
        return glue::fetch<void *>(dnnl_graph_tensor_get_data_handle, *this);
    }
    void set_data_handle(void *buffer) {
        glue::call(dnnl_graph_tensor_set_data_handle, *this, buffer);
    }
    engine get_engine() const { return glue::lent_engine(dnnl_graph_tensor_get_engine, *this); }
    logical_tensor get_logical_tensor() const {
        return logical_tensor(
            glue::fetch<dnnl_graph_logical_tensor_t>(dnnl_graph_tensor_get_logical_tensor, *this));
    }
};

} // namespace graph
} // namespace dnnl

#endif
