// Shapes, layouts, and where each element of a descriptor lies.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/types.hpp"

using Dims = std::vector<int64_t>;
using Values = std::vector<double>;

int64_t volume(const Dims &dims, size_t from = 0, size_t to = SIZE_MAX);
Dims joined(Dims head, const Dims &tail);
// `dims` with 1 on each axis whose bit is clear in `mask`.
Dims masked(Dims dims, int mask);
// For each element of a row-major tensor `whole`, the element of `part` that covers it.
// Each extent of `part` divides that of `whole`, which describes broadcasts and groups alike.
Dims covering(const Dims &part, const Dims &whole);
std::string text(const Dims &dims);
std::string text(double number);

// Throws, naming the call and the library's reason, unless `status` is success.
void require(dnnl_status_t status, const char *call);
#define CALL(function, ...) require(function(__VA_ARGS__), #function)
// anyDNN's sentence for the last failure; empty on another library.
std::string last_error();
bool library_is_anydnn();
// Looked up at run time: upstream's CPU library has neither OpenCL nor grouped memory.
void *find_symbol(const char *name);
template <class Function> Function *symbol(const char *name) {
    return reinterpret_cast<Function *>(find_symbol(name));
}

struct Layout {
    enum Kind { strided, submemory, tagged, any, flat, host_scalar, grouped, csr, coo };
    Kind kind = strided;
    Dims order; // strided, submemory: axes, outermost first; empty for row-major
    Dims slack; // strided, submemory: unused positions along each axis; empty for none
    dnnl_format_tag_t tag = dnnl_format_tag_undef;
    Dims ends; // grouped: the offsets, along the first axis of `order`

    static Layout of(Kind kind);
    static Layout ordered(Dims order);
    static Layout row_major(int rank);
    static Layout channels_last(int rank);
    static Layout transposed(int rank);
    static Layout in_groups(int axis, Dims ends);
    bool is_dense_order() const { return kind == strided && slack.empty(); }
    std::string name() const;
};

// The public tags of this rank that have inner blocks of at most `block_limit` elements.
std::vector<dnnl_format_tag_t> blocked_tags(int rank, int block_limit);

using Md = const_dnnl_memory_desc_t;
struct Desc {
    std::shared_ptr<dnnl_memory_desc> md;
    size_t bytes = 0; // what a caller would allocate: for sub-memory, the parent
};
// The axes in `runtime_mask` are left for the execution to give.
Desc make_desc(const Dims &dims, Type type, const Layout &layout, int runtime_mask = 0,
               int64_t nonzeros = 0);
Desc copy_desc(Md md);

template <class T> T query(Md md, dnnl_query_t what) {
    T result{};
    CALL(dnnl_memory_desc_query, md, what, &result);
    return result;
}
Dims query_dims(Md md, dnnl_query_t what = dnnl_query_dims);

struct Placement {
    Dims elements; // the offset of each element, in row-major order
    Dims padding;  // the offsets that blocks add
};
Placement place(Md md);
