// What a language model's layers are made of, whose steps the planner fuses.
#include "graph.hpp"

namespace {

const Settings first_axis{{ATTR(axis), 0.0}};

// Some are not, which the fused kernels must then leave to others.
Id mostly_plain(Graph &g, Id id) {
    if (!g.c.one_in(16)) g.edges[id].layout = Layout::row_major(g.dims(id).size());
    return id;
}

Id plain_input(Graph &g, const Dims &dims, Type type, double low, double high) {
    return mostly_plain(g, g.typed_input(dims, type, low, high));
}

Id normalized(Graph &g, Id src) {
    const Dims row{g.dims(src).back()};
    const Settings epsilon{{ATTR(epsilon), 0.25}};
    if (g.c.one_in(4)) return g.map(OP(rms_norm), {src}, epsilon);
    return g.map(OP(rms_norm), {src, g.typed_input(row, g.c.pick({f32, g.type}), -2, 2)}, epsilon);
}

// Some repeat, and some are outside the cache.
Id draw_slots(Graph &g, int64_t tokens) { return plain_input(g, {tokens}, s32, -1, tokens + 2); }

void append(Graph &g, Id rows, Id slots) {
    Dims dims = g.dims(rows);
    dims[0] += 2;
    const Id cache = plain_input(g, dims, g.edges[rows].type, -2, 2);
    const Id dst = g.map(scatter_kind, {cache, slots, rows}, first_axis);
    g.edges[dst].layout = g.edges[cache].layout, g.edges[dst].hides_dims = false;
}

struct Rotary {
    Graph &g;
    int64_t tokens, size = g.c.pick({8, 12, 32});
    bool is_interleaved = g.c.one_in(4);
    Dims pairs(int64_t heads, int64_t halves) const {
        return is_interleaved ? Dims{tokens, heads, size / 2, halves}
                              : Dims{tokens, heads, halves, size / 2};
    }
    Id cos = plain_input(g, pairs(1, 1), f32, -1, 1), sin = plain_input(g, pairs(1, 2), f32, -1, 1);
    Id swap = g.typed_input({2}, s32, -1, 2);

    Id of(Id rows) const {
        if (!g.c.one_in(4)) g.edges[swap].values = {1, 0};
        const int64_t heads = volume(g.dims(rows)) / tokens / size;
        const Id own = g.reshape(rows, pairs(heads, 2));
        const Id partner =
            g.map(gather_kind, {own, swap}, {{ATTR(axis), is_interleaved ? 3. : 2.}});
        const Ids terms{g.map(OP(multiply), {own, cos}, {}, f32),
                        g.map(OP(multiply), {partner, sin}, {}, f32)};
        return g.reshape(g.map(OP(add), terms, {}, g.type), {tokens, heads, size});
    }
};

// Products of one source, with weights of one kind.
struct Projections {
    Graph &g;
    // 16 bits, s4, u4 with zero points, or fp8.
    int kind = g.c.number / layer_count % 4;
    int64_t tokens = g.c.pick({1, 1, 3, 8, 16}), depth = g.c.pick({256, 384, 1152});
    Dims rows = tokens == 8 && g.c.one_in(2) ? Dims{2, 4} : Dims{tokens};
    Id src = source();

    Id source() const {
        const Id x = plain_input(g, joined(rows, {depth}), g.type, -2, 2);
        switch (g.c.range(0, 4)) {
        case 0: return x;
        case 1: return g.map(OP(layer_norm), {x}, {{ATTR(keep_stats), 0.}, {ATTR(use_affine), 0.}});
        case 2: return normalized(g, g.map(OP(add), {x, plain_input(g, g.dims(x), g.type, -1, 1)}));
        default: return normalized(g, x);
        }
    }

    // A scale is a power of two, so that no weight is rounded.
    Id parameter(const Dims &dims, Type type, double low, double high) const {
        const Id id = g.typed_input(dims, type, low, high);
        if (!is_integer(type))
            for (double &scale : g.edges[id].values) scale = g.c.pick({0.03125, 0.0625, 0.125});
        return id;
    }

    Id weights(int64_t columns, int64_t length) const {
        const Dims dims{columns, length};
        if (kind == 0) return plain_input(g, dims, g.type, -0.25, 0.25);
        const int64_t group = kind == 3 || length % 128 ? length : 128 >> kind / 2 * 2;
        const Dims groups{columns, length / group};
        Ids inputs{plain_input(g, dims, std::vector{s4, u4, dnnl_f8_e4m3}[kind - 1],
                               kind == 2 ? 0 : -7, 7),
                   parameter(groups, g.type, 0, 1)};
        if (kind == 2) inputs.push_back(parameter(groups, u8, 2, 5));
        return g.map(OP(dynamic_dequantize), inputs,
                     {{ATTR(qtype), "per_group"}, {ATTR(group_shape), Dims{1, group}}}, g.type);
    }

    Id of(Id from, int64_t columns) const {
        Ids inputs{from, weights(columns, g.dims(from).back())};
        if (g.c.one_in(3)) inputs.push_back(g.input({columns}));
        return g.add(OP(matmul), inputs, joined(rows, {columns}), {{ATTR(transpose_b), 1.0}});
    }
};

void draw_queries_keys_and_values(Graph &g, const Projections &projections, Id src) {
    const int64_t tokens = projections.tokens, heads = g.c.range(1, 3);
    const Rotary rotary{g, tokens};
    const Id slots = draw_slots(g, tokens);
    const auto project = [&](int64_t count) { return projections.of(src, count * rotary.size); };
    rotary.of(project(2 * heads + 1));
    append(g, rotary.of(project(heads)), slots);
    append(g, g.reshape(project(heads), {tokens, heads, rotary.size}), slots);
}

void draw_gated(Graph &g) {
    const Projections projections{g};
    const int64_t wide = g.c.pick({20, 72, 256});
    const Id gate = projections.of(projections.src, wide),
             up = projections.of(projections.src, wide);
    const Id opened = g.map(OP(multiply), {gate, g.map(OP(sigmoid), {gate})});
    const Id hidden = g.map(OP(multiply), {opened, up});
    if (wide == 256)
        g.map(OP(add), {projections.of(hidden, 48), g.input(joined(projections.rows, {48}))});
    // The gate is then needed in two places.
    if (wide == 20 && g.c.one_in(2)) g.map(OP(relu), {gate});
}

// From one layer's attention to the next one's. Sparse weights keep the bounds on errors tight.
void draw_chain(Graph &g) {
    const Projections projections{g, g.c.one_in(4)};
    const auto sparse = [&](Id from, int64_t columns) {
        const size_t first = g.edges.size();
        const Id made = projections.of(from, columns);
        for (double &weight : g.edges[first].values)
            if (!g.c.one_in(g.dims(from).back() / 4)) weight = 0;
        return made;
    };
    const int64_t width = 256, wide = g.c.pick({256, 1280});
    const Id x = plain_input(g, joined(projections.rows, {width}), g.type, -2, 2);
    const Id h = g.map(OP(add), {x, sparse(projections.src, width)}), normal = normalized(g, h);
    const Id hidden =
        g.map(OP(multiply), {g.map(OP(sigmoid), {sparse(normal, wide)}), sparse(normal, wide)});
    const Id y = g.map(OP(add), {h, sparse(hidden, width)});
    if (g.c.one_in(3)) return;
    draw_queries_keys_and_values(g, projections, normalized(g, y));
}

// Any op may read any earlier tensor, under any of some shapes.
void draw_light_dag(Graph &g) {
    g.max_partitions = SIZE_MAX;
    const int64_t tokens = g.c.pick({1, 4, 18}), heads = g.c.range(1, 3);
    const Rotary rotary{g, tokens};
    const Dims flat{tokens, heads * rotary.size};
    Ids made{plain_input(g, flat, g.type, -1, 1)};
    const auto earlier = [&] { return made[g.c.range(made.size() / 2, made.size() - 1)]; };
    const Id slots = draw_slots(g, tokens);
    for (int count = g.c.range(3, 7); count > 0; --count) {
        const Id a = earlier();
        switch (g.c.range(0, 7)) {
        case 0: made.push_back(normalized(g, a)); break;
        case 1: made.push_back(g.reshape(rotary.of(a), flat)); break;
        case 2: append(g, g.map(OP(tanh), {a}), slots); break;
        case 3: {
            const Id terms = g.map(
                OP(multiply), {g.reshape(a, {tokens, heads, rotary.size}), g.input({heads, 1})});
            g.add(OP(reduce_sum), {terms}, {tokens, rotary.size}, {{ATTR(axes), Dims{1}}});
            break;
        }
        case 4: g.map(OP(sigmoid), {a}); break;
        case 5: made.push_back(g.map(gather_kind, {a, slots}, first_axis)); break;
        default:
            made.push_back(g.map(OP(add), {a, g.c.one_in(2) ? earlier() : g.input(flat, -1, 1)}));
        }
        mostly_plain(g, g.edges.size() - 1);
    }
}

// The sum is an output too.
void draw_residual_norm(Graph &g) {
    const Dims dims{g.c.pick({1, 5, 40}), g.c.pick({24, 320})};
    const Id sum =
        g.map(OP(add), {plain_input(g, dims, g.type, -2, 2), plain_input(g, dims, g.type, -2, 2)});
    normalized(g, mostly_plain(g, sum));
    g.add(OP(concat), {sum, sum}, {2 * dims[0], dims[1]}, first_axis);
    g.max_partitions = 2;
}

} // namespace

void draw_layer(Graph &g) {
    const int turn = g.c.number % layer_count;
    if (turn < 3) g.type = g.c.pick({bf16, bf16, f16});
    switch (turn) {
    case 0: {
        // Its K is so long that work-groups split it.
        const Projections projections = g.c.number ? Projections{g} : Projections{g, 0, 1, 32768};
        return draw_queries_keys_and_values(g, projections, projections.src);
    }
    case 1: return draw_gated(g);
    case 2:
        // Only products that are known to have few rows are chained.
        g.max_partitions = 4;
        return draw_chain(g);
    default: return g.c.one_in(3) ? draw_residual_norm(g) : draw_light_dag(g);
    }
}
