#include "families/attention.hpp"

#include "reference/epilogue.hpp"
#include "reference/functions.hpp"

namespace {

// An operand's values, dequantized.
Tensor operand(Case &c, int arg) {
    Tensor t = c[arg];
    if (!is_integer(t.type)) return t;
    const Values scales = spread(c[ROW_SCALES], t.dims);
    for (size_t i = 0; i < scales.size(); ++i) t.values[i] *= scales[i];
    return t;
}

Dims score_dims(Case &c) {
    Dims dims = c[QUERIES].dims;
    dims.back() = c[KEYS].dims[dims.size() - 2];
    return dims;
}

Values spread_or_zeros(Case &c, int arg) {
    return c.find(arg) ? spread(c[arg], score_dims(c)) : Values(volume(score_dims(c)));
}

// For each score, whether no Select replaces it.
std::vector<bool> chosen_scores(Case &c, Attention attention) {
    const Dims dims = score_dims(c);
    const int64_t keys = dims.back(), queries = dims[dims.size() - 2];
    const Values offsets = spread_or_zeros(c, OFFSETS), is_seen = spread_or_zeros(c, IS_SEEN);
    std::vector<bool> is_chosen;
    for (int64_t i = 0; i < volume(dims); ++i) {
        const int64_t last = i / keys % queries + offsets[i] + attention.host_offset.value_or(0);
        is_chosen.push_back(attention.is_causal ? i % keys <= last
                                                : !c.find(IS_SEEN) || is_seen[i]);
    }
    return is_chosen;
}

// The products of each row of `left` with those of `right`, in the order of the scores.
Nums products(Case &c, const Tensor &left, const Tensor &right) {
    const size_t heads = left.rank() - 2;
    const int64_t rows = left.dims[heads], keys = right.dims[heads], depth = left.dims.back();
    Nums sums;
    int64_t row = 0;
    for (int64_t head : covering(Dims(right.dims.begin(), right.dims.end() - 2),
                                 Dims(left.dims.begin(), left.dims.end() - 2)))
        for (const int64_t end = row + rows; row < end; ++row)
            for (int64_t key = head * keys; key < (head + 1) * keys; ++key) {
                double sum = 0, magnitude = 0;
                for (int64_t i = 0; i < depth; ++i) {
                    const double term =
                        left.values[row * depth + i] * right.values[key * depth + i];
                    sum += term, magnitude += std::fabs(term);
                }
                sums.emplace_back(sum, summation_error(depth, magnitude, c.on_grid / 16., ulp()));
            }
    return sums;
}

void softmax_in_place(Num *row, int64_t keys, bool inf_as_zero) {
    double peak = -INFINITY;
    for (int64_t i = 0; i < keys; ++i)
        if (!(row[i].value <= peak) && !std::isnan(peak)) peak = row[i].value;
    if (peak == -INFINITY) return void(std::fill_n(row, keys, inf_as_zero ? 0 : NAN));
    Sum total;
    const Num base = running_max(peak, keys);
    for (int64_t i = 0; i < keys; ++i) total += row[i] = exp(row[i] - base);
    for (int64_t i = 0; i < keys; ++i) row[i] = row[i] / total.total();
}

Nums weights_of(Case &c, Attention attention, const std::vector<bool> &is_hidden) {
    const int64_t keys = score_dims(c).back();
    Nums scores = products(c, c[QUERIES], operand(c, KEYS));
    const Values mask = spread_or_zeros(c, MASK);
    const std::vector<bool> is_chosen = chosen_scores(c, attention);
    const bool adds = !attention.is_causal && !c.find(IS_SEEN);
    for (size_t i = 0; i < scores.size(); ++i) {
        if (const Tensor *factor = c.find(FACTOR)) scores[i] = scores[i] * factor->values[0];
        if (is_hidden[i] || !is_chosen[i])
            scores[i] = mask[i];
        else if (adds)
            scores[i] = scores[i] + mask[i];
    }
    if (c.find(DIFF_DST)) {
        const Nums slopes = products(c, c[DIFF_DST], operand(c, VALUES));
        for (size_t i = 0; i < scores.size(); ++i) {
            scores[i] = exp(scores[i] - c[LOG_TOTALS].values[i / keys]);
            if (scores[i].value != 0 || !c.find(MASK))
                scores[i] = scores[i] * (slopes[i] - c[SHARES].values[i / keys]);
        }
    } else {
        for (size_t i = 0; i < scores.size(); i += keys)
            softmax_in_place(&scores[i], keys, attention.inf_as_zero);
    }
    return scores;
}

void compute(Case &c, Attention attention) {
    const Tensor values = operand(c, attention.mixed_arg(c));
    Tensor &dst = c[DST];
    const Dims rows(dst.dims.begin(), dst.dims.end() - 1);
    const int64_t terms = values.dims[rows.size() - 1], channels = dst.dims.back();
    const std::vector<bool> is_hidden = hidden_scores(c, attention);
    const Nums weights = weights_of(c, attention, is_hidden);
    const auto score_at = [&](int64_t row, int64_t term) {
        const int64_t within = row % rows.back();
        return attention.gradient_of == QUERIES
                   ? row * terms + term
                   : (row - within) * terms + term * rows.back() + within;
    };
    const Dims heads =
        covering(joined(Dims(values.dims.begin(), values.dims.end() - 2), {1}), rows);
    std::vector<bool> is_seen(volume(values.dims, 0, rows.size()));
    for (int64_t row = 0; row < volume(rows); ++row)
        for (int64_t term = 0; term < terms; ++term)
            if (!is_hidden[score_at(row, term)]) is_seen[heads[row] * terms + term] = true;
    // Weights are rounded to the queries' type, in which the least are subnormal.
    const Type type = c[QUERIES].type;
    const double step = epsilon(type), least = type == f16 ? 0x1p-24 : 0;
    dst.want.clear();
    for (int64_t row = 0; row < volume(rows); ++row)
        for (int64_t channel = 0; channel < channels; ++channel) {
            double sum = 0, error = 0, magnitude = 0;
            for (int64_t term = 0; term < terms; ++term) {
                const Num weight = weights[score_at(row, term)];
                const int64_t line = heads[row] * terms + term;
                const double value = is_seen[line] ? values.values[line * channels + channel] : 0;
                // A key that another query sees may turn this one's zero to NaN, or be skipped.
                if (weight.value == 0 && !std::isfinite(value) && c.find(MASK)) {
                    error = INFINITY;
                    continue;
                }
                sum += weight.value * value, magnitude += std::fabs(weight.value * value);
                error += (weight.error + least) * std::fabs(value);
            }
            error += step * magnitude + summation_error(terms, magnitude, 0, ulp());
            dst.want.emplace_back(sum, error);
        }
}

struct Shape {
    int64_t batch, sharers, queries, keys, depth, channels;
};

Shape draw_shape(Case &c) {
    if (c.size == Size::small) {
        Shape s{c.pick({1, 2}),       c.pick({1, 1, 2}),      c.pick({1, 3, 9}),
                c.pick({1, 33, 131}), c.pick({3, 8, 13, 16}), c.pick({1, 5, 8, 19})};
        if (c.is_empty) *c.pick({&s.batch, &s.queries, &s.keys, &s.keys, &s.depth}) = 0;
        return s;
    }
    const int64_t depth = c.cycle("depth", {64, 64, 128, 40, 80, 256});
    if (c.cycle("decodes", 4) == 0)
        return {2, c.pick({1, 4}), 1, c.by_size(0, 2501, 9001), depth, depth};
    Shape s{c.by_size(0, 2, c.pick({3, 70})), c.pick({1, 2}), c.pick({17, 65, 200, 385}),
            c.pick({127, 129, 333}),          depth,          c.pick({depth, depth, int64_t(24)})};
    while (s.batch * s.sharers * s.queries * s.keys * depth > c.by_size(0, 1 << 23, 1 << 26))
        s.queries = s.queries * 2 / 3;
    return s;
}

void draw(Case &c) {
    enum { plain, added, causal, gradient };
    const int variant = c.cycle("variant", {plain, added, causal, causal, gradient});
    const Shape s = draw_shape(c);
    const Type type =
        c.size == Size::small ? c.float_type() : c.cycle("type", {f16, bf16, bf16, f32});
    const auto layout = [&] {
        Layout drawn = c.pick({Layout(), Layout(), Layout::ordered({0, 2, 1, 3})});
        if (c.one_in(8)) drawn = Layout::transposed(4);
        if (c.one_in(3)) drawn.slack = {0, 0, c.pick({0, 3}), c.pick({8, 8, 1})};
        return drawn;
    };
    const auto of_rows = [&](int64_t last) { return Dims{s.batch, s.sharers, s.queries, last}; };
    c.input(QUERIES, of_rows(s.depth), type, layout());
    c.input(KEYS, {s.batch, 1, s.keys, s.depth}, type, layout());
    c.input(VALUES, {s.batch, 1, s.keys, s.channels}, type, layout());
    c.input(FACTOR, {1}, f32, Layout()).values = {c.pick({0.125, 0.125, 0.0625, -0.125})};
    if (variant == causal) c.input(MASK, {1, 1, 1, 1}, f32, Layout()).values = {-INFINITY};
    if (variant == added)
        for (double &it : c.input(MASK, {s.batch, 1, s.queries, s.keys}, type, layout()).values)
            if (c.one_in(3)) it = -INFINITY;
    if (variant == gradient) {
        c.input(DIFF_DST, of_rows(s.channels), type, layout());
        c.fill(c.input(LOG_TOTALS, of_rows(1), f32, Layout()), 6, 8);
        c.input(SHARES, of_rows(1), f32, Layout());
    }
    c.output(DST, of_rows(variant == gradient ? s.depth : s.channels), type, layout());
    const Attention attention{variant == causal, c.one_in(2)};
    set_attention_graph(c, attention);
    set_attention_reference(c, attention);
}

const Family family("attention", 10, 5, draw);

} // namespace

std::vector<bool> hidden_scores(Case &c, Attention attention) {
    const Values mask = spread_or_zeros(c, MASK);
    const bool selects = attention.is_causal || c.find(IS_SEEN);
    std::vector<bool> is_hidden = chosen_scores(c, attention);
    for (size_t i = 0; i < mask.size(); ++i)
        is_hidden[i] = mask[i] == -INFINITY && !(selects && is_hidden[i]);
    return is_hidden;
}

void set_attention_reference(Case &c, Attention attention) {
    c.reference = [&c, attention] { compute(c, attention); };
}
