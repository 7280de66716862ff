// The types and attributes that convolution, inner product and matmul draw alike.
#pragma once

#include "reference/contraction.hpp"

struct ContractionTypes {
    Type src, weights, dst, bias; // of the gradients too; bias may be `no_type`
};

enum class Pass { forward, backward_data, backward_weights };
// Which rows of the documentation's tables the primitive has, beyond 16 and 32 bits and int8.
enum Rows { common_rows, all_rows };

// Also sets the math modes, and keeps the data small where dst is narrow.
ContractionTypes draw_types(Case &c, Pass pass, Rows rows);
// Scales for quantized inputs, and for dst. `weights_mask` selects the output channels.
void draw_scales(Case &c, int weights_mask);
// Zero points of src and dst, for the whole tensor or along axis 1.
void draw_channel_zero_points(Case &c);
// For a primitive other than matmul, what oneDNN documents only for that: call the first to draw
// the types, and the second once the tensors are there.
ContractionTypes draw_types_for_matmul_attributes(Case &c);
void draw_matmul_attributes(Case &c, int weights_mask);
// The most multiply-adds that a case of this size may take.
int64_t work_limit(const Case &c);

// Adds a backward pass's tensors from those of its forward pass, which has the types drawn for it.
void add_gradients(Case &c, Pass pass, const ContractionTypes &types);
// Types that a forward pass accepts, to make the hint of a backward pass.
ContractionTypes hint_types(const ContractionTypes &backward);
