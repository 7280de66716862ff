#include <algorithm>

#include "families/attention.hpp"
#include "reference/epilogue.hpp"
#include "reference/functions.hpp"

namespace {

// Of the keys or the values, as attention sees them.
Dims cache_dims(Case &c, int arg) {
    const Dims &own = c[arg].dims;
    const Tensor *table = c.find(BLOCK_TABLE);
    return table ? Dims{table->dims[0], own[2], table->dims[1] * own[1], own[3]} : own;
}

// The keys or the values, gathered and dequantized.
Tensor cached(Case &c, const Attention &attention, int arg) {
    if (!c.find(arg)) arg = KEYS;
    const Tensor &stored = c[arg], *scales = c.find(SCALES | arg);
    Tensor t;
    t.dims = cache_dims(c, arg);
    const int64_t width = t.dims.back();
    const double common = bits(stored.type) == 8 ? attention.cache_scale : 1;
    for (int64_t row : stored_rows(c))
        for (int64_t i = 0; i < width; ++i)
            t.values.push_back(row < 0 ? 0
                                       : stored.values[row * width + i] *
                                             (scales ? scales->values[row] : common));
    return t;
}

// For each head of `whole`, that of `part` which it reads or adds to.
Dims shared_heads(const Dims &part, const Dims &whole) {
    return covering({part[0], part[1]}, {whole[0], whole[1]});
}

bool sees(const Mask &mask, int64_t sequence, int64_t query, int64_t key) {
    const int64_t limit = mask.limits.empty() ? 0 : mask.limits[sequence % mask.limits.size()];
    switch (mask.kind) {
    case Mask::causal: return key <= query + limit;
    case Mask::window: return key >= query + limit;
    case Mask::lengths: return key < limit;
    default: return query < limit;
    }
}

void apply_mask(Case &c, const Mask &mask, size_t number, Nums &scores) {
    const Dims dims = score_dims(c);
    const Values own = mask.kind >= Mask::selected
                           ? spread(c[mask.kind == Mask::added ? MASK : IS_SEEN], dims)
                           : Values();
    const Tensor *on_device = c.find(fill_arg(number));
    const double fill = on_device ? on_device->values[0] : mask.fill;
    const auto add = [](Num score, double term) {
        return term == -INFINITY ? Num(term) : term == 0 ? score : score + term;
    };
    const int64_t queries = dims[2], keys = dims[3], of_sequence = volume(dims, 1);
    for (size_t i = 0; i < scores.size(); ++i) {
        if (mask.kind == Mask::added) {
            scores[i] = add(scores[i], own[i]);
        } else if (mask.kind == Mask::selected
                       ? own[i] == 0
                       : !sees(mask, i / of_sequence, i / keys % queries, i % keys)) {
            scores[i] = mask.form == Mask::adds_selected ? add(scores[i], fill) : fill;
        }
    }
}

Nums scaled_and_masked(Case &c, const Attention &attention, Nums scores) {
    const Tensor *factor = c.find(FACTOR);
    for (size_t i = 0; i <= attention.masks.size(); ++i) {
        if (factor && i == attention.unscaled_masks)
            for (Num &score : scores) score = score * factor->values[0];
        if (i < attention.masks.size()) apply_mask(c, attention.masks[i], i, scores);
    }
    return scores;
}

// A score is hidden if it ends as -inf whatever it was.
std::vector<bool> hidden_scores(Case &c, const Attention &attention) {
    std::vector<bool> is_hidden;
    for (Num score : scaled_and_masked(c, attention, Nums(volume(score_dims(c)), NAN)))
        is_hidden.push_back(score.value == -INFINITY);
    return is_hidden;
}

std::vector<bool> rows_seen_by(Case &c, const std::vector<bool> &is_hidden) {
    const Dims dims = score_dims(c), of_cache = cache_dims(c, KEYS);
    const Dims heads = shared_heads(of_cache, dims);
    const int64_t keys = dims[3], of_head = dims[2] * keys;
    std::vector<bool> is_seen(volume(of_cache, 0, 3));
    for (size_t i = 0; i < is_hidden.size(); ++i)
        if (!is_hidden[i]) is_seen[heads[i / of_head] * keys + i % keys] = true;
    return is_seen;
}

// What an f32 operand may lose in tf32, relative. Data on the grid fits in it.
double operand_step(Case &c) {
    const bool may_round = c[QUERIES].type == f32 && c.attributes.fpmath == dnnl_fpmath_mode_tf32;
    return may_round && !c.on_grid ? epsilon(f16) : 0;
}

Num dot(Case &c, const double *left, const double *right, int64_t depth, double step) {
    double sum = 0, magnitude = 0;
    for (int64_t i = 0; i < depth; ++i)
        sum += left[i] * right[i], magnitude += std::fabs(left[i] * right[i]);
    const double of_operands = step ? step * (2 + step) * magnitude : 0;
    return {sum, of_operands + summation_error(depth, magnitude, c.on_grid / 16., ulp())};
}

// The products of each row of `left` with those of `right`, in the order of the scores.
Nums products(Case &c, const Tensor &left, const Tensor &right) {
    const int64_t rows = left.dims[2], keys = right.dims[2], depth = left.dims[3];
    const double step = operand_step(c);
    Nums sums;
    int64_t row = 0;
    for (int64_t head : shared_heads(right.dims, left.dims))
        for (const int64_t end = row + rows; row < end; ++row)
            for (int64_t key = head * keys; key < (head + 1) * keys; ++key)
                sums.push_back(dot(c, left.values.data() + row * depth,
                                   right.values.data() + key * depth, depth, step));
    return sums;
}

// Gives the row's logsumexp.
Num softmax_in_place(Num *row, int64_t keys, bool inf_as_zero) {
    double row_max = -INFINITY;
    for (int64_t i = 0; i < keys; ++i)
        if (!(row[i].value <= row_max) && !std::isnan(row_max)) row_max = row[i].value;
    if (row_max == -INFINITY) {
        std::fill_n(row, keys, inf_as_zero ? 0 : NAN);
        return inf_as_zero ? 0 : unknown;
    }
    Sum sum;
    const Num base = running_max(row_max, keys);
    for (int64_t i = 0; i < keys; ++i) sum += row[i] = exp(row[i] - base);
    const Num row_sum = sum.total();
    for (int64_t i = 0; i < keys; ++i) row[i] = row[i] / row_sum;
    return base + log(row_sum);
}

class Reference {
public:
    Reference(Case &c, const Attention &attention)
        : c(c), attention(attention), dims(score_dims(c)), keys(cached(c, attention, KEYS)),
          values(cached(c, attention, VALUES)), is_hidden(hidden_scores(c, attention)),
          is_seen(rows_seen_by(c, is_hidden)),
          scores(scaled_and_masked(c, attention, products(c, c[QUERIES], keys))) {}

    void forward() {
        Nums log_totals;
        for (int64_t row = 0; row < volume(dims, 0, 3); ++row)
            log_totals.push_back(
                softmax_in_place(scores.data() + row * dims[3], dims[3], attention.inf_as_zero));
        if (c.find(LOG_TOTALS)) c[LOG_TOTALS].want = log_totals;
        mix(DST, scores, values);
    }

    void backward() {
        Nums &weights = scores, slopes = products(c, c[DIFF_DST], values);
        const Nums shares = row_shares();
        const Values &log_totals = c[LOG_TOTALS].values;
        const Tensor *factor = c.find(FACTOR);
        for (size_t i = 0; i < scores.size(); ++i) {
            weights[i] = exp(scores[i] - log_totals[i / dims[3]]);
            const bool is_masked = weights[i].value == 0 && !attention.masks.empty();
            slopes[i] = is_masked ? weights[i] : weights[i] * (slopes[i] - shares[i / dims[3]]);
            if (factor) slopes[i] = slopes[i] * factor->values[0];
            // A NaN that comes after the mask reaches a hidden score, unless its block is skipped.
            for (Num *it : {&weights[i], &slopes[i]})
                if (is_hidden[i] && it->value != 0) *it = unknown;
        }
        if (c.find(DIFF_QUERIES)) mix(DIFF_QUERIES, slopes, keys);
        if (c.find(DIFF_KEYS)) mix(DIFF_KEYS, slopes, c[QUERIES]);
        if (c.find(DIFF_VALUES)) mix(DIFF_VALUES, weights, c[DIFF_DST]);
    }

private:
    Nums row_shares() {
        if (const Tensor *given = c.find(SHARES))
            return {given->values.begin(), given->values.end()};
        const int64_t channels = c[DST].dims[3];
        Nums shares;
        for (int64_t row = 0; row < volume(dims, 0, 3); ++row)
            shares.push_back(dot(c, c[DST].values.data() + row * channels,
                                 c[DIFF_DST].values.data() + row * channels, channels, 0));
        return shares;
    }

    // Sets `want` of an output to weights times `rows`. The gradients of keys and values transpose
    // the weights, and add up the heads that share them.
    void mix(int arg, const Nums &weights, const Tensor &rows) {
        Tensor &dst = c[arg];
        const bool transposes = arg == DIFF_KEYS || arg == DIFF_VALUES;
        const int64_t count = dst.dims[2], terms = rows.dims[2], channels = dst.dims[3];
        const Dims read = shared_heads(rows.dims, dims), written = shared_heads(dst.dims, dims);
        const Type type = c[QUERIES].type;
        const bool is_summed = dst.dims[1] != dims[1];
        // Weights are rounded to the queries' type, in which the least are subnormal.
        const bool is_tf32 = type == f32 && c.attributes.fpmath == dnnl_fpmath_mode_tf32;
        const double step = (is_tf32 ? epsilon(f16) : epsilon(type)) + operand_step(c);
        const double least = type == f16 ? 0x1p-24 : 0;
        const auto element = [&](int64_t head, int64_t row, int64_t channel) {
            double sum = 0, error = 0, magnitude = 0;
            for (int64_t term = 0; term < terms; ++term) {
                const int64_t line = read[head] * terms + term;
                const Num weight = weights[head * count * terms +
                                           (transposes ? term * count + row : row * terms + term)];
                const double value =
                    transposes || is_seen[line] ? rows.values[line * channels + channel] : 0;
                // A key that another query sees may turn this one's zero to NaN, or be skipped.
                if (weight.value == 0 && !std::isfinite(value) && !attention.masks.empty()) {
                    error = INFINITY;
                    continue;
                }
                sum += weight.value * value, magnitude += std::fabs(weight.value * value);
                error += (weight.error + least) * std::fabs(value);
            }
            const int64_t all_terms = is_summed ? terms * dims[1] : terms;
            error += step * magnitude + summation_error(all_terms, magnitude, 0, ulp());
            // Each head's product may be rounded before the sum.
            return Num(sum, is_summed ? error + epsilon(type) * std::fabs(sum) + least : error);
        };
        dst.want.assign(dst.size(), 0);
        for (size_t head = 0; head < written.size(); ++head)
            for (int64_t row = 0; row < count; ++row)
                for (int64_t channel = 0; channel < channels; ++channel) {
                    Num &want = dst.want[(written[head] * count + row) * channels + channel];
                    const Num own = element(head, row, channel);
                    want = {want.value + own.value, want.error + own.error};
                }
    }

    Case &c;
    const Attention &attention;
    const Dims dims;
    const Tensor keys, values;
    const std::vector<bool> is_hidden, is_seen;
    Nums scores;
};

} // namespace

Dims score_dims(Case &c) {
    Dims dims = c[QUERIES].dims;
    dims.back() = cache_dims(c, KEYS)[2];
    return dims;
}

Dims stored_rows(Case &c) {
    const Dims dims = cache_dims(c, KEYS), &own = c[KEYS].dims;
    const Tensor *table = c.find(BLOCK_TABLE);
    Dims rows;
    for (int64_t row = 0; row < volume(dims, 0, 3); ++row) {
        if (!table) {
            rows.push_back(row);
            continue;
        }
        const int64_t key = row % dims[2], head = row / dims[2] % dims[1];
        const int64_t page = table->values[(row / dims[2] / dims[1] * dims[2] + key) / own[1]];
        rows.push_back(page < 0 || page >= own[0] ? -1
                                                  : (page * own[1] + key % own[1]) * own[2] + head);
    }
    return rows;
}

std::vector<bool> seen_rows(Case &c, const Attention &attention) {
    return rows_seen_by(c, hidden_scores(c, attention));
}

void set_attention_reference(Case &c, const Attention &attention) {
    c.reference = [&c, attention] {
        Reference reference(c, attention);
        c.find(DIFF_DST) ? reference.backward() : reference.forward();
    };
}
