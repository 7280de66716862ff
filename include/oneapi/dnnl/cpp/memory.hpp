// Tensors and their descriptors.

#ifndef ONEAPI_DNNL_CPP_MEMORY_HPP
#define ONEAPI_DNNL_CPP_MEMORY_HPP

#include "oneapi/dnnl/cpp/types.hpp"

namespace dnnl {

ANYDNN_HANDLE_TRAITS(dnnl_memory);
ANYDNN_HANDLE_TRAITS(dnnl_memory_desc);

/// A descriptor, an engine, and storage on that engine.
struct memory : handle<dnnl_memory_t> {
    using dim = dnnl_dim_t;
    using dims = std::vector<dim>;

#include "oneapi/dnnl/cpp/enums/memory.inc"

    template <typename T> static void validate_dims(const std::vector<T> &v, int min_size = 0) {
        validate_container_size(v, "a list has fewer values than the tensor needs", min_size);
        validate_container_size(v, "a list has more values than DNNL_MAX_NDIMS", 0, DNNL_MAX_NDIMS);
    }
    static size_t data_type_size(data_type type) { return dnnl_data_type_size(convert_to_c(type)); }

    /// A shape, a data type and a layout. With `allow_empty`, a refusal gives an empty handle.
    struct desc : handle<dnnl_memory_desc_t> {
        using handle::handle;

        /// The zero descriptor, which stands for an absent tensor.
        desc() : desc(dims(), data_type::undef, format_tag::undef) {}
        /// Takes ownership.
        desc(dnnl_memory_desc_t md) : handle(md) {}
        desc(const std::vector<uint8_t> &blob) {
            glue::require(blob.size() >= blob_size(desc()),
                          "the blob is too short for a descriptor");
            reset(glue::make(dnnl_memory_desc_create_with_blob, blob));
        }
        desc(const dims &adims, data_type type, format_tag tag, bool allow_empty = false)
            : handle(shaped(allow_empty, dnnl_memory_desc_create_with_tag, adims, type, tag)) {}
        /// No strides mean row-major.
        desc(const dims &adims, data_type type, const dims &strides, bool allow_empty = false) {
            if (!strides.empty()) validate_dims(strides, static_cast<int>(adims.size()));
            reset(shaped(allow_empty, dnnl_memory_desc_create_with_strides, adims, type,
                         strides.empty() ? nullptr : strides.data()));
        }

        static desc csr(const dims &adims, data_type type, dim nnz, data_type index_type,
                        data_type pointer_type, bool allow_empty = false) {
            return shaped(allow_empty, dnnl_memory_desc_create_with_csr_encoding, adims, type, nnz,
                          index_type, pointer_type);
        }
        static desc coo(const dims &adims, data_type type, dim nnz, data_type index_type,
                        bool allow_empty = false) {
            return shaped(allow_empty, dnnl_memory_desc_create_with_coo_encoding, adims, type, nnz,
                          index_type);
        }
        static desc grouped(const dims &adims, data_type type, int variable_dim_idx,
                            dim group_count, data_type offsets_dt = data_type::s32,
                            bool allow_empty = false) {
            return shaped(allow_empty, dnnl_memory_desc_create_with_grouped_encoding, adims, type,
                          variable_dim_idx, group_count, offsets_dt);
        }
        static desc packed(const dims &adims, data_type type, dim nnz, bool allow_empty = false) {
            return shaped(allow_empty, dnnl_memory_desc_create_with_packed_encoding, adims, type,
                          nnz);
        }
        static desc host_scalar(data_type type) {
            return glue::make(dnnl_memory_desc_create_host_scalar, type);
        }

        desc submemory_desc(const dims &adims, const dims &offsets,
                            bool allow_empty = false) const {
            validate_dims(adims, get_ndims());
            validate_dims(offsets, get_ndims());
            return glue::make_or_empty(allow_empty, dnnl_memory_desc_create_submemory, *this, adims,
                                       offsets);
        }
        desc reshape(const dims &adims, bool allow_empty = false) const {
            validate_dims(adims, is_zero() ? 0 : 1);
            return glue::make_or_empty(allow_empty, dnnl_memory_desc_reshape, *this, adims.size(),
                                       adims);
        }
        desc permute_axes(const std::vector<int> &permutation, bool allow_empty = false) const {
            validate_dims(permutation, get_ndims());
            return glue::make_or_empty(allow_empty, dnnl_memory_desc_permute_axes, *this,
                                       permutation);
        }

        // A query that does not apply to the layout gives 0, `undef` or no dims.
        int get_ndims() const { return ask<int>(query::ndims_s32); }
        dims get_dims() const { return ask_dims(query::dims, get_ndims()); }
        dims get_padded_dims() const { return ask_dims(query::padded_dims, get_ndims()); }
        dims get_padded_offsets() const { return ask_dims(query::padded_offsets, get_ndims()); }
        dims get_strides() const { return ask_dims(query::strides, get_ndims()); }
        dim get_submemory_offset() const { return ask<dim>(query::submemory_offset_s64); }
        int get_inner_nblks() const { return ask<int>(query::inner_nblks_s32); }
        dims get_inner_blks() const { return ask_dims(query::inner_blks, get_inner_nblks()); }
        dims get_inner_idxs() const { return ask_dims(query::inner_idxs, get_inner_nblks()); }
        int get_num_handles() const { return ask<int>(query::num_handles_s32); }
        dim get_nnz() const { return ask<dim>(query::nnz_s64); }
        sparse_encoding get_sparse_encoding() const {
            return ask<sparse_encoding>(query::sparse_encoding);
        }
        format_kind get_format_kind() const { return ask<format_kind>(query::format_kind); }
        data_type get_data_type(int index = 0) const {
            return ask<data_type>(query::data_type, index);
        }
        size_t get_size(int index = 0) const { return dnnl_memory_desc_get_size_v2(get(), index); }
        bool is_zero() const { return get_ndims() == 0; }

        std::vector<uint8_t> get_blob() {
            size_t size = blob_size(*this);
            std::vector<uint8_t> blob(size);
            glue::call(dnnl_memory_desc_get_blob, blob.data(), &size, *this);
            return blob;
        }

        bool operator==(const desc &other) const {
            return dnnl_memory_desc_equal(get(), other.get()) != 0;
        }
        bool operator!=(const desc &other) const { return !(*this == other); }

    private:
        template <typename Create, typename... Args>
        static dnnl_memory_desc_t shaped(bool allow_empty, Create create, const dims &adims,
                                         const Args &...args) {
            validate_dims(adims);
            return glue::make_or_empty(allow_empty, create, adims.size(), adims, args...);
        }
        template <typename T> T ask(query what, int index = 0) const {
            return glue::fetch_or(T(), dnnl_memory_desc_query_v2, *this, what, index);
        }
        dims ask_dims(query what, int count) const {
            const dim *values = ask<const dim *>(what);
            return values ? dims(values, values + count) : dims();
        }
        static size_t blob_size(const desc &md) {
            size_t size = 0;
            glue::call(dnnl_memory_desc_get_blob, nullptr, &size, md);
            return size;
        }
    };

    using handle::handle;
    memory() = default;
    /// Each of `buffers` is the caller's storage, `DNNL_MEMORY_ALLOCATE` or `DNNL_MEMORY_NONE`.
    memory(const desc &md, const engine &aengine, std::vector<void *> buffers) {
        reset(glue::make(dnnl_memory_create_v2, md, aengine, buffers.size(), buffers.data()));
    }
    memory(const desc &md, const engine &aengine, void *buffer)
        : memory(md, aengine, std::vector<void *>(1, buffer)) {}
    /// The library allocates the storage.
    memory(const desc &md, const engine &aengine)
        : memory(md, aengine,
                 std::vector<void *>(static_cast<size_t>(md.get_num_handles()),
                                     DNNL_MEMORY_ALLOCATE)) {}
    /// A host scalar.
    template <typename T> memory(const desc &md, const T value) {
        require_size_of<T>(md);
        reset(glue::make(dnnl_memory_create_host_scalar, md, const_cast<T *>(&value)));
    }

    desc get_desc() const {
        return glue::make(dnnl_memory_desc_clone, glue::fetch<const_dnnl_memory_desc_t>(
                                                      dnnl_memory_get_memory_desc, *this));
    }
    engine get_engine() const { return glue::lent_engine(dnnl_memory_get_engine, *this); }

    void *get_data_handle(int index = 0) const {
        void *buffer = nullptr;
        glue::call(dnnl_memory_get_data_handle_v2, *this, &buffer, index);
        return buffer;
    }
    void set_data_handle(void *buffer, int index = 0) const {
        glue::call(dnnl_memory_set_data_handle_v2, *this, buffer, index);
    }

    template <typename T> T get_host_scalar_value() const {
        require_size_of<T>(get_desc());
        return glue::fetch<T>(dnnl_memory_get_host_scalar_value, *this);
    }
    template <typename T> void set_host_scalar_value(const T value) const {
        require_size_of<T>(get_desc());
        glue::call(dnnl_memory_set_host_scalar_value, *this, &value);
    }

    template <typename T = void> T *map_data(int index = 0) const {
        void *mapped = nullptr;
        glue::call(dnnl_memory_map_data_v2, *this, &mapped, index);
        return static_cast<T *>(mapped);
    }
    void unmap_data(void *mapped, int index = 0) const {
        glue::call(dnnl_memory_unmap_data_v2, *this, mapped, index);
    }

    static dnnl_data_type_t convert_to_c(data_type type) {
        return static_cast<dnnl_data_type_t>(type);
    }
    static dnnl_format_tag_t convert_to_c(format_tag tag) {
        return static_cast<dnnl_format_tag_t>(tag);
    }

private:
    template <typename T> static void require_size_of(const desc &md) {
        glue::require(sizeof(T) == data_type_size(md.get_data_type()),
                      "the value's size is not that of the host scalar's data type");
    }
};

#define ANYDNN_COMPARABLE(c_enum, cpp_enum)                                                        \
    inline bool operator==(c_enum a, cpp_enum b) { return a == memory::convert_to_c(b); }          \
    inline bool operator!=(c_enum a, cpp_enum b) { return !(a == b); }                             \
    inline bool operator==(cpp_enum a, c_enum b) { return b == a; }                                \
    inline bool operator!=(cpp_enum a, c_enum b) { return !(b == a); }
ANYDNN_COMPARABLE(dnnl_data_type_t, memory::data_type)
ANYDNN_COMPARABLE(dnnl_format_tag_t, memory::format_tag)
#undef ANYDNN_COMPARABLE

inline std::vector<const_dnnl_memory_desc_t> convert_to_c(const std::vector<memory::desc> &mds) {
    return glue::handles_of<const_dnnl_memory_desc_t>(mds);
}

namespace glue {

using desc_ref = const memory::desc &;
using dims_ref = const memory::dims &;

/// A copy of a descriptor that the library lent, or the zero one for null.
inline memory::desc copy_of(const_dnnl_memory_desc_t lent) {
    return lent ? memory::desc(make(dnnl_memory_desc_clone, lent)) : memory::desc();
}

} // namespace glue
} // namespace dnnl

#endif
