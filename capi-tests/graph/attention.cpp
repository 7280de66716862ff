// Attention's patterns, for inference and for training.
#include <cmath>

#include "sketch.hpp"

namespace {

enum class Variant { added, selected, causal, capped, compressed, forward, backward };

struct Drawing {
    Sketch &s;
    const int64_t queries = s.c.pick({1, 5, 70}), keys = s.c.pick({9, 140}),
                  size = s.c.pick({16, 24, 64});
    const int64_t batch = s.c.range(1, 2), groups = 2, sharers = s.c.pick({1, 3});
    const Dims of_queries{batch, groups, sharers, queries, size},
        of_keys{batch, groups, 1, keys, size};
    const Dims of_scores{batch, groups, sharers, queries, keys},
        of_rows{batch, groups, sharers, queries, 1};

    Id constant(Type type, double value) {
        const Id id = s.typed_input({1}, type, 0, 0);
        s.edges[id].values = {value};
        return id;
    }

    Id product(Id left, Id right) {
        return s.add(OP(matmul), {left, right}, of_scores, {{ATTR(transpose_b), 1.0}}, f32);
    }

    Id scaled(Id scores, bool divides) {
        return s.map(divides ? OP(divide) : OP(multiply),
                     {scores, constant(f32, divides ? 8 : 0.125)});
    }

    Id narrowed(Id id) { return s.type == f32 ? id : s.map(OP(type_cast), {id}, {}, s.type); }

    Id compressed(Type type) {
        Dims of_groups = of_keys;
        of_groups.back() /= 8;
        const Ids inputs{s.typed_input(of_keys, type, 0, 7), s.input(of_groups, 0.125, 0.5),
                         s.typed_input(of_groups, s8, 3, 4)};
        return s.map(OP(dynamic_dequantize), inputs,
                     {{ATTR(qtype), "per_group"}, {ATTR(group_shape), Dims{1, 1, 1, 1, 8}}},
                     s.type);
    }

    Id is_before_diagonal(Id scores) {
        Id row = s.map(OP(gen_index), {scores}, {{ATTR(axis), -2.0}}, s32);
        const Id column = s.map(OP(gen_index), {scores}, {{ATTR(axis), -1.0}}, s32);
        if (s.c.one_in(2))
            row = s.map(OP(subtract),
                        {s.map(OP(add), {row, constant(s32, keys)}), constant(s32, queries)});
        return s.map(OP(greater_equal), {row, column}, {}, dnnl_boolean);
    }

    Id masked(Id scores, Variant variant) {
        if (variant == Variant::capped)
            return s.map(OP(multiply), {s.map(OP(tanh), {scores}), constant(f32, 3)});
        if (variant != Variant::selected && variant != Variant::causal)
            return s.map(OP(add),
                         {scores, s.input({batch, 1, 1, s.c.one_in(2) ? queries : 1, keys})});
        const Id is_seen = variant == Variant::causal
                               ? is_before_diagonal(scores)
                               : s.typed_input({batch, 1, 1, queries, keys}, dnnl_boolean, 0, 1);
        return s.add(OP(select), {is_seen, scores, constant(f32, -INFINITY)}, of_scores, {}, f32);
    }

    void forward(Variant variant) {
        const bool is_compressed = variant == Variant::compressed;
        const Id query = s.input(of_queries),
                 key = is_compressed ? compressed(s8) : s.input(of_keys);
        const Id value = is_compressed ? compressed(u4) : s.input(of_keys),
                 raw = product(query, key);
        const Id scores = masked(scaled(raw, s.c.one_in(2)), variant);
        const Id weights =
            s.map(OP(softmax), {scores}, {{ATTR(axis), -1.0}, {ATTR(mode), "inf_as_zero"}}, s.type);
        if (variant == Variant::forward) s.nodes.back().outputs.push_back(s.output(of_rows, f32));
        s.add(OP(matmul), {weights, value}, of_queries);
    }

    void sum_over_queries(Id weights, Id values) {
        const Id each = s.add(OP(matmul), {weights, values}, {batch, groups, sharers, keys, size},
                              {{ATTR(transpose_a), 1.0}});
        if (sharers > 1)
            s.add(OP(reduce_sum), {each}, of_keys, {{ATTR(axes), Dims{2}}, {ATTR(keep_dims), 1.0}});
    }

    void backward() {
        const Id query = s.input(of_queries), key = s.input(of_keys), value = s.input(of_keys);
        const Id output = s.input(of_queries), diff = s.input(of_queries),
                 stats = s.typed_input(of_rows, f32, 6, 8);
        const Id scores = masked(scaled(product(query, key), true), Variant::added);
        const Id weights = s.map(OP(exp), {s.map(OP(subtract), {scores, stats})});
        const Id terms = s.map(OP(multiply), {output, diff}, {}, f32);
        const Id shares = s.add(OP(reduce_sum), {terms}, of_rows,
                                {{ATTR(axes), Dims{4}}, {ATTR(keep_dims), 1.0}});
        const Id of_mask =
            s.map(OP(multiply), {weights, s.map(OP(subtract), {product(diff, value), shares})});
        const Id slopes = narrowed(scaled(of_mask, true));
        s.add(OP(matmul), {slopes, key}, of_queries);
        sum_over_queries(slopes, query);
        sum_over_queries(narrowed(weights), diff);
    }
};

} // namespace

void draw_attention(Sketch &s) {
    const auto variant = Variant(s.c.number % attention_count);
    Drawing drawing{s};
    variant == Variant::backward ? drawing.backward() : drawing.forward(variant);
}
