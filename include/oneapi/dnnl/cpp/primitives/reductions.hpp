// Reduction and softmax.

#ifndef ONEAPI_DNNL_CPP_PRIMITIVES_REDUCTIONS_HPP
#define ONEAPI_DNNL_CPP_PRIMITIVES_REDUCTIONS_HPP

#include "oneapi/dnnl/cpp/primitive_desc.hpp"

namespace dnnl {

struct reduction : primitive {
    struct primitive_desc : glue::desc_of<kind::reduction> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, algorithm alg, desc_ref src, desc_ref dst, float p,
                       float eps, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false) {
            describe(allow_empty, dnnl_reduction_primitive_desc_create, aengine, alg, src, dst, p,
                     eps, attr);
        }
    };
    ANYDNN_PRIMITIVE(reduction)
};

struct softmax_forward : primitive {
    struct primitive_desc : glue::forward_desc<kind::softmax> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, algorithm alg, desc_ref src,
                       desc_ref dst, int axis, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false) {
            describe(allow_empty, dnnl_softmax_forward_primitive_desc_create, aengine, pass, alg,
                     src, dst, axis, attr);
        }
    };
    ANYDNN_PRIMITIVE(softmax_forward)
};

struct softmax_backward : primitive {
    struct primitive_desc : glue::backward_data_desc<kind::softmax> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, algorithm alg, desc_ref diff_src, desc_ref diff_dst,
                       desc_ref dst, int axis, const softmax_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_softmax_backward_primitive_desc_create, aengine, alg,
                     diff_src, diff_dst, dst, axis, hint, attr);
        }
    };
    ANYDNN_PRIMITIVE(softmax_backward)
};

} // namespace dnnl

#endif
