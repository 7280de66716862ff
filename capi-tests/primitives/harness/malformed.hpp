// Malformed problems, made from well-formed ones.
#pragma once

#include "harness/case.hpp"

struct Corruption {
    enum Kind { extent, rank, runtime_axis, parameter, other } kind;
    int arg; // the tensor that changed, or 0
    std::string description;
};

// Makes one change that is likely to break a rule of the case's problem.
Corruption corrupt(Case &c);
