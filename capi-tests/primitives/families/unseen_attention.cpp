// Attention over a cache whose rows that no query sees hold NaN and infinities.
#include "families/attention_case.hpp"

namespace {

enum Masking { top_left, host_offset, device_offsets, selected, added, window, lengths };
enum Extra {
    none,
    scales_last,
    transposed,
    quantized,
    cast,
    query_gradient,
    key_gradient,
    backward
};

struct Row {
    Type type;
    int64_t batch, sharers, queries, keys, depth;
    Masking masking;
    Extra extra = none;
};

// A tensor mask hides keys in the middle and at the end, and a few more from each query.
bool sees(const Row &row, int64_t batch, int64_t query, int64_t key) {
    return key % 50 != 7 + batch % 40 && key < row.keys * 2 / 3 && (key + query) % 5;
}

Mask tensor_mask(Case &c, const Row &row) {
    const Dims dims{row.batch, 1, row.queries, row.keys};
    const bool adds = row.masking == added;
    Values &mask = c.input(adds ? MASK : IS_SEEN, dims, adds ? row.type : u8, Layout()).values;
    for (int64_t i = 0; i < volume(dims); ++i) {
        const bool is_seen =
            sees(row, i / volume(dims, 1), i / row.keys % row.queries, i % row.keys);
        mask[i] = !adds ? is_seen : is_seen ? mask[i] : -INFINITY;
    }
    return {adds ? Mask::added : Mask::selected};
}

std::vector<Mask> masks_of(Case &c, const Row &row) {
    const auto of_sequences = [&](int64_t shift) {
        const int64_t limits[] = {row.keys / 2, 3, 129};
        Dims all;
        for (int64_t i = 0; i < row.batch; ++i) all.push_back(limits[i % 3] + shift);
        return all;
    };
    switch (row.masking) {
    case top_left: return {{Mask::causal}};
    case host_offset:
        return {{Mask::causal, {5}, Mask::x_on_high, Mask::selects_seen, -INFINITY, true}};
    case device_offsets: return {{Mask::causal, of_sequences(0)}};
    case window: return {{Mask::causal, of_sequences(0)}, {Mask::window, of_sequences(-37)}};
    case lengths: return {{Mask::lengths, of_sequences(0)}};
    default: return {tensor_mask(c, row)};
    }
}

void set_case(Case &c, const Row &row) {
    AttentionProblem p{row.type, row.batch, row.sharers, row.queries, row.keys, row.depth};
    p.pass = row.extra == query_gradient ? p.query_gradient
             : row.extra == key_gradient ? p.key_gradient
             : row.extra == backward     ? p.backward
                                         : p.forward;
    if (row.extra == quantized) p.cache = s8, p.has_row_scales = true;
    p.layout = [&](int arg) {
        const bool is_cache = arg == KEYS || arg == VALUES;
        return is_cache && row.extra == transposed ? Layout::transposed(4) : Layout();
    };
    add_attention_tensors(c, p);
    Attention attention{masks_of(c, row), true};
    attention.unscaled_masks = row.extra == scales_last ? attention.masks.size() : 0;
    attention.casts_weights = row.extra == cast;
    set_attention(c, attention);
    corrupt_unseen(c, attention);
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
    {bf16, 2, 2, 40, 400, 64, window},
    {f16, 3, 1, 40, 300, 128, lengths, scales_last},
    {bf16, 2, 2, 40, 400, 64, window, backward},
    {f32, 2, 1, 33, 140, 64, lengths, backward},
};

// More tiles than a GPU has compute units, for teams of one, two and three warpgroups on Hopper.
const Row waves[] = {
    {bf16, 300, 2, 2, 1100, 32, selected},
    {f16, 250, 2, 64, 300, 72, device_offsets},
    {bf16, 250, 3, 64, 400, 8, added},
    {bf16, 250, 3, 64, 400, 8, device_offsets},
    {f16, 250, 2, 64, 200, 72, added, query_gradient},
    {bf16, 250, 2, 64, 400, 16, window},
    {bf16, 250, 2, 64, 300, 16, window, backward},
};

const Family families[] = {
    {"attention_unseen_rows", std::size(rows), [](Case &c) { set_case(c, rows[c.number]); }},
    {"attention_unseen_rows_waves", std::size(waves), [](Case &c) { set_case(c, waves[c.number]); },
     "large"},
};

} // namespace
