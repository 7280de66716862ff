// Gather and Scatter: alone, beside other ops, and as the pages of a cache.
#include "graph.hpp"

namespace {

const Settings first_axis{{ATTR(axis), 0.0}};

Id draw_data(Graph &g, const Dims &dims, Type type) {
    return g.typed_input(dims, type, type == u8 || type == u4 ? 0 : -7, 7);
}

// Mostly row-major, since the fast kernels read no other cache as it lies.
Id draw_rows(Graph &g, const Dims &dims, Type type) {
    const Id id = g.typed_input(dims, type, -2, 2);
    if (g.max_scratch || !g.c.one_in(6)) g.edges[id].layout = Layout::row_major(dims.size());
    return id;
}

// Some repeat, and some are just outside the extent or far from it.
Id draw_indices(Graph &g, const Dims &dims, int64_t extent) {
    if (dims.empty() && g.c.one_in(2)) return g.host_scalar(s32, g.c.range(0, extent - 1));
    const Id id = g.typed_input(dims, s32, 0, extent - 1);
    for (double &index : g.edges[id].values)
        if (g.c.one_in(5)) index = g.c.pick<int64_t>({-1, extent, INT32_MIN, INT32_MAX});
    return id;
}

struct Slicing {
    Graph &g;
    Dims dims = g.shape(1, 4), counts = g.shape(0, 2);
    int axis = g.c.range(0, dims.size() - 1);

    Dims slices() const {
        return joined(joined(Dims(dims.begin(), dims.begin() + axis), counts),
                      Dims(dims.begin() + axis + 1, dims.end()));
    }
    Settings settings() const {
        if (axis == 0 && g.c.one_in(2)) return {};
        return {{ATTR(axis), double(axis - int(dims.size()) * g.c.range(0, 1))}};
    }
    Id gather(Id data) const {
        const Id indices = draw_indices(g, counts, dims[axis]);
        return g.add(gather_kind, {data, indices}, slices(), settings());
    }
    Id scatter(Id data) const {
        const Id indices = draw_indices(g, counts, dims[axis]);
        const Id updates = draw_data(g, slices(), g.edges[data].type);
        const Id dst = g.map(scatter_kind, {data, indices, updates}, settings());
        // It may then run in place.
        if (g.c.one_in(2))
            g.edges[dst].layout = g.edges[data].layout, g.edges[dst].hides_dims = false;
        return dst;
    }
};

Id dequantized_per_tensor(Graph &g, Id src, int64_t zero_point) {
    Settings settings{{ATTR(scales), 0.25}};
    if (zero_point) settings.push_back({ATTR(zps), Dims{zero_point}});
    return g.map(OP(dequantize), {src}, settings, f32);
}

} // namespace

void draw_indexed(Graph &g) {
    const std::initializer_list<Type> types{f32, bf16,         f16,          s32, s8,
                                            u8,  dnnl_f8_e4m3, dnnl_f8_e5m2, s4,  u4};
    const int turn = g.c.number % indexed_count, count = types.size();
    Slicing slicing{g};
    if (turn < 2 * count) {
        const Id data = draw_data(g, slicing.dims, types.begin()[turn / 2]);
        return (void)(turn % 2 ? slicing.scatter(data) : slicing.gather(data));
    }
    switch (turn - 2 * count) {
    case 0: { // Embeddings of tokens and of their positions.
        const Id tokens =
            dequantized_per_tensor(g, slicing.gather(draw_data(g, slicing.dims, s8)), 1);
        return (void)g.map(OP(add), {tokens, slicing.gather(draw_data(g, slicing.dims, f32))});
    }
    case 1: // An index out of range gives zero, and not what a zero dequantizes to.
    case 2:
        return (void)slicing.gather(
            dequantized_per_tensor(g, draw_data(g, slicing.dims, s8), turn % 2));
    case 3: { // What is gathered is broadcast.
        slicing.counts = {1};
        const Id row = slicing.gather(g.input(slicing.dims));
        return (void)g.map(OP(multiply), {g.input(joined({2}, slicing.dims)), row});
    }
    case 4: // So many indices that they are sorted.
        slicing.dims = {3000, 2}, slicing.counts = {3, 900}, slicing.axis = 0;
        return (void)slicing.scatter(g.input(slicing.dims));
    case 5: { // Pages are copied within one cache.
        const Dims of_pages{5, 4, 8};
        const Id cache = g.input(of_pages), from = draw_indices(g, {4}, 5),
                 to = draw_indices(g, {4}, 5);
        const Id dst = g.map(scatter_kind,
                             {cache, to, g.add(gather_kind, {cache, from}, {4, 4, 8}, first_axis)},
                             first_axis);
        g.edges[dst].layout = g.edges[cache].layout, g.edges[dst].hides_dims = false;
        return;
    }
    default: // Tokens are appended to pages.
        slicing.dims = {20, 2, 8}, slicing.axis = 0;
        g.reshape(slicing.scatter(g.reshape(draw_data(g, {5, 4, 2, 8}, s8), slicing.dims)),
                  {5, 4, 2, 8});
    }
}

Id draw_block_table(Graph &g, const Dims &of_keys, int64_t page) {
    return draw_indices(g, {of_keys[0], of_keys[3] / page}, cache_pages);
}

Id draw_cache(Graph &g, Scaling scaling, const Dims &of_keys, std::optional<Id> table) {
    const int64_t batch = of_keys[0], heads = of_keys[1], keys = of_keys[3], size = of_keys[4];
    const int64_t pages = table ? g.dims(*table)[1] : 1, page = keys / pages;
    const bool has_heads_first = g.c.one_in(2), is_scaled_last = g.c.one_in(2);
    const auto stored = [&](int64_t last) {
        if (!table) return Dims{batch, heads, 1, keys, last};
        return has_heads_first ? Dims{cache_pages, heads, page, last}
                               : Dims{cache_pages, page, heads, last};
    };
    const auto gathered = [&](Id id) {
        if (!table) return id;
        const Dims dims = g.dims(id);
        return g.add(gather_kind, {id, *table}, {batch, pages, dims[1], dims[2], dims[3]},
                     first_axis);
    };
    const auto viewed = [&](Id id) {
        if (!table) return id;
        const int64_t last = g.dims(id).back();
        if (has_heads_first)
            return g.reshape(g.transpose(id, {0, 2, 1, 3, 4}), {batch, heads, 1, keys, last});
        return g.transpose(g.reshape(id, {batch, keys, heads, 1, last}), {0, 2, 3, 1, 4});
    };
    if (scaling == Scaling::none) return viewed(gathered(draw_rows(g, stored(size), g.type)));

    const auto early = [&](Id id) { return is_scaled_last ? viewed(gathered(id)) : gathered(id); };
    const auto token_scales = [&](Type type) {
        return early(g.typed_input(stored(1), type, 0.125, 0.5));
    };
    const Type type = g.c.pick({s8, dnnl_f8_e4m3, dnnl_f8_e5m2}),
               of_scales = g.c.pick({f32, g.type});
    const Id cache = draw_rows(g, stored(size), type);
    if (scaling == Scaling::before_gather)
        return g.narrowed(viewed(gathered(dequantized_per_tensor(g, cache, 0))));
    Id value = early(cache);
    if (scaling == Scaling::per_head) {
        const double axis = !table || is_scaled_last ? 1 : has_heads_first ? 2 : 3;
        value =
            g.map(OP(dynamic_dequantize), {value, g.typed_input({heads}, of_scales, 0.125, 0.5)},
                  {{ATTR(qtype), "per_channel"}, {ATTR(axis), axis}}, g.type);
    } else if (scaling == Scaling::per_token) {
        Ids inputs{value, token_scales(of_scales)};
        if (type == s8 && g.c.one_in(2))
            inputs.push_back(early(g.typed_input(stored(1), s8, -1, 1)));
        value = g.map(OP(dynamic_dequantize), inputs,
                      {{ATTR(qtype), "per_group"}, {ATTR(group_shape), Dims{1, 1, 1, 1, size}}},
                      g.type);
    } else {
        value = dequantized_per_tensor(g, value, type == s8);
        if (scaling == Scaling::multiplied)
            value = g.map(OP(multiply), {value, token_scales(of_scales)});
        value = g.narrowed(value);
    }
    return is_scaled_last ? value : viewed(value);
}
