// The Graph API on the caller's own OpenCL objects, in C++.

#ifndef ONEAPI_DNNL_DNNL_GRAPH_OCL_HPP
#define ONEAPI_DNNL_DNNL_GRAPH_OCL_HPP

#include "oneapi/dnnl/dnnl_graph.hpp"
#include "oneapi/dnnl/dnnl_graph_ocl.h"
#include "oneapi/dnnl/dnnl_ocl.hpp"

namespace dnnl {
namespace graph {
namespace ocl_interop {

inline allocator make_allocator(dnnl_graph_ocl_allocate_f ocl_malloc,
                                dnnl_graph_ocl_deallocate_f ocl_free) {
    return allocator(glue::make(dnnl_graph_ocl_interop_allocator_create, ocl_malloc, ocl_free));
}

inline engine make_engine_with_allocator(cl_device_id device, cl_context context,
                                         const allocator &alloc) {
    return engine(
        glue::make(dnnl_graph_ocl_interop_make_engine_with_allocator, device, context, alloc));
}
inline engine make_engine_with_allocator(cl_device_id device, cl_context context,
                                         const allocator &alloc,
                                         const std::vector<uint8_t> &cache_blob) {
    return engine(glue::make(dnnl_graph_ocl_interop_make_engine_from_cache_blob_with_allocator,
                             device, context, alloc, cache_blob.size(), cache_blob));
}

/// The caller releases the event.
inline cl_event execute(compiled_partition &compiled, stream &astream,
                        const std::vector<tensor> &inputs, std::vector<tensor> &outputs,
                        const tensor &scratchpad, const std::vector<cl_event> &deps = {}) {
    auto ins = glue::handles_of<const_dnnl_graph_tensor_t>(inputs);
    auto outs = glue::handles_of<const_dnnl_graph_tensor_t>(outputs);
    return glue::fetch<cl_event>(dnnl_graph_ocl_interop_compiled_partition_execute_v2, compiled,
                                 astream, ins.size(), ins.data(), outs.size(), outs.data(),
                                 scratchpad.get(true), deps, deps.size());
}
inline cl_event execute(compiled_partition &compiled, stream &astream,
                        const std::vector<tensor> &inputs, std::vector<tensor> &outputs,
                        const std::vector<cl_event> &deps = {}) {
    return execute(compiled, astream, inputs, outputs, tensor(), deps);
}

} // namespace ocl_interop
} // namespace graph
} // namespace dnnl

#endif
