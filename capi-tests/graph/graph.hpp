// A graph as plain data, with the values of its inputs, and the means to draw one.
#pragma once

#include "harness/case.hpp"
#include "oneapi/dnnl/dnnl_graph.h"

#define OP(name) dnnl_graph_op_##name
#define ATTR(name) dnnl_graph_op_attr_##name

using Kind = dnnl_graph_op_kind_t;
using Id = size_t;
using Ids = std::vector<Id>;

// Its name tells whether the numbers are floats, integers or a truth value.
struct Setting {
    Setting(dnnl_graph_op_attr_t name, double number) : name(name), numbers{number} {}
    Setting(dnnl_graph_op_attr_t name, const Values &list) : name(name), numbers(list) {}
    Setting(dnnl_graph_op_attr_t name, const Dims &list)
        : name(name), numbers(list.begin(), list.end()) {}
    Setting(dnnl_graph_op_attr_t name, const char *text) : name(name), text(text) {}

    dnnl_graph_op_attr_t name;
    Values numbers;
    std::string text;
};
using Settings = std::vector<Setting>;

struct Node {
    Kind kind;
    Ids inputs, outputs;
    Settings settings;
};

struct Edge {
    Id id;
    Dims dims;
    Type type;
    Layout layout;
    Values values; // an input's, in row-major order
    dnnl_graph_tensor_property_t property = dnnl_graph_tensor_property_undef;
    bool is_input = false;
    bool hides_dims = false; // from the library, which has to infer them
};

struct Graph {
    explicit Graph(Case &c) : c(c), type(c.cycle("type", {f32, f32, bf16, f16})) {}

    Case &c;
    Type type; // of most tensors
    std::vector<Edge> edges;
    std::vector<Node> nodes;
    size_t max_partitions = 1;
    bool is_attention = false;

    // Values are multiples of 1/8, so that sums of their products are exact.
    Id input(const Dims &dims, double low = -2, double high = 2) {
        return typed_input(dims, type, low, high);
    }
    Id typed_input(const Dims &dims, Type type, double low, double high);
    Id host_scalar(Type type, double value);
    Id output(const Dims &dims, Type type);
    // Adds an op with one output.
    Id add(Kind kind, const Ids &inputs, const Dims &dims, const Settings &settings = {},
           Type type = no_type);
    // The same, for an output like the first input.
    Id map(Kind kind, const Ids &inputs, const Settings &settings = {}, Type type = no_type) {
        return add(kind, inputs, dims(inputs[0]), settings, type);
    }
    Dims dims(Id id) const { return edges[id].dims; }
    Dims shape(int min_rank, int max_rank);
    std::string describe() const;
};

// Each gives the first output of the op that it adds. `source` makes an op's data.
using Source = std::function<Id(const Dims &dims, int channel_axis)>;
Id draw_unary(Graph &g, Kind kind, Id src);
Id draw_binary(Graph &g, Kind kind, Id src);
Id draw_matmul(Graph &g, const Source &source);
Id draw_convolution(Graph &g, Kind kind, const Source &source);
Id draw_pooling(Graph &g, Kind kind, const Source &source);
Id draw_view(Graph &g, Kind kind, Id src);
Id draw_quantization(Graph &g, Kind kind, Id src, int channel_axis);
Id draw_op(Graph &g, Kind kind);

// The families.
void draw_single(Graph &g);
void draw_fusion(Graph &g);
void draw_random_dag(Graph &g);
void draw_attention(Graph &g);
void draw_malformed(Graph &g);
constexpr int kind_count = dnnl_graph_op_last_symbol, fusion_count = 9, fault_count = 8;
constexpr int attention_count = 7;
