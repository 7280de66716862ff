// Batch, group and layer normalization.

#ifndef ONEAPI_DNNL_CPP_PRIMITIVES_NORMALIZATIONS_HPP
#define ONEAPI_DNNL_CPP_PRIMITIVES_NORMALIZATIONS_HPP

#include "oneapi/dnnl/cpp/primitive_desc.hpp"

namespace dnnl {

namespace glue {

template <typename Base> struct with_statistics : Base {
    with_statistics() = default;
    with_statistics(dnnl_primitive_desc_t pd) : Base(pd) {}

    normalization_flags get_flags() const {
        return primitive_desc_base::get_flags<normalization_flags>();
    }
    memory::desc mean_desc() const { return statistic(1); }
    memory::desc variance_desc() const { return statistic(2); }

private:
    memory::desc statistic(int idx) const {
        const prop_kind pass = this->get_prop_kind();
        const bool is_input =
            pass == prop_kind::backward || pass == prop_kind::backward_data ||
            (get_flags() & normalization_flags::use_global_stats) != normalization_flags::none;
        return is_input ? this->src_desc(idx) : this->dst_desc(idx);
    }
};

template <primitive::kind Kind> using forward_norm_desc = with_statistics<forward_desc<Kind>>;
template <primitive::kind Kind>
using backward_norm_desc =
    with_statistics<desc_of<Kind, prop_kind::backward, prop_kind::backward_data>>;

} // namespace glue

struct batch_normalization_forward : primitive {
    struct primitive_desc : glue::forward_norm_desc<kind::batch_normalization> {
        using with_statistics::with_statistics;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref src, desc_ref dst,
                       float epsilon, normalization_flags flags,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_batch_normalization_forward_primitive_desc_create, aengine,
                     pass, src, dst, epsilon, flags, attr);
        }
    };
    ANYDNN_PRIMITIVE(batch_normalization_forward)
};

struct batch_normalization_backward : primitive {
    struct primitive_desc : glue::backward_norm_desc<kind::batch_normalization> {
        using with_statistics::with_statistics;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref diff_src, desc_ref diff_dst,
                       desc_ref src, float epsilon, normalization_flags flags,
                       const batch_normalization_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_batch_normalization_backward_primitive_desc_create, aengine,
                     pass, diff_src, diff_dst, src, epsilon, flags, hint, attr);
        }
    };
    ANYDNN_PRIMITIVE(batch_normalization_backward)
};

struct group_normalization_forward : primitive {
    struct primitive_desc : glue::forward_norm_desc<kind::group_normalization> {
        using with_statistics::with_statistics;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref src, desc_ref dst,
                       memory::dim groups, float epsilon, normalization_flags flags,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_group_normalization_forward_primitive_desc_create, aengine,
                     pass, src, dst, groups, epsilon, flags, attr);
        }
    };
    ANYDNN_PRIMITIVE(group_normalization_forward)
};

struct group_normalization_backward : primitive {
    struct primitive_desc : glue::backward_norm_desc<kind::group_normalization> {
        using with_statistics::with_statistics;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref diff_src, desc_ref diff_dst,
                       desc_ref src, memory::dim groups, float epsilon, normalization_flags flags,
                       const group_normalization_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_group_normalization_backward_primitive_desc_create, aengine,
                     pass, diff_src, diff_dst, src, groups, epsilon, flags, hint, attr);
        }
    };
    ANYDNN_PRIMITIVE(group_normalization_backward)
};

struct layer_normalization_forward : primitive {
    /// Without `stats` the library lays them out. Without a type, scale and shift are f32.
    struct primitive_desc : glue::forward_norm_desc<kind::layer_normalization> {
        using with_statistics::with_statistics;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref src, desc_ref dst,
                       desc_ref stats, memory::data_type scale_shift_type, float epsilon,
                       normalization_flags flags, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false) {
            describe(allow_empty, dnnl_layer_normalization_forward_primitive_desc_create_v2,
                     aengine, pass, src, dst, stats, scale_shift_type, epsilon, flags, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref src, desc_ref dst,
                       memory::data_type scale_shift_type, float epsilon, normalization_flags flags,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_layer_normalization_forward_primitive_desc_create_v2,
                     aengine, pass, src, dst, nullptr, scale_shift_type, epsilon, flags, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref src, desc_ref dst,
                       desc_ref stats, float epsilon, normalization_flags flags,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_layer_normalization_forward_primitive_desc_create, aengine,
                     pass, src, dst, stats, epsilon, flags, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref src, desc_ref dst,
                       float epsilon, normalization_flags flags,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_layer_normalization_forward_primitive_desc_create, aengine,
                     pass, src, dst, nullptr, epsilon, flags, attr);
        }
    };
    ANYDNN_PRIMITIVE(layer_normalization_forward)
};

struct layer_normalization_backward : primitive {
    struct primitive_desc : glue::backward_norm_desc<kind::layer_normalization> {
        using with_statistics::with_statistics;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref diff_src, desc_ref diff_dst,
                       desc_ref src, desc_ref stats, memory::data_type diff_scale_shift_type,
                       memory::data_type scale_shift_type, float epsilon, normalization_flags flags,
                       const layer_normalization_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_layer_normalization_backward_primitive_desc_create_v2,
                     aengine, pass, diff_src, diff_dst, src, stats, diff_scale_shift_type,
                     scale_shift_type, epsilon, flags, hint, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref diff_src, desc_ref diff_dst,
                       desc_ref src, memory::data_type diff_scale_shift_type,
                       memory::data_type scale_shift_type, float epsilon, normalization_flags flags,
                       const layer_normalization_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_layer_normalization_backward_primitive_desc_create_v2,
                     aengine, pass, diff_src, diff_dst, src, nullptr, diff_scale_shift_type,
                     scale_shift_type, epsilon, flags, hint, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref diff_src, desc_ref diff_dst,
                       desc_ref src, desc_ref stats, float epsilon, normalization_flags flags,
                       const layer_normalization_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_layer_normalization_backward_primitive_desc_create, aengine,
                     pass, diff_src, diff_dst, src, stats, epsilon, flags, hint, attr);
        }
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref diff_src, desc_ref diff_dst,
                       desc_ref src, float epsilon, normalization_flags flags,
                       const layer_normalization_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_layer_normalization_backward_primitive_desc_create, aengine,
                     pass, diff_src, diff_dst, src, nullptr, epsilon, flags, hint, attr);
        }
    };
    ANYDNN_PRIMITIVE(layer_normalization_backward)
};

} // namespace dnnl

#endif
