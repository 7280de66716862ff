// Reverse-mode differentiation over `Num`, so that a reference states its forward pass alone.
#pragma once

#include <functional>
#include <memory>

#include "reference/functions.hpp"

class Tape;

struct Variable {
    Tape *tape = nullptr;
    size_t index = 0;

    Num value() const;
    // Valid after `Tape::propagate`.
    Num gradient() const;
    void add_gradient(Num share) const;
};
using Variables = std::vector<Variable>;

class Tape {
public:
    // `pass_on` hands the variable's gradient to those that it was computed from.
    Variable add(Num value, std::function<void(Num)> pass_on = nullptr);
    void propagate();

private:
    friend Variable;
    struct Entry {
        Num value;
        Sum gradient;
        std::function<void(Num)> pass_on;
    };
    std::vector<Entry> entries_;
};

Variable operator+(Variable a, Variable b);
Variable operator*(Variable a, Variable b);
Variable one_minus(Variable a);
Variable activated(const Activation &activation, Variable a);
// The sum of `row[i] * column[i * stride]`. Both must outlive the tape's `propagate`.
Variable dot(const Variables &row, const Variable *column, size_t stride);
// `a`, whose value a library may round to the real type `type`.
Variable maybe_rounded(Variable a, Type type);
// `a`, whose gradient a library may round so.
Variable gradient_maybe_rounded(Variable a, Type type);
