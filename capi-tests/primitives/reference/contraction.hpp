// Matrix products with error bounds, and the three passes of a convolution on top of them.
#pragma once

#include "harness/case.hpp"

// An input of a contraction, dequantized.
struct Operand {
    Operand(Case &c, int arg);

    Values values;
    double relative_error = 0; // from scaling, and from the narrowing that fpmath allows
    double shift = 0;          // the largest zero point, scaled: a kernel may sum it apart
    double granule = INFINITY; // of all values
    bool is_integer;           // unscaled, so that the sum is an exact s32
};

// The product of two matrices, m x k and k x n, that were gathered from the operands' values.
class Contraction {
public:
    Contraction(Case &c, int left_arg, int right_arg);
    Nums multiply(const double *a, const double *b, int64_t m, int64_t n, int64_t k) const;

    const Operand left, right;

private:
    double step_; // the accumulator's ulp
};

// Which element of the padded side ("image") each tap of each window reads.
struct Windows {
    Dims image, kernel, strides, dilations, padding_l, padding_r;

    // The windows along each axis.
    Dims counts() const;
    // By window, then by tap: a position in `image`, or -1 in the padding.
    Dims taps() const;
};

// A convolution from `image` [n][groups * in][...] to `features` [n][groups * out][...].
// Deconvolution is the same read backwards, with the weights' channel axes exchanged.
struct Convolution {
    int64_t batch, groups, in, out;
    Windows windows;
    bool weights_are_in_major = false;

    // Each names its first operand's argument; the second's is the weights', or the image's.
    Nums features(Case &c, int image_arg, int weights_arg = WEIGHTS) const;
    Nums image(Case &c, int features_arg) const;
    Nums weights(Case &c, int features_arg, int image_arg) const;
};

void add_bias(Case &c, Nums &values, const Dims &dims, const Dims &bias_dims, int arg = BIAS);
// Sets `want` of diff_bias, if the case has one.
void sum_diff_bias(Case &c);
