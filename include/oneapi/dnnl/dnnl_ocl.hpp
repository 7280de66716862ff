// Shares devices, queues, memory and events with the caller's own OpenCL code, in C++.

#ifndef ONEAPI_DNNL_DNNL_OCL_HPP
#define ONEAPI_DNNL_DNNL_OCL_HPP

#include "oneapi/dnnl/dnnl.hpp"
#include "oneapi/dnnl/dnnl_ocl.h"

namespace dnnl {
namespace ocl_interop {

#include "oneapi/dnnl/cpp/enums/ocl.inc"

inline engine make_engine(cl_device_id device, cl_context context) {
    return engine(glue::make(dnnl_ocl_interop_engine_create, device, context));
}
inline engine make_engine(cl_device_id device, cl_context context,
                          const std::vector<uint8_t> &cache_blob) {
    return engine(glue::make(dnnl_ocl_interop_engine_create_from_cache_blob, device, context,
                             cache_blob.size(), cache_blob));
}
inline std::vector<uint8_t> get_engine_cache_blob_id(cl_device_id device) {
    return glue::fetch_all<uint8_t, size_t>(dnnl_ocl_interop_engine_get_cache_blob_id, device);
}
inline std::vector<uint8_t> get_engine_cache_blob(const engine &aengine) {
    return glue::fetch_all<uint8_t, size_t>(dnnl_ocl_interop_engine_get_cache_blob, aengine);
}
inline cl_context get_context(const engine &aengine) {
    return glue::fetch<cl_context>(dnnl_ocl_interop_engine_get_context, aengine);
}
inline cl_device_id get_device(const engine &aengine) {
    return glue::fetch<cl_device_id>(dnnl_ocl_interop_get_device, aengine);
}

inline stream make_stream(const engine &aengine, cl_command_queue queue) {
    return stream(glue::make(dnnl_ocl_interop_stream_create, aengine, queue));
}
inline cl_command_queue get_command_queue(const stream &astream) {
    return glue::fetch<cl_command_queue>(dnnl_ocl_interop_stream_get_command_queue, astream);
}

/// With no `handles`, the library allocates the storage.
inline memory make_memory(const memory::desc &md, const engine &aengine, memory_kind kind,
                          std::vector<void *> handles = {}) {
    if (handles.empty())
        handles.assign(static_cast<size_t>(md.get_num_handles()), DNNL_MEMORY_ALLOCATE);
    return memory(glue::make(dnnl_ocl_interop_memory_create_v2, md, aengine, kind, handles.size(),
                             handles.data()));
}
inline memory make_memory(const memory::desc &md, const engine &aengine, memory_kind kind,
                          void *buffer) {
    return make_memory(md, aengine, kind, std::vector<void *>(1, buffer));
}
inline memory make_memory(const memory::desc &md, const engine &aengine,
                          std::vector<cl_mem> mem_objects) {
    return memory(md, aengine, std::vector<void *>(mem_objects.begin(), mem_objects.end()));
}
inline memory make_memory(const memory::desc &md, const engine &aengine, cl_mem mem_object) {
    return make_memory(md, aengine, memory_kind::buffer, mem_object);
}
inline memory_kind get_memory_kind(const memory &amemory) {
    return memory_kind(glue::fetch<dnnl_ocl_interop_memory_kind_t>(
        dnnl_ocl_interop_memory_get_memory_kind, amemory));
}
inline cl_mem get_mem_object(const memory &amemory) {
    return glue::fetch<cl_mem>(dnnl_ocl_interop_memory_get_mem_object, amemory);
}
inline void set_mem_object(memory &amemory, cl_mem mem_object) {
    glue::call(dnnl_ocl_interop_memory_set_mem_object, amemory, mem_object);
}

/// The caller releases the event, which is null on an in-order stream.
inline cl_event execute(const primitive &aprimitive, const stream &astream,
                        const std::unordered_map<int, memory> &args,
                        const std::vector<cl_event> &deps = {}) {
    return glue::fetch<cl_event>(dnnl_ocl_interop_primitive_execute, aprimitive, astream,
                                 args.size(), glue::exec_args(args, false), deps, deps.size());
}

} // namespace ocl_interop
} // namespace dnnl

#endif
