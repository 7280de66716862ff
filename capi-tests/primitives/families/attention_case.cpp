#include "families/attention_case.hpp"

#include <algorithm>
#include <numeric>

#include "families/fixed.hpp"

namespace {

void add_cache(Case &c, const AttentionProblem &p) {
    Dims rows{p.batch, p.key_heads, p.keys};
    if (p.page) {
        // Two pages belong to no sequence.
        Values pages(p.batch * p.keys / p.page + 2);
        std::iota(pages.begin(), pages.end(), 0);
        for (size_t i = 1; i < pages.size(); ++i) std::swap(pages[i], pages[c.range(0, i)]);
        rows = {int64_t(pages.size()), p.page, p.key_heads};
        pages.resize(pages.size() - 2);
        given(c, BLOCK_TABLE, {p.batch, p.keys / p.page}, pages, s32);
    }
    for (int arg : {KEYS, VALUES}) {
        c.input(arg, joined(rows, {arg == KEYS ? p.depth : p.channels}), p.cache, p.layout(arg));
        if (!p.has_row_scales) continue;
        // Powers of two, so that a kernel's rounding of the product changes nothing.
        for (double &it : c.input(SCALES | arg, joined(rows, {1}), p.type, Layout()).values)
            it = std::ldexp(1, -c.range(0, 2) - (c.on_grid ? 1 : 5));
    }
}

// In half of the rows only one element, so that a search must be thorough.
void corrupt_row(Case &c, Tensor &t, int64_t row) {
    const int64_t width = t.dims.back();
    const double junk = t.type == e4m3 ? NAN : c.pick<double>({NAN, NAN, INFINITY, -INFINITY});
    double *const first = &t.values[row * width];
    if (row / t.dims[2] % 2)
        first[c.range(0, width - 1)] = junk;
    else
        std::fill_n(first, width, junk);
}

} // namespace

void add_attention_tensors(Case &c, const AttentionProblem &p) {
    const auto of_queries = [&](int64_t last) { return Dims{p.batch, p.heads, p.queries, last}; };
    const auto input = [&](int arg, const Dims &dims) {
        c.input(arg, dims, p.type, p.layout(arg));
    };
    const auto output = [&](int arg, const Dims &dims) {
        c.output(arg, dims, p.type, p.layout(arg));
    };
    input(QUERIES, of_queries(p.depth));
    add_cache(c, p);
    given(c, FACTOR, {1}, {0.125});
    if (p.pass == p.training) c.output(LOG_TOTALS, of_queries(1), f32, Layout());
    if (p.pass <= p.training) return output(DST, of_queries(p.channels));
    input(DIFF_DST, of_queries(p.channels));
    c.fill(c.input(LOG_TOTALS, of_queries(1), f32, Layout()), 6, 8);
    if (p.pass == p.backward)
        input(DST, of_queries(p.channels));
    else
        c.input(SHARES, of_queries(1), f32, Layout());
    if (p.pass != p.key_gradient) output(DIFF_QUERIES, c[QUERIES].dims);
    if (p.pass != p.query_gradient) output(DIFF_KEYS, c[KEYS].dims);
    if (p.pass == p.backward) output(DIFF_VALUES, c[VALUES].dims);
}

void add_tensor_mask(Case &c, Mask::Kind kind, const Dims &dims, const Layout &layout) {
    const bool adds = kind == Mask::added;
    Tensor &mask = adds ? c.input(MASK, dims, c[QUERIES].type, layout)
                        : given(c, IS_SEEN, dims, {1}, u8, layout);
    for (double &it : mask.values)
        if (c.one_in(3)) it = adds ? -INFINITY : 0;
}

void set_attention(Case &c, const Attention &attention) {
    set_attention_graph(c, attention);
    set_attention_reference(c, attention);
}

void corrupt_unseen(Case &c, const Attention &attention) {
    const std::vector<bool> is_seen = seen_rows(c, attention);
    const Dims stored = stored_rows(c);
    std::vector<bool> is_used(volume(c[KEYS].dims, 0, 3));
    for (size_t row = 0; row < stored.size(); ++row)
        if (is_seen[row] && stored[row] >= 0) is_used[stored[row]] = true;
    for (int arg : {KEYS, VALUES, SCALES | KEYS, SCALES | VALUES})
        if (Tensor *t = c.find(arg); t && t->size() && has_nan(t->type))
            for (size_t row = 0; row < is_used.size(); ++row)
                if (!is_used[row]) corrupt_row(c, *t, row);
    if (Tensor *table = c.find(BLOCK_TABLE)) {
        const int64_t pages = c[KEYS].dims[0], rows = is_used.size() / pages;
        for (double &page : table->values) {
            if (page < 0 || page >= pages) continue;
            const auto first = is_used.begin() + int64_t(page) * rows;
            if (std::count(first, first + rows, true) == 0)
                page = c.pick<double>({page, -1, double(pages), lowest(s32), highest(s32)});
        }
    }
}
