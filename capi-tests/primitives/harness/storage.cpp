#include "harness/storage.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <stdexcept>

namespace {

// A multiple of every device's alignment for sub-buffers.
constexpr size_t guard_size = 4096;
constexpr uint8_t guard_byte = 0xff; // NaN in most types, so that a stray read shows too

// Looked up at run time: the released CPU library has no OpenCL.
template <class Function> Function *symbol(const char *library, const char *name) {
    void *address = dlsym(library ? dlopen(library, RTLD_NOW) : RTLD_DEFAULT, name);
    if (!address) throw std::runtime_error(std::string("cannot find ") + name);
    return reinterpret_cast<Function *>(address);
}

Memory create(const Device &device, Md md, void *handle, bool as_usm) {
    dnnl_memory_t memory = nullptr;
    if (as_usm) {
        constexpr int usm_kind = 0;
        static const auto dnnl_ocl_interop_memory_create =
            symbol<dnnl_status_t(dnnl_memory_t *, Md, dnnl_engine_t, int, void *)>(
                nullptr, "dnnl_ocl_interop_memory_create");
        CALL(dnnl_ocl_interop_memory_create, &memory, md, device.engine, usm_kind, handle);
    } else {
        CALL(dnnl_memory_create, &memory, md, device.engine, handle);
    }
    return {memory, dnnl_memory_destroy};
}

std::shared_ptr<void> sub_buffer(void *buffer, size_t start, size_t size) {
    constexpr unsigned create_type_region = 0x1220;
    static const auto create = symbol<void *(void *, uint64_t, unsigned, const void *, int *)>(
        "libOpenCL.so.1", "clCreateSubBuffer");
    static const auto release = symbol<int(void *)>("libOpenCL.so.1", "clReleaseMemObject");
    const size_t region[] = {start, size};
    int error = 0;
    void *part = create(buffer, 0, create_type_region, region, &error);
    if (error) throw std::runtime_error("clCreateSubBuffer gave " + std::to_string(error));
    return {part, release};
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

Guarded::Guarded(const Device &device, Md md, const Bytes &contents, bool as_usm, size_t shift)
    : size_(contents.size()) {
    const bool on_gpu = device.kind == dnnl_gpu;
    as_usm &= on_gpu;
    const bool as_buffer = on_gpu && !as_usm;
    start_ = guard_size + (as_buffer ? 0 : shift);
    const size_t total = start_ + size_ + guard_size;
    allocation_ =
        create(device, make_desc({int64_t(total)}, u8, {}).md.get(), DNNL_MEMORY_ALLOCATE, as_usm);
    with_mapped(allocation_.get(), 0, [&](uint8_t *data) {
        std::fill_n(data, total, guard_byte);
        std::copy(contents.begin(), contents.end(), data + start_);
    });
    void *handle = nullptr;
    CALL(dnnl_memory_get_data_handle, allocation_.get(), &handle);
    if (size_ == 0)
        memory_ = create(device, md, DNNL_MEMORY_NONE, as_usm);
    else if (as_buffer)
        memory_ = create(device, md, sub_buffer(handle, start_, size_).get(), false);
    else
        memory_ = create(device, md, static_cast<uint8_t *>(handle) + start_, as_usm);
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
