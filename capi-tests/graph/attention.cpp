// Attention's patterns, for inference and for training.
#include <cmath>

#include "graph.hpp"

namespace {

enum class Variant { added, selected, causal, capped, compressed, forward, backward };

struct Drawing {
    Graph &g;
    const int64_t queries = g.c.pick({1, 5, 70}), keys = g.c.pick({9, 140}),
                  size = g.c.pick({16, 24, 64});
    const int64_t batch = g.c.range(1, 2), groups = 2, sharers = g.c.pick({1, 3});
    const Dims of_queries{batch, groups, sharers, queries, size},
        of_keys{batch, groups, 1, keys, size};
    const Dims of_scores{batch, groups, sharers, queries, keys},
        of_rows{batch, groups, sharers, queries, 1};

    Id constant(Type type, double value) {
        const Id id = g.typed_input({1}, type, 0, 0);
        g.edges[id].values = {value};
        return id;
    }

    Id product(Id left, Id right) {
        return g.add(OP(matmul), {left, right}, of_scores, {{ATTR(transpose_b), 1.0}}, f32);
    }

    Id scaled(Id scores, bool divides) {
        return g.map(divides ? OP(divide) : OP(multiply),
                     {scores, constant(f32, divides ? 8 : 0.125)});
    }

    Id narrowed(Id id) { return g.type == f32 ? id : g.map(OP(type_cast), {id}, {}, g.type); }

    Id compressed(Type type) {
        Dims of_groups = of_keys;
        of_groups.back() /= 8;
        const Ids inputs{g.typed_input(of_keys, type, 0, 7), g.input(of_groups, 0.125, 0.5),
                         g.typed_input(of_groups, s8, 3, 4)};
        return g.map(OP(dynamic_dequantize), inputs,
                     {{ATTR(qtype), "per_group"}, {ATTR(group_shape), Dims{1, 1, 1, 1, 8}}},
                     g.type);
    }

    Id is_before_diagonal(Id scores) {
        Id row = g.map(OP(gen_index), {scores}, {{ATTR(axis), -2.0}}, s32);
        const Id column = g.map(OP(gen_index), {scores}, {{ATTR(axis), -1.0}}, s32);
        if (g.c.one_in(2))
            row = g.map(OP(subtract),
                        {g.map(OP(add), {row, constant(s32, keys)}), constant(s32, queries)});
        return g.map(OP(greater_equal), {row, column}, {}, dnnl_boolean);
    }

    Id masked(Id scores, Variant variant) {
        if (variant == Variant::capped)
            return g.map(OP(multiply), {g.map(OP(tanh), {scores}), constant(f32, 3)});
        if (variant != Variant::selected && variant != Variant::causal)
            return g.map(OP(add),
                         {scores, g.input({batch, 1, 1, g.c.one_in(2) ? queries : 1, keys})});
        const Id is_seen = variant == Variant::causal
                               ? is_before_diagonal(scores)
                               : g.typed_input({batch, 1, 1, queries, keys}, dnnl_boolean, 0, 1);
        return g.add(OP(select), {is_seen, scores, constant(f32, -INFINITY)}, of_scores, {}, f32);
    }

    void forward(Variant variant) {
        const bool is_compressed = variant == Variant::compressed;
        const Id query = g.input(of_queries),
                 key = is_compressed ? compressed(s8) : g.input(of_keys);
        const Id value = is_compressed ? compressed(u4) : g.input(of_keys),
                 raw = product(query, key);
        const Id scores = masked(scaled(raw, g.c.one_in(2)), variant);
        const Id weights =
            g.map(OP(softmax), {scores}, {{ATTR(axis), -1.0}, {ATTR(mode), "inf_as_zero"}}, g.type);
        if (variant == Variant::forward) g.nodes.back().outputs.push_back(g.output(of_rows, f32));
        g.add(OP(matmul), {weights, value}, of_queries);
    }

    void sum_over_queries(Id weights, Id values) {
        const Id each = g.add(OP(matmul), {weights, values}, {batch, groups, sharers, keys, size},
                              {{ATTR(transpose_a), 1.0}});
        if (sharers > 1)
            g.add(OP(reduce_sum), {each}, of_keys, {{ATTR(axes), Dims{2}}, {ATTR(keep_dims), 1.0}});
    }

    void backward() {
        const Id query = g.input(of_queries), key = g.input(of_keys), value = g.input(of_keys);
        const Id output = g.input(of_queries), diff = g.input(of_queries),
                 stats = g.typed_input(of_rows, f32, 6, 8);
        const Id scores = masked(scaled(product(query, key), true), Variant::added);
        const Id weights = g.map(OP(exp), {g.map(OP(subtract), {scores, stats})});
        const Id terms = g.map(OP(multiply), {output, diff}, {}, f32);
        const Id shares = g.add(OP(reduce_sum), {terms}, of_rows,
                                {{ATTR(axes), Dims{4}}, {ATTR(keep_dims), 1.0}});
        const Id of_mask =
            g.map(OP(multiply), {weights, g.map(OP(subtract), {product(diff, value), shares})});
        const Id slopes = narrowed(scaled(of_mask, true));
        g.add(OP(matmul), {slopes, key}, of_queries);
        sum_over_queries(slopes, query);
        sum_over_queries(narrowed(weights), diff);
    }
};

} // namespace

void draw_attention(Graph &g) {
    const auto variant = Variant(g.c.number % attention_count);
    g.is_attention = true;
    Drawing drawing{g};
    variant == Variant::backward ? drawing.backward() : drawing.forward(variant);
}
