// What a graph's results may be: each op's formula over `Num`, which bounds every element's error.
#pragma once

#include <map>

#include "graph.hpp"

// By their edges' ids.
using Tensors = std::map<int, Values>;

// An op with no formula here is drawn only on exact inputs, so its outputs can be taken from a run
// of the graph in f32, op by op. This leaves just those outputs of such a run.
Tensors borrowed_from(const Graph &g, const Tensors &in_f32);

// The tensors that no op reads, before they are rounded to their types.
std::map<int, Nums> reference(const Graph &g, const Tensors &borrowed);

// How far two libraries' f32 results of one op may differ. Each may lose the 16 ulps that OpenCL
// gives its worst function, and of the largest result, since terms may cancel.
double f32_slack(const Values &results);
