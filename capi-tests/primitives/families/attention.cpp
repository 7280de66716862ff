// Drawn problems of attention.
#include "families/attention_case.hpp"

namespace {

using Problem = AttentionProblem;

Layout draw_layout(Case &c) {
    Layout drawn = c.pick({Layout(), Layout(), Layout::ordered({0, 2, 1, 3})});
    if (c.one_in(8)) drawn = Layout::transposed(4);
    if (c.one_in(3)) drawn.slack = {0, 0, c.pick({0, 3}), c.pick({8, 8, 1})};
    return drawn;
}

void shrink_queries(Case &c, Problem &p) {
    while (p.batch * p.heads * p.queries * p.keys * p.depth > c.by_size(0, 1 << 23, 1 << 26))
        p.queries = p.queries * 2 / 3;
}

Problem draw_problem(Case &c) {
    const Type type =
        c.size == Size::small ? c.float_type() : c.cycle("type", {f16, bf16, bf16, f32});
    if (c.size == Size::small) {
        Problem p{type,
                  c.pick({1, 2}),
                  c.pick({1, 1, 2}),
                  c.pick({1, 3, 9}),
                  c.pick({1, 33, 131}),
                  c.pick({3, 8, 13, 16})};
        p.channels = c.pick({1, 5, 8, 19});
        if (c.is_empty) *c.pick({&p.batch, &p.queries, &p.keys, &p.keys, &p.depth}) = 0;
        return p;
    }
    const int64_t depth = c.cycle("depth", {64, 64, 128, 40, 80, 256});
    if (c.cycle("decodes", 4) == 0)
        return {type, 2, c.pick({1, 4}), 1, c.by_size(0, 2501, 9001), depth};
    Problem p{type,
              c.by_size(0, 2, c.pick({3, 70})),
              c.pick({1, 2}),
              c.pick({17, 65, 200, 385}),
              c.pick({127, 129, 333}),
              depth};
    p.channels = c.pick({depth, depth, int64_t(24)});
    shrink_queries(c, p);
    return p;
}

// Any shape and layout, with one mask at most.
void draw(Case &c) {
    enum { plain, added, causal, gradient };
    const int variant = c.cycle("variant", {plain, added, causal, causal, gradient});
    Problem p = draw_problem(c);
    if (variant == gradient) p.pass = c.pick({p.query_gradient, p.backward});
    p.layout = [&](int) { return draw_layout(c); };
    add_attention_tensors(c, p);
    c[FACTOR].values = {c.pick({0.125, 0.125, 0.0625, -0.125})};
    Attention attention{{}, c.one_in(2)};
    if (variant == causal) attention.masks = {{Mask::causal}};
    if (variant == added) {
        attention.masks = {{Mask::added}};
        add_tensor_mask(c, Mask::added, {p.batch, 1, p.queries, p.keys}, draw_layout(c));
    }
    set_attention(c, attention);
}

// Each sequence has a length, to whose end the diagonals may be aligned.
Mask draw_mask(Case &c, const Problem &p, Mask::Kind kind, const Dims &lengths) {
    Mask mask{kind};
    mask.is_on_host = c.one_in(2);
    if (kind != Mask::added && c.one_in(5)) mask.fill = c.pick({-2., -30000.});
    if (kind >= Mask::selected) {
        const Dims dims = masked({p.batch, p.heads, p.queries, p.keys}, c.pick({15, 13, 12, 9, 5}));
        add_tensor_mask(c, kind, dims, c.one_in(4) ? draw_layout(c) : Layout());
        return mask;
    }
    mask.comparison = c.pick({mask.x_on_high, mask.x_on_low, mask.difference, mask.in_two_steps});
    mask.form = c.pick({mask.selects_seen, mask.selects_hidden, mask.adds_selected});
    const int64_t width = c.pick({int64_t(1), int64_t(64), c.range(2, p.keys + 2)});
    for (int64_t length : lengths)
        mask.limits.push_back(kind == Mask::lengths         ? length
                              : kind == Mask::query_lengths ? c.range(p.queries / 2, p.queries)
                              : kind == Mask::causal        ? length - p.queries
                                                            : length - p.queries + 1 - width);
    return mask;
}

// Sets the graph and the reference too, and corrupts the keys that the masks hide.
void add_masks(Case &c, const Problem &p, std::vector<Mask::Kind> kinds) {
    Dims lengths;
    for (int64_t i = c.one_in(3) ? 1 : p.batch; i > 0; --i)
        lengths.push_back(lengths.empty() ? c.range(p.keys * 2 / 3 + 1, p.keys + 1)
                                          : c.pick({int64_t(0), p.keys / 128 * 64,
                                                    c.range(1, p.keys), c.range(1, p.keys)}));
    Attention attention{{}, !c.one_in(4), size_t(c.range(0, kinds.size()))};
    for (size_t i = 1; i < kinds.size(); ++i) std::swap(kinds[i], kinds[c.range(0, i)]);
    for (Mask::Kind kind : kinds) attention.masks.push_back(draw_mask(c, p, kind, lengths));
    // A negative scale makes +inf of what a mask before it hid.
    if (attention.unscaled_masks == 0 && c.one_in(4)) c[FACTOR].values = {-0.125};
    set_attention(c, attention);
    if (!c.is_infected) corrupt_unseen(c, attention);
    c.executions = std::max(c.executions, 2);
}

// Several masks at once, in any order and spelling, in either pass.
void draw_masks(Case &c) {
    const std::vector<Mask::Kind> sets[] = {
        {Mask::causal, Mask::window},
        {Mask::lengths},
        {Mask::causal, Mask::window, Mask::lengths},
        {Mask::window, Mask::query_lengths},
        {Mask::causal, Mask::lengths, Mask::added},
        {Mask::lengths, Mask::query_lengths, Mask::selected},
        {c.pick({Mask::causal, Mask::window, Mask::query_lengths, Mask::added, Mask::selected})},
    };
    const Type type = c.cycle("type", {bf16, bf16, f16, f32, f32});
    if (type == f32 && c.one_in(2)) c.attributes.fpmath = dnnl_fpmath_mode_tf32;
    const int64_t depth = c.size == Size::small ? c.pick({8, 13}) : c.cycle("depth", {64, 64, 128});
    Problem p{type,
              c.by_size(2, 2, c.pick({3, 20})),
              c.pick({1, 2, 3}),
              c.by_size(c.pick({1, 9}), c.pick({33, 130, 200}), c.pick({130, 385, 700})),
              c.by_size(c.pick({7, 70}), c.pick({136, 256, 333}), c.pick({333, 640, 1000})),
              depth};
    p.pass = c.cycle("pass", {p.forward, p.training, p.backward, p.backward});
    if (c.one_in(3)) p.key_heads = p.heads;
    if (c.size != Size::small) shrink_queries(c, p);
    if (c.one_in(3)) p.layout = [](int) { return Layout::ordered({0, 2, 1, 3}); };
    add_attention_tensors(c, p);
    add_masks(c, p, sets[c.cycle("masks", int(std::size(sets)))]);
}

// Few queries on a long cache, which may be quantized and paged.
void draw_decode(Case &c) {
    const std::vector<Mask::Kind> sets[] = {
        {},
        {Mask::lengths},
        {Mask::causal},
        {Mask::causal, Mask::window},
        {Mask::lengths, Mask::added},
    };
    Problem p{c.cycle("type", {bf16, bf16, f16, f16, bf16, f32}),
              c.by_size(2, c.pick({1, 3}), c.pick({1, 5, 40})),
              c.pick({1, 2, 4, 7, 16}),
              c.pick({1, 1, 1, 2, 5}),
              0,
              c.size == Size::small ? c.pick({8, 13}) : c.cycle("depth", {64, 128, 128, 80, 256})};
    p.keys = c.size == Size::small ? c.range(1, 70)
                                   : c.range(300, c.by_size<int64_t>(0, 1500, 12000 / p.batch));
    p.pass = c.pick({p.forward, p.forward, p.training});
    if (p.heads <= 4 && c.one_in(2)) p.key_heads = p.heads;
    p.cache = c.cycle("cache", {p.type, p.type, s8, s8, e4m3, e5m2});
    p.has_row_scales = p.cache != p.type && !c.one_in(3);
    if (c.cycle("paged", 2)) {
        p.page = c.size == Size::small ? c.pick({1, 5, 16}) : c.pick({16, 16, 32, 48, 256});
        p.keys = (p.keys + p.page - 1) / p.page * p.page;
    }
    if (c.one_in(3)) p.layout = [](int) { return Layout::ordered({0, 2, 1, 3}); };
    add_attention_tensors(c, p);
    // A page that is not there reads as zeros, even where it is seen.
    if (p.page && c.one_in(3)) c[BLOCK_TABLE].values[0] = c.pick({-1., highest(s32)});
    add_masks(c, p, sets[c.cycle("masks", int(std::size(sets)))]);
}

const Family families[] = {
    {"attention", 10, 5, draw},
    {"attention_masks", 4, 7, draw_masks},
    {"attention_decode", 4, 6, draw_decode},
};

} // namespace
