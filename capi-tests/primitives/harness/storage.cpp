#include "harness/storage.hpp"

#include <CL/cl.h>

#include <algorithm>
#include <stdexcept>

namespace {

// A multiple of every device's alignment for sub-buffers.
constexpr size_t guard_size = 4096;
constexpr int usm_kind = 0;
constexpr uint8_t guard_byte = 0xff; // NaN in most types, so that a stray read shows too

Memory try_create(const Device &device, Md md, void *handle, bool as_usm, dnnl_status_t &status) {
    using CreateWithKind = dnnl_status_t(dnnl_memory_t *, Md, dnnl_engine_t, int, void *);
    dnnl_memory_t memory = nullptr;
    status = as_usm ? symbol<CreateWithKind>("dnnl_ocl_interop_memory_create")(
                          &memory, md, device.engine, usm_kind, handle)
                    : dnnl_memory_create(&memory, md, device.engine, handle);
    return status == dnnl_success ? Memory(memory, dnnl_memory_destroy) : nullptr;
}

Memory create(const Device &device, Md md, void *handle, bool as_usm) {
    dnnl_status_t status;
    const Memory memory = try_create(device, md, handle, as_usm, status);
    require(status, "creating memory");
    return memory;
}

std::shared_ptr<_cl_mem> sub_buffer(void *buffer, size_t start, size_t size) {
    const cl_buffer_region region{start, size};
    cl_int error = 0;
    const cl_mem part =
        clCreateSubBuffer(cl_mem(buffer), 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &error);
    if (error) throw std::runtime_error("clCreateSubBuffer gave " + std::to_string(error));
    return {part, clReleaseMemObject};
}

} // namespace

Device::Device(dnnl_engine_kind_t kind, StorageKind storage) : kind(kind), storage(storage) {
    CALL(dnnl_engine_create, &engine, kind, 0);
    CALL(dnnl_stream_create, &stream, engine, dnnl_stream_default_flags);
    const Desc data = make_desc({1}, f64, {});
    dnnl_primitive_desc_t pd = nullptr;
    has_f64 = dnnl_eltwise_forward_primitive_desc_create(
                  &pd, engine, dnnl_forward_inference, dnnl_eltwise_abs, data.md.get(),
                  data.md.get(), 0, 0, nullptr) == dnnl_success;
    dnnl_primitive_desc_destroy(pd);
}

Device::~Device() {
    dnnl_stream_wait(stream);
    dnnl_stream_destroy(stream);
    dnnl_engine_destroy(engine);
}

void *Device::queue() const {
    void *queue = nullptr;
    const char *name = "dnnl_ocl_interop_stream_get_command_queue";
    require(symbol<dnnl_status_t(dnnl_stream_t, void **)>(name)(stream, &queue), name);
    return queue;
}

bool Device::has_pointers() const {
    dnnl_status_t status;
    try_create(*this, make_desc({1}, u8, {}).md.get(), DNNL_MEMORY_NONE, kind == dnnl_gpu, status);
    return status != dnnl_unimplemented;
}

Region region_of(const Memory &memory, bool is_usm) {
    Region region{nullptr, is_usm};
    CALL(dnnl_memory_get_data_handle, memory.get(), &region.handle);
    return region;
}

Memory allocate_if_room(const Device &device, Md md, bool as_usm) {
    dnnl_status_t status;
    const Memory memory = try_create(device, md, DNNL_MEMORY_ALLOCATE, as_usm, status);
    if (status != dnnl_out_of_memory) require(status, "creating memory");
    return memory;
}

Guarded::Guarded(const Device &device, Md md, const Bytes &contents, bool as_usm, size_t shift)
    : size_(contents.size()) {
    const bool on_gpu = device.kind == dnnl_gpu;
    is_usm_ = as_usm &= on_gpu;
    const bool as_buffer = on_gpu && !as_usm;
    start_ = guard_size + (as_buffer ? 0 : shift);
    const size_t total = start_ + size_ + guard_size;
    allocation_ =
        create(device, make_desc({int64_t(total)}, u8, {}).md.get(), DNNL_MEMORY_ALLOCATE, as_usm);
    with_mapped(allocation_.get(), 0, [&](uint8_t *data) {
        std::fill_n(data, total, guard_byte);
        std::copy(contents.begin(), contents.end(), data + start_);
    });
    void *handle = region_of(allocation_, as_usm).handle;
    if (size_ == 0)
        memory_ = create(device, md, DNNL_MEMORY_NONE, as_usm);
    else if (as_buffer)
        memory_ = create(device, md, sub_buffer(handle, start_, size_).get(), false);
    else
        memory_ = create(device, md, static_cast<uint8_t *>(handle) + start_, as_usm);
}

Region Guarded::contents() const {
    return {region_of(allocation_, is_usm_).handle, is_usm_, start_};
}

Words Guarded::words() const {
    Region region = contents();
    region.start -= start_ % 4;
    return {region, (start_ % 4 + size_ + 3) / 4 * 4};
}

Bytes Guarded::read() const {
    Bytes all;
    with_mapped(allocation_.get(), 0,
                [&](uint8_t *data) { all.assign(data, data + start_ + size_ + guard_size); });
    for (size_t at = 0; at < all.size(); ++at) {
        if (at == start_) at += size_;
        if (all[at] != guard_byte)
            throw std::runtime_error("byte " + std::to_string(int64_t(at - start_)) +
                                     " was written, outside the tensor's " + std::to_string(size_));
    }
    return Bytes(all.begin() + start_, all.begin() + start_ + size_);
}

Memory make_grouped(const Device &device, Md md, const Guarded &values, const Guarded &ends) {
    using CreateWithKind = dnnl_status_t(dnnl_memory_t *, Md, dnnl_engine_t, int, int, void **);
    void *handles[2];
    CALL(dnnl_memory_get_data_handle, values.memory(), &handles[0]);
    CALL(dnnl_memory_get_data_handle, ends.memory(), &handles[1]);
    dnnl_memory_t memory = nullptr;
    const char *name = "dnnl_ocl_interop_memory_create_v2";
    if (values.contents().is_usm)
        require(symbol<CreateWithKind>(name)(&memory, md, device.engine, usm_kind, 2, handles),
                name);
    else
        CALL(dnnl_memory_create_v2, &memory, md, device.engine, 2, handles);
    return {memory, dnnl_memory_destroy};
}

Memory make_host_scalar(Md md, Bytes value) {
    dnnl_memory_t memory = nullptr;
    CALL(dnnl_memory_create_host_scalar, &memory, md, value.data());
    return {memory, dnnl_memory_destroy};
}

Memory make_sparse(const Device &device, Md md, const std::vector<Bytes> &buffers) {
    std::vector<void *> handles(buffers.size(), DNNL_MEMORY_ALLOCATE);
    dnnl_memory_t memory = nullptr;
    CALL(dnnl_memory_create_v2, &memory, md, device.engine, handles.size(), handles.data());
    const Memory owner(memory, dnnl_memory_destroy);
    for (size_t i = 0; i < buffers.size(); ++i)
        with_mapped(memory, i, [&](uint8_t *data) {
            // An empty matrix has no storage, not even for its one row start.
            if (data) std::copy(buffers[i].begin(), buffers[i].end(), data);
        });
    return owner;
}
