#include "reference/rnn.hpp"

#include <deque>
#include <map>

#include "reference/tape.hpp"

namespace {

Variable logistic(Variable a) { return activated({dnnl_eltwise_logistic}, a); }
Variable tanh(Variable a) { return activated({dnnl_eltwise_tanh}, a); }

class Network {
public:
    Network(const Rnn &rnn, Case &c) : rnn_(rnn), case_(c), type_(c[SRC].type) {
        const Dims &weights = c[WEIGHTS].dims;
        layers_ = weights[0], directions_ = weights[1], hidden_ = weights[4];
        steps_ = c[SRC].dims[0], batch_ = c[SRC].dims[1];
        for (const Tensor &t : c.tensors) {
            if (t.arg >= DIFF_SRC) continue;
            const bool is_result = t.arg >= DST && t.arg <= DST_ITER_C;
            tensors_[t.arg] = is_result ? Variables(t.size(), tape_.add(0)) : read(t);
        }
        // f16 stands for tf32's mantissa.
        if (c.attributes.fpmath == dnnl_fpmath_mode_tf32) {
            type_ = f16;
            for (int arg : {SRC, WEIGHTS, WEIGHTS_ITER, PROJECTION})
                for (Variable &x : tensors_[arg]) x = as_factor(x);
        }
        for (int64_t sample = 0; sample < batch_; ++sample)
            for (int64_t direction = 0; direction < directions_; ++direction)
                walk(direction, sample);
    }

    void write_results() {
        for (Tensor &t : case_.tensors) {
            if (!t.is_output) continue;
            t.want.clear();
            for (Variable x : tensors_[t.arg])
                t.want.push_back(is_integer(t.type) ? encoded(x.value()) : x.value());
        }
    }

    void write_gradients() {
        for (int arg : {DST, DST_ITER, DST_ITER_C})
            for (size_t i = 0; i < tensors_[arg].size(); ++i)
                tensors_[arg][i].add_gradient(case_[diff(arg)].values[i]);
        tape_.propagate();
        for (const auto &[arg, variables] : tensors_) {
            Tensor *t = case_.find(diff(arg));
            if (!t || !t->is_output) continue;
            t->want.clear();
            for (size_t i = 0; i < variables.size(); ++i) {
                if (!t->values.empty()) variables[i].add_gradient(t->values[i]);
                t->want.push_back(variables[i].gradient());
            }
        }
    }

private:
    Num encoded(Num x) const { return x * rnn_.quantization.scale + rnn_.quantization.shift; }

    Num decoded(Num x) const {
        // The shift may be taken out after a product, where its rounding counts in full.
        const RnnQuantization &q = rnn_.quantization;
        return inexact(x) / q.scale - inexact(q.shift) / q.scale;
    }

    Variables read(const Tensor &t) {
        const bool is_weights = t.arg >= WEIGHTS && is_integer(t.type);
        const RnnQuantization &q = rnn_.quantization;
        const Values scales =
            is_weights ? (t.arg == PROJECTION ? q.projection : q.weights).spread(t.dims) : Values();
        Variables variables;
        for (size_t i = 0; i < t.values.size(); ++i) {
            const Num x = t.values[i];
            variables.push_back(tape_.add(is_weights           ? x / scales[i]
                                          : is_integer(t.type) ? decoded(x)
                                                               : x));
        }
        return variables;
    }

    // As the factor of a product holds it.
    Variable as_factor(Variable x) {
        return is_integer(type_) ? tape_.add(decoded(stored(encoded(x.value()), type_)))
                                 : maybe_rounded(x, type_);
    }

    // Row `number` of an input; zeros if that is absent.
    Variables row(int arg, int64_t number, int64_t length) {
        if (!case_.find(arg)) return Variables(length, tape_.add(0));
        const auto first = tensors_[arg].begin() + number * length;
        return Variables(first, first + length);
    }

    const Variables &keep(Variables factors) {
        for (Variable &x : factors) x = as_factor(x);
        return kept_.emplace_back(std::move(factors));
    }

    void put(int arg, int64_t start, const Variables &values) {
        if (case_.find(arg)) std::copy(values.begin(), values.end(), tensors_[arg].begin() + start);
    }

    // `x` times one column of the current layer's weights.
    Variable product(int arg, const Variables &x, int64_t column) {
        const int64_t columns = volume(case_[arg].dims, 3);
        const Variable sum = dot(x, &tensors_[arg][stack_ * x.size() * columns + column], columns);
        return gradient_maybe_rounded(sum, type_);
    }

    Variable of_gate(int arg, int gate, int64_t channel) {
        if (!case_.find(arg)) return tape_.add(0);
        return tensors_[arg][(stack_ * case_[arg].dims[2] + gate) * hidden_ + channel];
    }

    Variable bias(int gate, int64_t channel) {
        return gradient_maybe_rounded(of_gate(BIAS, gate, channel), type_);
    }

    Variable sum(const Variables &x, const Variables &h, int gate, int64_t j) {
        const int64_t column = gate * hidden_ + j;
        return product(WEIGHTS, x, column) + product(WEIGHTS_ITER, h, column) + bias(gate, j);
    }

    Variables lstm(const Variables &x, const Variables &h, Variables &c) {
        Variables next;
        for (int64_t j = 0; j < hidden_; ++j) {
            const auto peep = [&](int which) {
                return gradient_maybe_rounded(of_gate(PEEPHOLE, which, j) * c[j], type_);
            };
            const Variable i = logistic(sum(x, h, 0, j) + peep(0)),
                           f = logistic(sum(x, h, 1, j) + peep(1));
            c[j] = f * c[j] + i * tanh(sum(x, h, 2, j));
            next.push_back(tanh(c[j]) * logistic(sum(x, h, 3, j) + peep(2)));
        }
        if (!case_.find(PROJECTION)) return next;
        const Variables &unprojected = keep(next);
        next.clear();
        for (int64_t j = 0; j < case_[PROJECTION].dims[3]; ++j)
            next.push_back(product(PROJECTION, unprojected, j));
        return next;
    }

    Variables gru(const Variables &x, const Variables &h, Variable attention) {
        Variables r, reset_state, next;
        for (int64_t j = 0; j < hidden_; ++j) {
            r.push_back(logistic(sum(x, h, 1, j)));
            reset_state.push_back(r[j] * h[j]);
        }
        const Variables &reset = keep(reset_state);
        for (int64_t j = 0; j < hidden_; ++j) {
            const int64_t column = 2 * hidden_ + j;
            const Variable o = tanh(rnn_.is_linear_before_reset()
                                        ? product(WEIGHTS, x, column) + bias(2, j) +
                                              r[j] * (product(WEIGHTS_ITER, h, column) + bias(3, j))
                                        : sum(x, reset, 2, j));
            const Variable u = one_minus(attention) * logistic(sum(x, h, 0, j));
            next.push_back(u * h[j] + one_minus(u) * o);
        }
        return next;
    }

    Variables cell(const Variables &x, const Variables &h, Variables &c, Variable attention) {
        if (rnn_.cell == dnnl_vanilla_lstm) return lstm(x, h, c);
        if (rnn_.cell != dnnl_vanilla_rnn) return gru(x, h, attention);
        Variables next;
        for (int64_t j = 0; j < hidden_; ++j)
            next.push_back(activated(rnn_.activation, sum(x, h, 0, j)));
        return next;
    }

    void walk(int64_t direction, int64_t sample) {
        const bool is_reversed = direction == 1 || rnn_.direction == dnnl_unidirectional_right2left;
        std::vector<const Variables *> sequence;
        for (int64_t time = 0; time < steps_; ++time)
            sequence.push_back(
                &kept_.emplace_back(row(SRC, time * batch_ + sample, case_[SRC].dims[2])));
        for (int64_t layer = 0; layer < layers_; ++layer) {
            stack_ = layer * directions_ + direction;
            const int64_t place = stack_ * batch_ + sample;
            const Variables *h = &keep(row(SRC_ITER, place, case_[WEIGHTS_ITER].dims[2]));
            Variables c = row(SRC_ITER_C, place, hidden_);
            for (int64_t step = 0; step < steps_; ++step) {
                const int64_t time = is_reversed ? steps_ - 1 - step : step;
                const Variable attention = row(ATTENTION, time * batch_ + sample, 1)[0];
                h = sequence[time] = &keep(cell(*sequence[time], *h, c, attention));
            }
            put(DST_ITER, place * h->size(), *h);
            put(DST_ITER_C, place * hidden_, c);
        }
        for (int64_t time = 0; time < steps_; ++time) {
            Variables h = *sequence[time];
            int64_t start = (time * batch_ + sample) * case_[DST].dims[2];
            if (direction == 1 && rnn_.direction == dnnl_bidirectional_concat) start += h.size();
            if (direction == 1 && rnn_.direction == dnnl_bidirectional_sum)
                for (size_t j = 0; j < h.size(); ++j) h[j] = h[j] + tensors_[DST][start + j];
            put(DST, start, h);
        }
    }

    const Rnn &rnn_;
    Case &case_;
    Type type_; // of the factors
    int64_t layers_, directions_, steps_, batch_, hidden_;
    int64_t stack_ = 0; // the current layer and direction
    Tape tape_;
    std::map<int, Variables> tensors_;
    std::deque<Variables> kept_;
};

} // namespace

Values WeightScales::spread(const Dims &dims) const {
    Values result;
    for (int64_t index : covering(masked(dims, mask), dims)) result.push_back(values[index]);
    return result;
}

void rnn_reference(const Rnn &rnn, Case &c) {
    Network network(rnn, c);
    c.forward ? network.write_gradients() : network.write_results();
}
