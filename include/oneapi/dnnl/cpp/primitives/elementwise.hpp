// Eltwise, binary and PReLU.

#ifndef ONEAPI_DNNL_CPP_PRIMITIVES_ELEMENTWISE_HPP
#define ONEAPI_DNNL_CPP_PRIMITIVES_ELEMENTWISE_HPP

#include "oneapi/dnnl/cpp/primitive_desc.hpp"

namespace dnnl {

struct eltwise_forward : primitive {
    struct primitive_desc : glue::forward_desc<kind::eltwise> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, algorithm alg, desc_ref src,
                       desc_ref dst, float alpha, float beta,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_eltwise_forward_primitive_desc_create, aengine, pass, alg,
                     src, dst, alpha, beta, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, algorithm alg, desc_ref src,
                       desc_ref dst, float alpha, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false)
            : primitive_desc(aengine, pass, alg, src, dst, alpha, 0.f, attr, allow_empty) {}
        primitive_desc(const engine &aengine, prop_kind pass, algorithm alg, desc_ref src,
                       desc_ref dst, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false)
            : primitive_desc(aengine, pass, alg, src, dst, 0.f, 0.f, attr, allow_empty) {}
    };
    ANYDNN_PRIMITIVE(eltwise_forward)
};

struct eltwise_backward : primitive {
    /// `data` is the forward pass's dst for a `use_dst_for_bwd` algorithm, and else its src.
    struct primitive_desc : glue::backward_data_desc<kind::eltwise> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, algorithm alg, desc_ref diff_src, desc_ref diff_dst,
                       desc_ref data, float alpha, float beta,
                       const eltwise_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_eltwise_backward_primitive_desc_create, aengine, alg,
                     diff_src, diff_dst, data, alpha, beta, hint, attr);
        }
        primitive_desc(const engine &aengine, algorithm alg, desc_ref diff_src, desc_ref diff_dst,
                       desc_ref data, float alpha, const eltwise_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false)
            : primitive_desc(aengine, alg, diff_src, diff_dst, data, alpha, 0.f, hint, attr,
                             allow_empty) {}
        primitive_desc(const engine &aengine, algorithm alg, desc_ref diff_src, desc_ref diff_dst,
                       desc_ref data, const eltwise_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false)
            : primitive_desc(aengine, alg, diff_src, diff_dst, data, 0.f, 0.f, hint, attr,
                             allow_empty) {}
    };
    ANYDNN_PRIMITIVE(eltwise_backward)
};

struct binary : primitive {
    struct primitive_desc : glue::desc_of<kind::binary> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, algorithm alg, desc_ref src0, desc_ref src1,
                       desc_ref dst, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false) {
            describe(allow_empty, dnnl_binary_primitive_desc_create, aengine, alg, src0, src1, dst,
                     attr);
        }
        /// `src2` is a select's condition.
        primitive_desc(const engine &aengine, algorithm alg, desc_ref src0, desc_ref src1,
                       desc_ref src2, desc_ref dst, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false) {
            describe(allow_empty, dnnl_binary_primitive_desc_create_v2, aengine, alg, src0, src1,
                     src2, dst, attr);
        }

        memory::desc src0_desc() const { return src_desc(0); }
        memory::desc src1_desc() const { return src_desc(1); }
        memory::desc src2_desc() const { return src_desc(2); }
    };
    ANYDNN_PRIMITIVE(binary)
};

struct prelu_forward : primitive {
    struct primitive_desc : glue::forward_desc<kind::prelu> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref src, desc_ref weights,
                       desc_ref dst, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false) {
            describe(allow_empty, dnnl_prelu_forward_primitive_desc_create, aengine, pass, src,
                     weights, dst, attr);
        }
    };
    ANYDNN_PRIMITIVE(prelu_forward)
};

struct prelu_backward : primitive {
    struct primitive_desc : glue::desc_of<kind::prelu, prop_kind::backward> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, desc_ref src, desc_ref weights, desc_ref diff_src,
                       desc_ref diff_weights, desc_ref diff_dst,
                       const prelu_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_prelu_backward_primitive_desc_create, aengine, src, weights,
                     diff_src, diff_weights, diff_dst, hint, attr);
        }
    };
    ANYDNN_PRIMITIVE(prelu_backward)
};

} // namespace dnnl

#endif
