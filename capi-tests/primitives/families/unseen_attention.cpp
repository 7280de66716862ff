// Attention over a cache whose rows that no query sees hold NaN and infinities.
#include "families/attention.hpp"
#include "families/fixed.hpp"

namespace {

enum Mask { top_left, host_offset, device_offsets, selected, added };
enum Extra { none, scales_last, transposed, quantized, cast, query_gradient, key_gradient };

struct Row {
    Type type;
    int64_t batch, sharers, queries, keys, depth;
    Mask mask;
    Extra extra = none;
};

// A tensor mask hides keys in the middle and at the end, and a few more from each query.
bool sees(const Row &row, int64_t batch, int64_t query, int64_t key) {
    return key % 50 != 7 + batch % 40 && key < row.keys * 2 / 3 && (key + query) % 5;
}

void add_mask(Case &c, const Row &row, Attention &attention) {
    const Dims dims{row.batch, 1, row.queries, row.keys};
    attention.is_causal = row.mask < selected;
    if (row.mask != added) given(c, MASK, {1, 1, 1, 1}, {-INFINITY});
    if (row.mask == host_offset) attention.host_offset = 5;
    if (row.mask == device_offsets)
        given(c, OFFSETS, {row.batch, 1, 1, 1}, {double(row.keys / 2), 3, 129}, s32);
    if (attention.is_causal) return;
    Values &mask = row.mask == added ? c.input(MASK, dims, row.type, Layout()).values
                                     : given(c, IS_SEEN, dims, {1}, u8).values;
    for (int64_t i = 0; i < volume(dims); ++i)
        if (!sees(row, i / volume(dims, 1), i / row.keys % row.queries, i % row.keys))
            mask[i] = row.mask == added ? -INFINITY : 0;
}

// In every other batch only one element of a row, so that a search must be thorough.
void corrupt_unseen(Case &c, const Row &row, Attention attention) {
    const std::vector<bool> is_hidden = hidden_scores(c, attention);
    std::vector<bool> is_seen(row.batch * row.keys);
    for (size_t i = 0; i < is_hidden.size(); ++i)
        if (!is_hidden[i])
            is_seen[i / (is_hidden.size() / row.batch) * row.keys + i % row.keys] = true;
    for (int arg : row.extra == quantized ? std::vector{ROW_SCALES} : std::vector{KEYS, VALUES})
        for (int64_t line = 0, width = c[arg].dims.back(); line < row.batch * row.keys; ++line) {
            if (is_seen[line]) continue;
            const double junk = c.pick<double>({NAN, NAN, INFINITY, -INFINITY});
            double *const first = &c[arg].values[line * width];
            if (line / row.keys % 2)
                first[c.range(0, width - 1)] = junk;
            else
                std::fill_n(first, width, junk);
        }
}

void set_case(Case &c, const Row &row) {
    const auto of_rows = [&](int64_t last) {
        return Dims{row.batch, row.sharers, row.queries, last};
    };
    Attention attention;
    attention.scales_last = row.extra == scales_last;
    attention.casts_weights = row.extra == cast;
    attention.inf_as_zero = true;
    c.input(QUERIES, of_rows(row.depth), row.type, Layout());
    for (int arg : {KEYS, VALUES}) {
        const Layout layout = row.extra == transposed ? Layout::transposed(4) : Layout();
        const Type type = row.extra == quantized ? s8 : row.type;
        c.input(arg, {row.batch, 1, row.keys, row.depth}, type, layout);
    }
    if (row.extra == quantized)
        given(c, ROW_SCALES, {row.batch, 1, row.keys, 1}, {0x1p-4, 0x1p-5}, row.type);
    given(c, FACTOR, {1}, {0.125});
    add_mask(c, row, attention);
    Dims result = of_rows(row.depth);
    if (row.extra >= query_gradient) {
        c.input(DIFF_DST, of_rows(row.depth), row.type, Layout());
        c.fill(c.input(LOG_TOTALS, of_rows(1), f32, Layout()), 6, 8);
        c.input(SHARES, of_rows(1), f32, Layout());
    }
    if (row.extra == key_gradient) attention.gradient_of = KEYS, result[2] = row.keys;
    c.output(DST, result, row.type, Layout());
    corrupt_unseen(c, row, attention);
    set_attention_graph(c, attention);
    set_attention_reference(c, attention);
}

const Row rows[] = {
    {bf16, 2, 1, 4, 256, 64, host_offset},
    {f16, 2, 2, 70, 200, 128, top_left},
    {bf16, 3, 4, 1, 2500, 128, device_offsets}, // the keys are split
    {bf16, 2, 1, 33, 140, 80, host_offset, scales_last},
    {f16, 2, 2, 9, 140, 256, selected},
    {bf16, 2, 2, 1, 2500, 128, added},
    {f32, 2, 2, 33, 140, 16, added},
    {f16, 2, 1, 40, 136, 64, host_offset, transposed},
    {bf16, 2, 2, 20, 140, 64, selected, quantized},
    {bf16, 2, 1, 33, 140, 64, device_offsets, cast},
    {bf16, 2, 2, 33, 140, 64, host_offset, query_gradient},
    {f16, 2, 1, 33, 140, 128, added, key_gradient},
    {f32, 2, 1, 3, 40, 1032, selected}, // too long for a CPU's kernel, so the scores are stored
};

// More tiles than a GPU has compute units, for teams of one, two and three warpgroups on Hopper.
const Row waves[] = {
    {bf16, 300, 2, 2, 1100, 32, selected},
    {f16, 250, 2, 64, 300, 72, device_offsets},
    {bf16, 250, 3, 64, 400, 8, added},
    {bf16, 250, 3, 64, 400, 8, device_offsets},
    {f16, 250, 2, 64, 200, 72, added, query_gradient},
};

const Family families[] = {
    {"attention_unseen_rows", std::size(rows), [](Case &c) { set_case(c, rows[c.number]); }},
    {"attention_unseen_rows_waves", std::size(waves), [](Case &c) { set_case(c, waves[c.number]); },
     "large"},
};

} // namespace
