// Takes a graph through the Graph API, as a framework would.
#pragma once

#include "graph.hpp"
#include "harness/record.hpp"

struct Manner {
    bool fuses = true;
    // Every real is f32, since upstream has 16-bit types only on some CPUs.
    bool widens = false;
    bool works_in_place = false;
    // Inputs are constant, and each partition runs twice.
    bool repeats = false;
};
constexpr Manner op_by_op{false}, op_by_op_in_f32{false, true};

// The status of the first call that failed, or else the outputs that no op reads: all, if widened.
// Throws where the library has got dims wrong, or has written outside its outputs.
Answer run(const Graph &graph, const Device &device, const Manner &manner);

// In bytes, of a graph that must be one partition.
size_t scratch_of(const Graph &graph, const Device &device);

Answer upstream_answer(Graph graph, const Device &device);
