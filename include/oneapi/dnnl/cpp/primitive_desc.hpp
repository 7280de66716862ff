// What every primitive descriptor can do.

#ifndef ONEAPI_DNNL_CPP_PRIMITIVE_DESC_HPP
#define ONEAPI_DNNL_CPP_PRIMITIVE_DESC_HPP

#include "oneapi/dnnl/cpp/attributes.hpp"

namespace dnnl {

ANYDNN_HANDLE_TRAITS(dnnl_primitive_desc);

namespace glue {

inline const primitive_attr &default_attr() {
    static const primitive_attr &none = *new primitive_attr; // Outlives every static destructor.
    return none;
}

} // namespace glue

/// A problem, with the implementation and the layouts that were chosen for it. A constructor that
/// is given `allow_empty` leaves the handle empty where it would throw the library's refusal.
struct primitive_desc_base : handle<dnnl_primitive_desc_t> {
    using handle::handle;
    primitive_desc_base() = default;

    primitive::kind get_kind() const { return demand<primitive::kind>(query::primitive_kind); }
    const char *impl_info_str() const { return demand<const char *>(query::impl_info_str); }
    engine get_engine() const { return query_engine(query::engine); }
    engine scratchpad_engine() const { return query_engine(query::scratchpad_engine); }
    /// A copy.
    primitive_attr get_primitive_attr() const {
        return glue::make(dnnl_primitive_attr_clone, glue::fetch<const_dnnl_primitive_attr_t>(
                                                         dnnl_primitive_desc_get_attr, *this));
    }
    std::vector<uint8_t> get_cache_blob_id() const {
        const auto size = demand<memory::dim>(query::cache_blob_id_size_s64);
        const auto id = demand<const uint8_t *>(query::cache_blob_id);
        return std::vector<uint8_t>(id, id + size);
    }

    // A parameter that the primitive lacks is 0, `undef` or an empty list. An axis is -1.
    memory::dim query_s64(query what) const { return ask<memory::dim>(what); }
    prop_kind get_prop_kind() const { return ask<prop_kind>(query::prop_kind); }
    algorithm get_algorithm() const { return query_alg(query::alg_kind); }
    algorithm get_cell_kind() const { return query_alg(query::cell_kind); }
    algorithm get_activation_kind() const { return query_alg(query::activation_kind); }
    rnn_direction get_direction() const { return ask<rnn_direction>(query::direction); }
    memory::dims get_strides() const { return query_dims(query::strides); }
    memory::dims get_kernel() const { return query_dims(query::kernel); }
    memory::dims get_dilations() const { return query_dims(query::dilations); }
    memory::dims get_padding_l() const { return query_dims(query::padding_l); }
    memory::dims get_padding_r() const { return query_dims(query::padding_r); }
    std::vector<float> get_factors() const { return ask_spatial<float>(query::factors); }
    float get_alpha() const { return query_f32(query::alpha_f32); }
    float get_beta() const { return query_f32(query::beta_f32); }
    float get_epsilon() const { return query_f32(query::epsilon_f32); }
    float get_k() const { return query_f32(query::k_f32); }
    float get_p() const { return query_f32(query::p_f32); }
    int get_axis() const { return ask<int>(query::axis_s32, -1); }
    memory::dim get_local_size() const { return query_s64(query::local_size_s64); }
    memory::dim get_group_size() const { return query_s64(query::group_size_s64); }
    template <typename T = unsigned> T get_flags() const {
        return static_cast<T>(ask<unsigned>(query::flags));
    }

    // A tensor that the primitive lacks has the zero descriptor.
    memory::desc query_md(query what, int idx = 0) const {
        glue::require(what >= query::src_md && what <= query::exec_arg_md,
                      "the query is not for a memory descriptor");
        return glue::copy_of(dnnl_primitive_desc_query_md(get(), convert_to_c(what), idx));
    }
    memory::desc src_desc(int idx) const { return query_md(query::src_md, idx); }
    memory::desc weights_desc(int idx) const { return query_md(query::weights_md, idx); }
    memory::desc dst_desc(int idx) const { return query_md(query::dst_md, idx); }
    memory::desc diff_src_desc(int idx) const { return query_md(query::diff_src_md, idx); }
    memory::desc diff_weights_desc(int idx) const { return query_md(query::diff_weights_md, idx); }
    memory::desc diff_dst_desc(int idx) const { return query_md(query::diff_dst_md, idx); }
    memory::desc src_desc() const { return src_desc(0); }
    memory::desc weights_desc() const { return weights_desc(0); }
    memory::desc dst_desc() const { return dst_desc(0); }
    memory::desc diff_src_desc() const { return diff_src_desc(0); }
    memory::desc diff_weights_desc() const { return diff_weights_desc(0); }
    memory::desc diff_dst_desc() const { return diff_dst_desc(0); }
    memory::desc workspace_desc() const { return query_md(query::workspace_md); }
    memory::desc scratchpad_desc() const { return query_md(query::scratchpad_md); }

protected:
    using base = primitive_desc_base;
    using desc_ref = glue::desc_ref;
    using dims_ref = glue::dims_ref;

    /// Each copies `pd`, which must be null or of this kind and one of these passes.
    primitive_desc_base(dnnl_primitive_desc_t pd, primitive::kind akind)
        : primitive_desc_base(pd, akind, prop_kind::undef) {}
    primitive_desc_base(dnnl_primitive_desc_t pd, primitive::kind akind, prop_kind pass)
        : primitive_desc_base(pd, akind, pass, pass) {}
    primitive_desc_base(dnnl_primitive_desc_t pd, primitive::kind akind, prop_kind pass,
                        prop_kind other_pass) {
        if (!pd) return;
        reset_with_clone(pd);
        glue::require(get_kind() == akind, "the descriptor is of another kind of primitive");
        const prop_kind found = get_prop_kind();
        glue::require(pass == prop_kind::undef || found == pass || found == other_pass,
                      "the descriptor is of another pass");
    }

    void reset_with_clone(const_dnnl_primitive_desc_t pd) {
        reset(glue::make(dnnl_primitive_desc_clone, pd));
    }

    /// Becomes what a `dnnl_*_primitive_desc_create` makes of `args`.
    template <typename Create, typename... Args>
    void describe(bool allow_empty, Create create, const Args &...args) {
        reset(glue::make_or_empty(allow_empty, create, args...));
    }

    float query_f32(query what) const { return ask<float>(what); }
    algorithm query_alg(query what) const { return ask<algorithm>(what); }
    memory::dims query_dims(query what) const { return ask_spatial<memory::dim>(what); }
    engine query_engine(query what) const { return engine(demand<dnnl_engine_t>(what), true); }

    static const primitive_attr &default_attr() { return glue::default_attr(); }
    const_dnnl_memory_desc_t optional_arg(const memory::desc *md) {
        return md ? md->get() : nullptr;
    }
    const dnnl_dim_t *optional_arg(const memory::dims *list) {
        return list ? list->data() : nullptr;
    }
    const float *optional_arg(const std::vector<float> *list) {
        return list ? list->data() : nullptr;
    }

private:
    template <typename T> T demand(query what) const {
        return glue::fetch<T>(dnnl_primitive_desc_query, *this, what, 0);
    }
    template <typename T> T ask(query what, T absent = T()) const {
        return glue::fetch_or(absent, dnnl_primitive_desc_query, *this, what, 0);
    }
    /// A list with a value for each spatial dim.
    template <typename T> std::vector<T> ask_spatial(query what) const {
        const T *values = ask<const T *>(what);
        if (!values) return {};
        const int ndims = std::max(dst_desc().get_ndims(), diff_dst_desc().get_ndims());
        return std::vector<T>(values, values + std::max(ndims - 2, 0));
    }
};

struct primitive_desc : primitive_desc_base {
    using primitive_desc_base::primitive_desc_base;
    primitive_desc() = default;

    /// Moves to the next implementation, or returns false and stays at the last.
    bool next_impl() {
        const dnnl_status_t code = dnnl_primitive_desc_next_impl(get());
        if (code != dnnl_last_impl_reached) glue::check(code);
        return code == dnnl_success;
    }
};

primitive::primitive(const primitive_desc &pd) : primitive(pd.get()) {}
primitive::primitive(const primitive_desc &pd, const std::vector<uint8_t> &cache_blob)
    : primitive(pd.get(), cache_blob) {}

namespace glue {

/// The descriptor of one kind of primitive, in either of two passes.
template <primitive::kind Kind, prop_kind Pass = prop_kind::undef, prop_kind OtherPass = Pass>
struct desc_of : primitive_desc {
    desc_of() = default;
    /// Copies a descriptor of the C API, and throws if it is of something else.
    desc_of(dnnl_primitive_desc_t pd) : primitive_desc(pd, Kind, Pass, OtherPass) {}
};

template <primitive::kind Kind>
using forward_desc = desc_of<Kind, prop_kind::forward_training, prop_kind::forward_inference>;
template <primitive::kind Kind> using backward_data_desc = desc_of<Kind, prop_kind::backward_data>;
template <primitive::kind Kind>
using backward_weights_desc = desc_of<Kind, prop_kind::backward_weights>;

/// `list`, once it is known to have a value for each spatial dim of `tensor`.
template <typename T> const std::vector<T> &spatial(const std::vector<T> &list, desc_ref tensor) {
    memory::validate_dims(list, tensor.get_ndims() - 2);
    return list;
}

} // namespace glue

/// A primitive whose descriptor is `glue::shared<...>`, under a type of its own.
#define ANYDNN_PRIMITIVE_WITH(name, shared, ...)                                                   \
    struct name : primitive {                                                                      \
        struct primitive_desc : glue::shared<__VA_ARGS__> {                                        \
            using shared::shared;                                                                  \
            primitive_desc() = default;                                                            \
        };                                                                                         \
        ANYDNN_PRIMITIVE(name)                                                                     \
    }

} // namespace dnnl

#endif
