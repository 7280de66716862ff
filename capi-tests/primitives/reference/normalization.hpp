// Batch, layer, RMS and group normalization: one formula over different sets of elements.
#pragma once

#include "harness/case.hpp"

struct Normalization {
    Dims sets;        // src's dims, with 1 or the number of groups on the axes that statistics span
    int channel_axis; // of scale and shift
    Dims stat_dims;   // of the mean and variance arguments
    unsigned flags;
    float epsilon;
    Layout stat_layout = {};
    Type scale_type = f32;
};

// The flags that every normalization has, and a value for epsilon.
unsigned draw_normalization_flags(Case &c);
float draw_epsilon(Case &c);
// The types of src and dst, scales and post-ops of layer and group normalization.
std::pair<Type, Type> draw_normalization_types(Case &c);
void draw_normalization_attributes(Case &c);

// Adds the tensors that the flags call for, and the reference. The case has src and dst.
void add_normalization(Case &c, const Normalization &n);
// The same for a backward pass, whose forward pass is complete. Sets `prop`.
void add_normalization_backward(Case &c, const Normalization &n);
