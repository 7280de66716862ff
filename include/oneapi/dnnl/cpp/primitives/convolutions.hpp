// Convolution and deconvolution, which take the same arguments.

#ifndef ONEAPI_DNNL_CPP_PRIMITIVES_CONVOLUTIONS_HPP
#define ONEAPI_DNNL_CPP_PRIMITIVES_CONVOLUTIONS_HPP

#include "oneapi/dnnl/cpp/primitive_desc.hpp"

namespace dnnl {

namespace glue {

inline memory::dims undilated(dims_ref strides) { return memory::dims(strides.size(), 0); }

template <primitive::kind Kind> struct sliding_forward : forward_desc<Kind> {
    sliding_forward() = default;
    sliding_forward(dnnl_primitive_desc_t pd) : forward_desc<Kind>(pd) {}
    sliding_forward(const engine &aengine, prop_kind pass, algorithm alg, desc_ref src,
                    desc_ref weights, desc_ref bias, desc_ref dst, dims_ref strides,
                    dims_ref dilates, dims_ref padding_l, dims_ref padding_r,
                    const primitive_attr &attr = default_attr(), bool allow_empty = false) {
        const auto create = Kind == primitive::kind::convolution
                                ? dnnl_convolution_forward_primitive_desc_create
                                : dnnl_deconvolution_forward_primitive_desc_create;
        this->describe(allow_empty, create, aengine, pass, alg, src, weights, bias, dst,
                       spatial(strides, src), spatial(dilates, src), spatial(padding_l, src),
                       spatial(padding_r, src), attr);
    }
    sliding_forward(const engine &aengine, prop_kind pass, algorithm alg, desc_ref src,
                    desc_ref weights, desc_ref dst, dims_ref strides, dims_ref dilates,
                    dims_ref padding_l, dims_ref padding_r,
                    const primitive_attr &attr = default_attr(), bool allow_empty = false)
        : sliding_forward(aengine, pass, alg, src, weights, memory::desc(), dst, strides, dilates,
                          padding_l, padding_r, attr, allow_empty) {}
    sliding_forward(const engine &aengine, prop_kind pass, algorithm alg, desc_ref src,
                    desc_ref weights, desc_ref bias, desc_ref dst, dims_ref strides,
                    dims_ref padding_l, dims_ref padding_r,
                    const primitive_attr &attr = default_attr(), bool allow_empty = false)
        : sliding_forward(aengine, pass, alg, src, weights, bias, dst, strides, undilated(strides),
                          padding_l, padding_r, attr, allow_empty) {}
    sliding_forward(const engine &aengine, prop_kind pass, algorithm alg, desc_ref src,
                    desc_ref weights, desc_ref dst, dims_ref strides, dims_ref padding_l,
                    dims_ref padding_r, const primitive_attr &attr = default_attr(),
                    bool allow_empty = false)
        : sliding_forward(aengine, pass, alg, src, weights, dst, strides, undilated(strides),
                          padding_l, padding_r, attr, allow_empty) {}

    memory::desc bias_desc() const { return this->weights_desc(1); }
};

template <primitive::kind Kind, typename Hint>
struct sliding_backward_data : backward_data_desc<Kind> {
    sliding_backward_data() = default;
    sliding_backward_data(dnnl_primitive_desc_t pd) : backward_data_desc<Kind>(pd) {}
    sliding_backward_data(const engine &aengine, algorithm alg, desc_ref diff_src, desc_ref weights,
                          desc_ref diff_dst, dims_ref strides, dims_ref dilates, dims_ref padding_l,
                          dims_ref padding_r, const Hint &hint,
                          const primitive_attr &attr = default_attr(), bool allow_empty = false) {
        const auto create = Kind == primitive::kind::convolution
                                ? dnnl_convolution_backward_data_primitive_desc_create
                                : dnnl_deconvolution_backward_data_primitive_desc_create;
        this->describe(allow_empty, create, aengine, alg, diff_src, weights, diff_dst,
                       spatial(strides, diff_src), spatial(dilates, diff_src),
                       spatial(padding_l, diff_src), spatial(padding_r, diff_src), hint, attr);
    }
    sliding_backward_data(const engine &aengine, algorithm alg, desc_ref diff_src, desc_ref weights,
                          desc_ref diff_dst, dims_ref strides, dims_ref padding_l,
                          dims_ref padding_r, const Hint &hint,
                          const primitive_attr &attr = default_attr(), bool allow_empty = false)
        : sliding_backward_data(aengine, alg, diff_src, weights, diff_dst, strides,
                                undilated(strides), padding_l, padding_r, hint, attr, allow_empty) {
    }
};

template <primitive::kind Kind, typename Hint>
struct sliding_backward_weights : backward_weights_desc<Kind> {
    sliding_backward_weights() = default;
    sliding_backward_weights(dnnl_primitive_desc_t pd) : backward_weights_desc<Kind>(pd) {}
    sliding_backward_weights(const engine &aengine, algorithm alg, desc_ref src,
                             desc_ref diff_weights, desc_ref diff_bias, desc_ref diff_dst,
                             dims_ref strides, dims_ref dilates, dims_ref padding_l,
                             dims_ref padding_r, const Hint &hint,
                             const primitive_attr &attr = default_attr(),
                             bool allow_empty = false) {
        const auto create = Kind == primitive::kind::convolution
                                ? dnnl_convolution_backward_weights_primitive_desc_create
                                : dnnl_deconvolution_backward_weights_primitive_desc_create;
        this->describe(allow_empty, create, aengine, alg, src, diff_weights, diff_bias, diff_dst,
                       spatial(strides, src), spatial(dilates, src), spatial(padding_l, src),
                       spatial(padding_r, src), hint, attr);
    }
    sliding_backward_weights(const engine &aengine, algorithm alg, desc_ref src,
                             desc_ref diff_weights, desc_ref diff_dst, dims_ref strides,
                             dims_ref dilates, dims_ref padding_l, dims_ref padding_r,
                             const Hint &hint, const primitive_attr &attr = default_attr(),
                             bool allow_empty = false)
        : sliding_backward_weights(aengine, alg, src, diff_weights, memory::desc(), diff_dst,
                                   strides, dilates, padding_l, padding_r, hint, attr,
                                   allow_empty) {}
    sliding_backward_weights(const engine &aengine, algorithm alg, desc_ref src,
                             desc_ref diff_weights, desc_ref diff_bias, desc_ref diff_dst,
                             dims_ref strides, dims_ref padding_l, dims_ref padding_r,
                             const Hint &hint, const primitive_attr &attr = default_attr(),
                             bool allow_empty = false)
        : sliding_backward_weights(aengine, alg, src, diff_weights, diff_bias, diff_dst, strides,
                                   undilated(strides), padding_l, padding_r, hint, attr,
                                   allow_empty) {}
    sliding_backward_weights(const engine &aengine, algorithm alg, desc_ref src,
                             desc_ref diff_weights, desc_ref diff_dst, dims_ref strides,
                             dims_ref padding_l, dims_ref padding_r, const Hint &hint,
                             const primitive_attr &attr = default_attr(), bool allow_empty = false)
        : sliding_backward_weights(aengine, alg, src, diff_weights, diff_dst, strides,
                                   undilated(strides), padding_l, padding_r, hint, attr,
                                   allow_empty) {}

    memory::desc diff_bias_desc() const { return this->diff_weights_desc(1); }
};

} // namespace glue

ANYDNN_PRIMITIVE_WITH(convolution_forward, sliding_forward, kind::convolution);
ANYDNN_PRIMITIVE_WITH(convolution_backward_data, sliding_backward_data, kind::convolution,
                      convolution_forward::primitive_desc);
ANYDNN_PRIMITIVE_WITH(convolution_backward_weights, sliding_backward_weights, kind::convolution,
                      convolution_forward::primitive_desc);

ANYDNN_PRIMITIVE_WITH(deconvolution_forward, sliding_forward, kind::deconvolution);
ANYDNN_PRIMITIVE_WITH(deconvolution_backward_data, sliding_backward_data, kind::deconvolution,
                      deconvolution_forward::primitive_desc);
ANYDNN_PRIMITIVE_WITH(deconvolution_backward_weights, sliding_backward_weights, kind::deconvolution,
                      deconvolution_forward::primitive_desc);

} // namespace dnnl

#endif
