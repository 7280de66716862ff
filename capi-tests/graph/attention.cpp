// Attention's patterns, for inference and for training.
#include <cmath>

#include "graph.hpp"

namespace {

enum class Variant { added, selected, causal, capped, compressed, forward, backward };
// Other ways to write attention and its gradients.
enum class Form {
    turned_weights,
    shared_keys,
    softmax_of_queries,
    split_batch,
    values_first,
    softmax_backward,
    softmax_again
};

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
        attend(query, key, is_compressed ? compressed(u4) : g.input(of_keys), variant);
    }

    Id softmax(Id scores, Type type) {
        return g.map(OP(softmax), {scores}, {{ATTR(axis), -1.0}, {ATTR(mode), "inf_as_zero"}},
                     type);
    }

    void attend(Id query, Id key, Id value, Variant variant) {
        const Id raw = product(query, key);
        const Id weights = softmax(masked(scaled(raw, g.c.one_in(2)), variant), g.type);
        if (variant == Variant::forward) g.nodes.back().outputs.push_back(g.output(of_rows, f32));
        g.add(OP(matmul), {weights, value}, of_queries);
    }

    void on_cache(int turn, int64_t page) {
        const bool is_paged = turn < scaling_count;
        const Scaling scaling = is_paged   ? Scaling(turn)
                                : turn % 2 ? Scaling::per_head
                                           : Scaling::per_token;
        std::optional<Id> table;
        if (is_paged) table = draw_block_table(g, of_keys, page);
        const Id query = g.input(of_queries), key = draw_cache(g, scaling, of_keys, table);
        const Id value = draw_cache(g, scaling, of_keys, table);
        attend(query, key, value, g.c.pick({Variant::added, Variant::selected, Variant::causal}));
    }

    // JAX's multi-head attention: the values multiply the transposed weights.
    void with_turned_weights(bool has_views) {
        const Id query = g.input({batch, groups, queries, size}),
                 key = g.input({batch, groups, size, keys});
        const Id raw = g.add(OP(matmul), {query, key}, {batch, groups, queries, keys}, {}, f32);
        const Id scores = scaled(raw, true);
        Id weights = softmax(g.map(OP(add), {scores, g.input({batch, 1, 1, keys})}), g.type);
        if (has_views) weights = g.map(OP(reorder), {g.transpose(weights, {0, 1, 3, 2})});
        const Id result =
            g.add(OP(matmul), {g.input({batch, groups, size, keys}), weights},
                  {batch, groups, size, queries}, {{ATTR(transpose_b), double(!has_views)}});
        g.reshape(g.transpose(result, {0, 3, 1, 2}), {batch, queries, groups * size});
    }

    // JAX's multi-query attention: the queries of all heads are the columns of one matrix. One of
    // oneDNN's own graphs has the SoftMax along them, and not along the keys.
    void with_shared_keys(bool is_along_keys) {
        const int64_t heads = groups * sharers, columns = heads * queries;
        const Id key = g.input({batch, keys, size}), query = g.input({batch, size, columns});
        Id scores = g.add(OP(matmul), {key, query}, {batch, keys, columns}, {}, f32);
        if (g.c.one_in(2)) scores = scaled(scores, false);
        scores = g.transpose(g.reshape(scores, {batch, keys, heads, queries}),
                             is_along_keys ? Dims{0, 2, 3, 1} : Dims{0, 2, 1, 3});
        Id weights = softmax(g.map(OP(add), {scores, g.input(g.dims(scores))}), g.type);
        weights = g.transpose(weights, is_along_keys ? Dims{0, 3, 1, 2} : Dims{0, 2, 1, 3});
        weights = g.reshape(weights, {batch, keys, columns});
        g.add(OP(matmul), {g.input({batch, size, keys}), weights}, {batch, size, columns});
    }

    // The MatMuls have one dim for all heads, and the mask has several.
    void with_split_batch() {
        const int64_t heads = batch * groups * sharers;
        const Dims flat{heads, queries, keys};
        const Id query = g.input({heads, queries, size}), key = g.input({heads, keys, size});
        const Id raw = g.add(OP(matmul), {query, key}, flat, {{ATTR(transpose_b), 1.0}}, f32);
        const Id scores = masked(scaled(g.reshape(raw, of_scores), false), Variant::causal);
        const Id weights = g.reshape(softmax(scores, g.type), flat);
        g.add(OP(matmul), {weights, g.input({heads, keys, size})}, {heads, queries, size});
    }

    void in_form(Form form) {
        switch (form) {
        case Form::turned_weights: return with_turned_weights(true);
        case Form::values_first: return with_turned_weights(false);
        case Form::shared_keys: return with_shared_keys(true);
        case Form::softmax_of_queries: return with_shared_keys(false);
        case Form::split_batch: return with_split_batch();
        default: return backward_with_one_op(form == Form::softmax_backward);
        }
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
        gradients(of_mask, weights, query, key, diff);
    }

    // It has no dst. Without statistics, the SoftMax runs again.
    void backward_with_one_op(bool has_stats) {
        const Id query = g.input(of_queries), key = g.input(of_keys), value = g.input(of_keys);
        const Id diff = g.input(of_queries), raw = product(query, key);
        const Id scores = masked(scaled(raw, true), g.c.pick({Variant::added, Variant::causal}));
        const Id weights =
            has_stats
                ? g.map(OP(exp), {g.map(OP(subtract), {scores, g.typed_input(of_rows, f32, 4, 6)})})
                : softmax(scores, f32);
        const Id of_mask =
            g.map(OP(softmax_backward), {product(diff, value), weights}, {{ATTR(axis), -1.0}});
        gradients(of_mask, weights, query, key, diff);
    }

    void gradients(Id of_mask, Id weights, Id query, Id key, Id diff) {
        const Id slopes = g.narrowed(scaled(of_mask, true));
        g.add(OP(matmul), {slopes, key}, of_queries);
        sum_over_queries(slopes, query);
        sum_over_queries(g.narrowed(weights), diff);
    }
};

} // namespace

void draw_attention(Graph &g) {
    const auto variant = Variant(g.c.number % attention_count);
    g.is_attention = true;
    Drawing drawing{g};
    variant == Variant::backward ? drawing.backward() : drawing.forward(variant);
}

void draw_attention_form(Graph &g) {
    g.is_attention = true;
    Drawing{g}.in_form(Form(g.c.number % form_count));
}

void draw_attention_on_cache(Graph &g) {
    const int64_t page = g.c.pick({3, 16, 32});
    g.is_attention = true;
    Drawing{g, g.c.pick({1, 1, 5, 70}), page * g.c.pick({1, 5})}.on_cache(g.c.number % cache_count,
                                                                          page);
}

// A form has less scratch than a byte for each score of one head. A step of decoding has less than
// a byte for each key of one head, and so no copy even of the scales.
void draw_long_attention(Graph &g) {
    const int turn = g.c.number % (form_count + cache_count);
    constexpr int64_t length = 1 << 15, cached = 1 << 21;
    g.max_scratch = turn < form_count ? length * length : cached;
    if (turn < form_count) return Drawing{g, length, length}.in_form(Form(turn));
    Drawing{g, 1, cached}.on_cache(turn - form_count, 16);
}
