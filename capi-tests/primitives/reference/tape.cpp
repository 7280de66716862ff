#include "reference/tape.hpp"

namespace {

Num maybe_rounded(Num a, Type type) {
    const Num rounded = type == f32 ? a : stored(a, type);
    return {a.value, std::max(a.error, std::fabs(rounded.value - a.value) + rounded.error)};
}

} // namespace

Num Variable::value() const { return tape->entries_[index].value; }
Num Variable::gradient() const { return tape->entries_[index].gradient.total(); }
void Variable::add_gradient(Num share) const { tape->entries_[index].gradient += share; }

Variable Tape::add(Num value, std::function<void(Num)> pass_on) {
    entries_.push_back({value, {}, std::move(pass_on)});
    return {this, entries_.size() - 1};
}

void Tape::propagate() {
    for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry)
        if (entry->pass_on) entry->pass_on(entry->gradient.total());
}

Variable operator+(Variable a, Variable b) {
    return a.tape->add(a.value() + b.value(), [=](Num diff) {
        a.add_gradient(diff);
        b.add_gradient(diff);
    });
}

Variable operator*(Variable a, Variable b) {
    return a.tape->add(a.value() * b.value(), [=](Num diff) {
        a.add_gradient(diff * b.value());
        b.add_gradient(diff * a.value());
    });
}

Variable one_minus(Variable a) {
    return a.tape->add(1 - a.value(), [=](Num diff) { a.add_gradient(-diff); });
}

Variable activated(const Activation &activation, Variable a) {
    return a.tape->add(activation(a.value()),
                       [=](Num diff) { a.add_gradient(diff * activation.slope(a.value())); });
}

Variable dot(const Variables &row, const Variable *column, size_t stride) {
    Sum sum;
    for (size_t i = 0; i < row.size(); ++i) sum += row[i].value() * column[i * stride].value();
    return column->tape->add(sum.total(), [&row, column, stride](Num diff) {
        for (size_t i = 0; i < row.size(); ++i) {
            row[i].add_gradient(diff * column[i * stride].value());
            column[i * stride].add_gradient(diff * row[i].value());
        }
    });
}

Variable maybe_rounded(Variable a, Type type) {
    return a.tape->add(maybe_rounded(a.value(), type), [=](Num diff) { a.add_gradient(diff); });
}

Variable gradient_maybe_rounded(Variable a, Type type) {
    return a.tape->add(a.value(), [=](Num diff) { a.add_gradient(maybe_rounded(diff, type)); });
}
