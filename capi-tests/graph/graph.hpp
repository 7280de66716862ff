// A graph as plain data, with the values of its inputs, and the means to draw one.
#pragma once

#include "anydnn.h"
#include "harness/case.hpp"
#include "oneapi/dnnl/dnnl_graph.h"

#define OP(name) dnnl_graph_op_##name
#define ATTR(name) dnnl_graph_op_attr_##name

using Kind = dnnl_graph_op_kind_t;
using Id = size_t;
using Ids = std::vector<Id>;

inline const Kind gather_kind = Kind(ANYDNN_GRAPH_OP_GATHER),
                  scatter_kind = Kind(ANYDNN_GRAPH_OP_SCATTER);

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
    // Unless 0, the graph is too large to run. It has no values, and is compiled to see its
    // scratch.
    size_t max_scratch = 0;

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
    Id reshape(Id src, const Dims &dims);
    Id transpose(Id src, const Dims &order);
    // From f32 to `type`.
    Id narrowed(Id id) { return type == f32 ? id : map(OP(type_cast), {id}, {}, type); }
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

// How a cache of 8 bits is dequantized.
enum class Scaling { none, per_tensor, before_gather, per_head, per_token, multiplied };
constexpr int scaling_count = 6, cache_pages = 7;
// `of_keys` is the batch, the heads, 1, the keys and the head size.
Id draw_block_table(Graph &g, const Dims &of_keys, int64_t page);
Id draw_cache(Graph &g, Scaling scaling, const Dims &of_keys, std::optional<Id> table);

// The families.
void draw_single(Graph &g);
void draw_fusion(Graph &g);
void draw_indexed(Graph &g);
void draw_layer(Graph &g);
void draw_random_dag(Graph &g);
void draw_attention(Graph &g);
void draw_attention_form(Graph &g);
void draw_attention_on_cache(Graph &g);
void draw_long_attention(Graph &g);
void draw_malformed(Graph &g);
constexpr int kind_count = dnnl_graph_op_last_symbol, fusion_count = 9, fault_count = 8;
constexpr int indexed_count = 27, attention_count = 7, form_count = 7, layer_count = 4;
// Each scaling with pages, and two without.
constexpr int cache_count = scaling_count + 2;
