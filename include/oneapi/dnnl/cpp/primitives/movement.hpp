// Reorder, concat, sum and shuffle.

#ifndef ONEAPI_DNNL_CPP_PRIMITIVES_MOVEMENT_HPP
#define ONEAPI_DNNL_CPP_PRIMITIVES_MOVEMENT_HPP

#include "oneapi/dnnl/cpp/primitive_desc.hpp"

namespace dnnl {

struct reorder : primitive {
    struct primitive_desc : primitive_desc_base {
        using primitive_desc_base::primitive_desc_base;
        primitive_desc() = default;
        primitive_desc(dnnl_primitive_desc_t pd) : primitive_desc_base(pd, kind::reorder) {}
        primitive_desc(const engine &src_engine, desc_ref src, const engine &dst_engine,
                       desc_ref dst, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false) {
            describe(allow_empty, dnnl_reorder_primitive_desc_create, src, src_engine, dst,
                     dst_engine, attr);
        }
        primitive_desc(const memory &src, const memory &dst,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false)
            : primitive_desc(src.get_engine(), src.get_desc(), dst.get_engine(), dst.get_desc(),
                             attr, allow_empty) {}

        engine get_src_engine() const { return query_engine(query::reorder_src_engine); }
        engine get_dst_engine() const { return query_engine(query::reorder_dst_engine); }
    };
    ANYDNN_PRIMITIVE(reorder)
    reorder(const memory &src, const memory &dst, const primitive_attr &attr = primitive_attr())
        : reorder(primitive_desc(src, dst, attr)) {}

    using primitive::execute;
    void execute(const stream &astream, memory &src, memory &dst) const {
        execute(astream, {{DNNL_ARG_FROM, src}, {DNNL_ARG_TO, dst}});
    }
};

struct concat : primitive {
    struct primitive_desc : primitive_desc_base {
        using primitive_desc_base::primitive_desc_base;
        primitive_desc() = default;
        primitive_desc(dnnl_primitive_desc_t pd) : primitive_desc_base(pd, kind::concat) {}
        primitive_desc(const engine &aengine, desc_ref dst, int axis,
                       const std::vector<memory::desc> &srcs,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_concat_primitive_desc_create, aengine, dst, srcs.size(),
                     axis, convert_to_c(srcs), attr);
        }
        /// The library chooses dst.
        primitive_desc(const engine &aengine, int axis, const std::vector<memory::desc> &srcs,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_concat_primitive_desc_create, aengine, nullptr, srcs.size(),
                     axis, convert_to_c(srcs), attr);
        }
    };
    ANYDNN_PRIMITIVE(concat)
};

struct sum : primitive {
    struct primitive_desc : primitive_desc_base {
        using primitive_desc_base::primitive_desc_base;
        primitive_desc() = default;
        primitive_desc(dnnl_primitive_desc_t pd) : primitive_desc_base(pd, kind::sum) {}
        primitive_desc(const engine &aengine, desc_ref dst, const std::vector<float> &scales,
                       const std::vector<memory::desc> &srcs,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_sum_primitive_desc_create, aengine, dst, pairs(scales, srcs),
                     scales, convert_to_c(srcs), attr);
        }
        /// The library chooses dst.
        primitive_desc(const engine &aengine, const std::vector<float> &scales,
                       const std::vector<memory::desc> &srcs,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_sum_primitive_desc_create, aengine, nullptr,
                     pairs(scales, srcs), scales, convert_to_c(srcs), attr);
        }

    private:
        static size_t pairs(const std::vector<float> &scales,
                            const std::vector<memory::desc> &srcs) {
            glue::require(scales.size() == srcs.size(), "a sum needs one scale for each source");
            return srcs.size();
        }
    };
    ANYDNN_PRIMITIVE(sum)
};

struct shuffle_forward : primitive {
    struct primitive_desc : glue::forward_desc<kind::shuffle> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, prop_kind pass, desc_ref src, desc_ref dst, int axis,
                       int group_size, const primitive_attr &attr = default_attr(),
                       bool allow_empty = false) {
            describe(allow_empty, dnnl_shuffle_forward_primitive_desc_create, aengine, pass, src,
                     dst, axis, group_size, attr);
        }
    };
    ANYDNN_PRIMITIVE(shuffle_forward)
};

struct shuffle_backward : primitive {
    struct primitive_desc : glue::backward_data_desc<kind::shuffle> {
        using desc_of::desc_of;
        primitive_desc() = default;
        primitive_desc(const engine &aengine, desc_ref diff_src, desc_ref diff_dst, int axis,
                       int group_size, const shuffle_forward::primitive_desc &hint,
                       const primitive_attr &attr = default_attr(), bool allow_empty = false) {
            describe(allow_empty, dnnl_shuffle_backward_primitive_desc_create, aengine, diff_src,
                     diff_dst, axis, group_size, hint, attr);
        }
    };
    ANYDNN_PRIMITIVE(shuffle_backward)
};

} // namespace dnnl

#endif
