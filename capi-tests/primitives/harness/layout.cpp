#include "harness/layout.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <stdexcept>

#include "oneapi/dnnl/dnnl_debug.h"

namespace {

using ErrorFunction = const char *(*)();
const auto anydnn_last_error = ErrorFunction(dlsym(RTLD_DEFAULT, "anydnn_last_error"));

// Every sum of one term from each axis, in row-major order.
Dims outer_sum(const std::vector<Dims> &axes, int64_t base) {
    Dims sums{base};
    for (const Dims &axis : axes) {
        Dims next;
        next.reserve(sums.size() * axis.size());
        for (int64_t sum : sums)
            for (int64_t term : axis) next.push_back(sum + term);
        sums.swap(next);
    }
    return sums;
}

Dims strides_of(const Dims &extents, const Dims &order) {
    Dims strides(extents.size());
    int64_t stride = 1;
    for (size_t i = extents.size(); i--;) {
        const int64_t axis = order.empty() ? i : order[i];
        strides[axis] = stride;
        stride = stride == DNNL_RUNTIME_DIM_VAL || extents[axis] == DNNL_RUNTIME_DIM_VAL
                     ? DNNL_RUNTIME_DIM_VAL
                     : stride * std::max<int64_t>(extents[axis], 1);
    }
    return strides;
}

Desc own(dnnl_memory_desc_t md) {
    return {{md, dnnl_memory_desc_destroy}, dnnl_memory_desc_get_size(md)};
}

} // namespace

int64_t volume(const Dims &dims, size_t from, size_t to) {
    int64_t product = 1;
    for (size_t axis = from; axis < std::min(to, dims.size()); ++axis) product *= dims[axis];
    return product;
}

Dims joined(Dims head, const Dims &tail) {
    head.insert(head.end(), tail.begin(), tail.end());
    return head;
}

Dims masked(Dims dims, int mask) {
    for (size_t axis = 0; axis < dims.size(); ++axis)
        if (!(mask >> axis & 1)) dims[axis] = 1;
    return dims;
}

Dims covering(const Dims &part, const Dims &whole) {
    std::vector<Dims> axes(whole.size());
    for (size_t axis = 0; axis < whole.size(); ++axis)
        for (int64_t i = 0; i < whole[axis]; ++i)
            axes[axis].push_back(i * part[axis] / whole[axis] * volume(part, axis + 1));
    return outer_sum(axes, 0);
}

std::string text(const Dims &dims) {
    std::string result;
    for (int64_t dim : dims)
        result +=
            (result.empty() ? "" : "x") + (dim == DNNL_RUNTIME_DIM_VAL ? "*" : std::to_string(dim));
    return result;
}

std::string text(double number) {
    char buffer[32];
    std::snprintf(buffer, sizeof buffer, double(float(number)) == number ? "%.9g" : "%.16g",
                  number);
    return buffer;
}

void require(dnnl_status_t status, const char *call) {
    if (status != dnnl_success)
        throw std::runtime_error(call + std::string(" gave ") + dnnl_status2str(status) +
                                 last_error());
}

std::string last_error() {
    const char *sentence = anydnn_last_error ? anydnn_last_error() : nullptr;
    return sentence && *sentence ? std::string(" (") + sentence + ")" : "";
}

bool library_is_anydnn() { return anydnn_last_error; }

void *find_symbol(const char *name) {
    void *address = dlsym(RTLD_DEFAULT, name);
    if (!address) throw std::runtime_error(std::string("cannot find ") + name);
    return address;
}

Layout Layout::of(Kind kind) {
    Layout layout;
    layout.kind = kind;
    return layout;
}

Layout Layout::ordered(Dims order) {
    Layout layout;
    layout.order = std::move(order);
    return layout;
}

Layout Layout::row_major(int rank) {
    Dims order(rank);
    std::iota(order.begin(), order.end(), 0);
    return ordered(order);
}

Layout Layout::channels_last(int rank) {
    Dims order = row_major(rank).order;
    if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    return ordered(order);
}

Layout Layout::transposed(int rank) {
    Dims order = row_major(rank).order;
    if (rank > 1) std::swap(order[rank - 2], order[rank - 1]);
    return ordered(order);
}

Layout Layout::in_groups(int axis, Dims ends) {
    Layout layout = ordered({axis, 1 - axis});
    layout.kind = grouped;
    layout.ends = std::move(ends);
    return layout;
}

std::string Layout::name() const {
    if (kind == tagged) return dnnl_fmt_tag2str(tag);
    const char *kinds[] = {"", "submemory:", "", "any", "flat", "host", "grouped:", "csr", "coo"};
    std::string result = kinds[kind];
    for (int64_t axis : order) result += char('a' + axis);
    if (result.empty()) result = "plain";
    if (kind == grouped) result += ", ends " + text(ends);
    return slack.empty() ? result : result + "+" + text(slack);
}

std::vector<dnnl_format_tag_t> blocked_tags(int rank, int block_limit) {
    std::vector<dnnl_format_tag_t> tags;
    for (int value = dnnl_a; value < dnnl_format_tag_last; ++value) {
        const auto tag = dnnl_format_tag_t(value);
        const std::string name = dnnl_fmt_tag2str(tag);
        if (name.find_first_of("123456789") != size_t(rank)) continue;
        long block = 1;
        char *letter = nullptr;
        for (const char *at = name.c_str() + rank; *at; at = letter + 1)
            block *= std::strtol(at, &letter, 10);
        if (block <= block_limit) tags.push_back(tag);
    }
    return tags;
}

Desc make_desc(const Dims &shape, Type type, const Layout &layout, int runtime_mask,
               int64_t nonzeros) {
    Dims dims = layout.kind == Layout::flat ? Dims{volume(shape)} : shape;
    const int rank = dims.size();
    Dims extents = dims, offsets(rank);
    for (int axis = 0; axis < rank; ++axis) {
        const int64_t slack = layout.slack.empty() ? 0 : layout.slack[axis];
        extents[axis] += slack;
        offsets[axis] = (slack + 1) / 2;
        if (runtime_mask >> axis & 1) dims[axis] = extents[axis] = DNNL_RUNTIME_DIM_VAL;
    }
    const Dims strides = strides_of(extents, layout.order);
    dnnl_memory_desc_t md = nullptr;
    switch (layout.kind) {
    case Layout::flat:
    case Layout::strided:
        CALL(dnnl_memory_desc_create_with_strides, &md, rank, dims.data(), type, strides.data());
        break;
    case Layout::submemory: {
        const Desc parent = make_desc(extents, type, Layout::ordered(layout.order));
        CALL(dnnl_memory_desc_create_submemory, &md, parent.md.get(), dims.data(), offsets.data());
        return {own(md).md, parent.bytes};
    }
    case Layout::tagged:
    case Layout::any:
        CALL(dnnl_memory_desc_create_with_tag, &md, rank, dims.data(), type,
             layout.kind == Layout::any ? dnnl_format_tag_any : layout.tag);
        break;
    case Layout::host_scalar: CALL(dnnl_memory_desc_create_host_scalar, &md, type); break;
    case Layout::grouped: {
        using Create =
            dnnl_status_t(dnnl_memory_desc_t *, int, const int64_t *, Type, int, int64_t, Type);
        const char *name = "dnnl_memory_desc_create_with_grouped_encoding";
        const int64_t groups = layout.ends.size();
        require(symbol<Create>(name)(&md, rank, dims.data(), type, layout.order[0], groups, s32),
                name);
        break;
    }
    case Layout::csr:
        CALL(dnnl_memory_desc_create_with_csr_encoding, &md, rank, dims.data(), type, nonzeros, s32,
             s32);
        break;
    case Layout::coo:
        CALL(dnnl_memory_desc_create_with_coo_encoding, &md, rank, dims.data(), type, nonzeros,
             s32);
        break;
    }
    return own(md);
}

Desc copy_desc(Md md) {
    dnnl_memory_desc_t copy = nullptr;
    CALL(dnnl_memory_desc_clone, &copy, md);
    return own(copy);
}

Dims query_dims(Md md, dnnl_query_t what) {
    const bool of_blocks = what == dnnl_query_inner_blks || what == dnnl_query_inner_idxs;
    const int count = query<int>(md, of_blocks ? dnnl_query_inner_nblks_s32 : dnnl_query_ndims_s32);
    if (count == 0) return {};
    const int64_t *first = *query<const dnnl_dims_t *>(md, what);
    return Dims(first, first + count);
}

Placement place(Md md) {
    const Dims dims = query_dims(md);
    if (dims.empty() || volume(dims) == 0) return {};
    const Dims padded = query_dims(md, dnnl_query_padded_dims);
    const Dims strides = query_dims(md, dnnl_query_strides);
    const Dims blocks = query_dims(md, dnnl_query_inner_blks);
    const Dims blocked_axes = query_dims(md, dnnl_query_inner_idxs);
    const int64_t base = query<int64_t>(md, dnnl_query_submemory_offset_s64);

    std::vector<Dims> inside(dims.size()), all(dims.size());
    for (size_t axis = 0; axis < dims.size(); ++axis) {
        for (int64_t i = 0; i < padded[axis]; ++i) {
            int64_t rest = i, offset = 0;
            for (size_t b = blocks.size(); b--;) {
                if (blocked_axes[b] != int64_t(axis)) continue;
                offset += rest % blocks[b] * volume(blocks, b + 1);
                rest /= blocks[b];
            }
            all[axis].push_back(offset + rest * strides[axis]);
        }
        inside[axis].assign(all[axis].begin(), all[axis].begin() + dims[axis]);
    }
    Placement placement{outer_sum(inside, base), {}};
    for (size_t axis = 0; axis < dims.size(); ++axis) {
        if (padded[axis] == dims[axis]) continue;
        std::vector<Dims> beyond = all;
        beyond[axis].erase(beyond[axis].begin(), beyond[axis].begin() + dims[axis]);
        placement.padding = joined(std::move(placement.padding), outer_sum(beyond, base));
    }
    return placement;
}
