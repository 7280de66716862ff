// oneDNN's dropout masks and stochastic rounding. The record holds them against upstream.
#pragma once

#include "harness/types.hpp"

// Whether dropout keeps the element at `position` in memory.
bool is_kept(int64_t position, int64_t seed, int64_t offset, double probability);
// `x` as `type` holds it at `position` in memory. It never falls as `x` rises.
double round_at_random(Type type, double x, int64_t position, int32_t seed);
