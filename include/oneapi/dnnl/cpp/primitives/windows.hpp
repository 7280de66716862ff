// Pooling, resampling and LRN: each result comes from a window of neighbours.

#ifndef ONEAPI_DNNL_CPP_PRIMITIVES_WINDOWS_HPP
#define ONEAPI_DNNL_CPP_PRIMITIVES_WINDOWS_HPP

#include "oneapi/dnnl/cpp/primitive_desc.hpp"

namespace dnnl {

struct pooling_forward : primitive {
    struct primitive_desc : glue::forward_desc<kind::pooling> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, algorithm alg, desc_ref src,
                       desc_ref dst, dims_ref strides, dims_ref kernel, dims_ref dilation,
                       dims_ref padding_l, dims_ref padding_r,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            using glue::spatial;
            describe(allow_empty, dnnl_pooling_forward_primitive_desc_create, aengine, pass, alg,
                     src, dst, spatial(strides, src), spatial(kernel, src), spatial(dilation, src),
                     spatial(padding_l, src), spatial(padding_r, src), attr);
        }
    };
    ANYDNN_PRIMITIVE(pooling_forward)
};

struct pooling_backward : primitive {
    struct primitive_desc : glue::backward_data_desc<kind::pooling> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, algorithm alg, desc_ref diff_src, desc_ref diff_dst,
                       dims_ref strides, dims_ref kernel, dims_ref dilation, dims_ref padding_l,
                       dims_ref padding_r, const pooling_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            using glue::spatial;
            describe(allow_empty, dnnl_pooling_backward_primitive_desc_create, aengine, alg,
                     diff_src, diff_dst, spatial(strides, diff_src), spatial(kernel, diff_src),
                     spatial(dilation, diff_src), spatial(padding_l, diff_src),
                     spatial(padding_r, diff_src), hint, attr);
        }
    };
    ANYDNN_PRIMITIVE(pooling_backward)
};

struct resampling_forward : primitive {
    struct primitive_desc : glue::forward_desc<kind::resampling> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, algorithm alg, desc_ref src,
                       desc_ref dst, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false) {
            describe(allow_empty, dnnl_resampling_forward_primitive_desc_create, aengine, pass, alg,
                     nullptr, src, dst, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, algorithm alg,
                       const std::vector<float> &factors, desc_ref src,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_resampling_forward_primitive_desc_create, aengine, pass, alg,
                     glue::spatial(factors, src), src, nullptr, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, algorithm alg,
                       const std::vector<float> &factors, desc_ref src, desc_ref dst,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_resampling_forward_primitive_desc_create, aengine, pass, alg,
                     glue::spatial(factors, src), src, dst, attr);
        }
    };
    ANYDNN_PRIMITIVE(resampling_forward)
};

struct resampling_backward : primitive {
    struct primitive_desc : glue::backward_data_desc<kind::resampling> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, algorithm alg, desc_ref diff_src, desc_ref diff_dst,
                       const resampling_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_resampling_backward_primitive_desc_create, aengine, alg,
                     nullptr, diff_src, diff_dst, hint, attr);
        }
        primitive_desc(const engine &aengine, algorithm alg, const std::vector<float> &factors,
                       desc_ref diff_src, desc_ref diff_dst,
                       const resampling_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_resampling_backward_primitive_desc_create, aengine, alg,
                     glue::spatial(factors, diff_src), diff_src, diff_dst, hint, attr);
        }
    };
    ANYDNN_PRIMITIVE(resampling_backward)
};

struct lrn_forward : primitive {
    struct primitive_desc : glue::forward_desc<kind::lrn> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, algorithm alg, desc_ref src,
                       desc_ref dst, memory::dim local_size, float alpha, float beta, float k,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_lrn_forward_primitive_desc_create, aengine, pass, alg, src,
                     dst, local_size, alpha, beta, k, attr);
        }
    };
    ANYDNN_PRIMITIVE(lrn_forward)
};

struct lrn_backward : primitive {
    struct primitive_desc : glue::backward_data_desc<kind::lrn> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, algorithm alg, desc_ref diff_src, desc_ref diff_dst,
                       desc_ref src, memory::dim local_size, float alpha, float beta, float k,
                       const lrn_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_lrn_backward_primitive_desc_create, aengine, alg, diff_src,
                     diff_dst, src, local_size, alpha, beta, k, hint, attr);
        }
    };
    ANYDNN_PRIMITIVE(lrn_backward)
};

} // namespace dnnl

#endif
