// Matmul and inner product.

#ifndef ONEAPI_DNNL_CPP_PRIMITIVES_CONTRACTIONS_HPP
#define ONEAPI_DNNL_CPP_PRIMITIVES_CONTRACTIONS_HPP

#include "oneapi/dnnl/cpp/primitive_desc.hpp"

namespace dnnl {

struct matmul : primitive {
    struct primitive_desc : glue::desc_of<kind::matmul> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, desc_ref src, desc_ref weights, desc_ref bias,
                       desc_ref dst, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false) {
            describe(allow_empty, dnnl_matmul_primitive_desc_create, aengine, src, weights, bias,
                     dst, attr);
        }
        primitive_desc(const engine &aengine, desc_ref src, desc_ref weights, desc_ref dst,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false)
            : primitive_desc(aengine, src, weights, memory::desc(), dst, attr, allow_empty) {}

        memory::desc bias_desc() const { return weights_desc(1); }
    };
    ANYDNN_PRIMITIVE(matmul)
};

struct inner_product_forward : primitive {
    struct primitive_desc : glue::forward_desc<kind::inner_product> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref src, desc_ref weights,
                       desc_ref bias, desc_ref dst, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false) {
            describe(allow_empty, dnnl_inner_product_forward_primitive_desc_create, aengine, pass,
                     src, weights, bias, dst, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref src, desc_ref weights,
                       desc_ref dst, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false)
            : primitive_desc(aengine, pass, src, weights, memory::desc(), dst, attr, allow_empty) {}

        memory::desc bias_desc() const { return weights_desc(1); }
    };
    ANYDNN_PRIMITIVE(inner_product_forward)
};

struct inner_product_backward_data : primitive {
    struct primitive_desc : glue::backward_data_desc<kind::inner_product> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, desc_ref diff_src, desc_ref weights,
                       desc_ref diff_dst, const inner_product_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_inner_product_backward_data_primitive_desc_create, aengine,
                     diff_src, weights, diff_dst, hint, attr);
        }
    };
    ANYDNN_PRIMITIVE(inner_product_backward_data)
};

struct inner_product_backward_weights : primitive {
    struct primitive_desc : glue::backward_weights_desc<kind::inner_product> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, desc_ref src, desc_ref diff_weights,
                       desc_ref diff_bias, desc_ref diff_dst,
                       const inner_product_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_inner_product_backward_weights_primitive_desc_create,
                     aengine, src, diff_weights, diff_bias, diff_dst, hint, attr);
        }
        primitive_desc(const engine &aengine, desc_ref src, desc_ref diff_weights,
                       desc_ref diff_dst, const inner_product_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false)
            : primitive_desc(aengine, src, diff_weights, memory::desc(), diff_dst, hint, attr,
                             allow_empty) {}

        memory::desc diff_bias_desc() const { return diff_weights_desc(1); }
    };
    ANYDNN_PRIMITIVE(inner_product_backward_weights)
};

} // namespace dnnl

#endif
