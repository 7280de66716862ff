// The engine under test, and memory objects between guard bytes.
#pragma once

#include "harness/layout.hpp"

enum class StorageKind { buffer, usm, mixed };

struct Device {
    Device(dnnl_engine_kind_t kind, StorageKind storage);
    ~Device();
    Device(const Device &) = delete;
    // The stream's `cl_command_queue`, on a GPU engine.
    void *queue() const;
    bool has_pointers() const;

    dnnl_engine_kind_t kind;
    StorageKind storage;
    dnnl_engine_t engine = nullptr;
    dnnl_stream_t stream = nullptr;
    bool has_f64 = false;
};

using Bytes = std::vector<uint8_t>;
using Memory = std::shared_ptr<dnnl_memory>;

// A buffer or a USM allocation, from the byte `start` on.
struct Region {
    void *handle = nullptr;
    bool is_usm = false;
    size_t start = 0;
};
// Whole words of four bytes.
struct Words {
    Region region;
    size_t bytes;
};
Region region_of(const Memory &memory, bool is_usm);
// Null where the device has no room.
Memory allocate_if_room(const Device &device, Md md, bool as_usm);

// A memory object that lies inside a larger allocation.
class Guarded {
public:
    // `shift` moves a pointer off its alignment, by that many bytes; a buffer cannot be moved.
    Guarded(const Device &device, Md md, const Bytes &contents, bool as_usm, size_t shift);
    dnnl_memory_t memory() const { return memory_.get(); }
    // Throws if a guard byte has changed.
    Bytes read() const;
    Region contents() const;
    // Those that hold its contents.
    Words words() const;

private:
    bool is_usm_;
    size_t start_, size_;
    Memory allocation_, memory_;
};

template <class Use> void with_mapped(dnnl_memory_t memory, int index, Use use) {
    void *data = nullptr;
    CALL(dnnl_memory_map_data_v2, memory, &data, index);
    use(static_cast<uint8_t *>(data));
    CALL(dnnl_memory_unmap_data_v2, memory, data, index);
}

Memory make_grouped(const Device &device, Md md, const Guarded &values, const Guarded &ends);
Memory make_host_scalar(Md md, Bytes value);
Memory make_sparse(const Device &device, Md md, const std::vector<Bytes> &buffers);
