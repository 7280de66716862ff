// Malformed problems, made from well-formed ones.
#pragma once

#include "harness/case.hpp"

// Breaks one rule of the case's problem, or may, and says what it changed.
std::string spoil(Case &c);
