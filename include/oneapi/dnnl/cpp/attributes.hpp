// What a primitive does beyond its definition: quantization, post-ops, dropout and modes.

#ifndef ONEAPI_DNNL_CPP_ATTRIBUTES_HPP
#define ONEAPI_DNNL_CPP_ATTRIBUTES_HPP

#include "oneapi/dnnl/cpp/post_ops.hpp"

namespace dnnl {

ANYDNN_HANDLE_TRAITS(dnnl_primitive_attr);

struct primitive_attr : handle<dnnl_primitive_attr_t> {
    using handle::handle;
    primitive_attr() : handle(glue::make(dnnl_primitive_attr_create)) {}
    /// Takes ownership.
    primitive_attr(dnnl_primitive_attr_t attr) : handle(attr) {}

    void set_post_ops(const post_ops &ops) {
        glue::call(dnnl_primitive_attr_set_post_ops, *this, ops);
    }
    /// A copy.
    post_ops get_post_ops() const {
        return glue::make(dnnl_post_ops_clone, glue::fetch<const_dnnl_post_ops_t>(
                                                   dnnl_primitive_attr_get_post_ops, *this));
    }

    void set_dropout(const memory::desc &mask) {
        glue::call(dnnl_primitive_attr_set_dropout, *this, mask);
    }
    void set_dropout(const memory::desc &mask, memory::data_type seed_type, bool use_offset,
                     bool use_host_scalars) {
        glue::call(dnnl_primitive_attr_set_dropout_v2, *this, mask, seed_type, use_offset,
                   use_host_scalars);
    }
    void get_dropout(memory::desc &mask) const {
        mask = glue::copy_of(
            glue::fetch<const_dnnl_memory_desc_t>(dnnl_primitive_attr_get_dropout, *this));
    }
    void get_dropout(memory::desc &mask, memory::data_type &seed_type, bool &use_offset,
                     bool &use_host_scalars) const {
        const_dnnl_memory_desc_t lent;
        dnnl_data_type_t seed;
        int offset, host_scalars;
        glue::call(dnnl_primitive_attr_get_dropout_v2, *this, &lent, &seed, &offset, &host_scalars);
        mask = glue::copy_of(lent);
        seed_type = memory::data_type(seed);
        use_offset = offset != 0;
        use_host_scalars = host_scalars != 0;
    }

    void set_fpmath_mode(fpmath_mode mode, bool apply_to_int = false) {
        glue::call(dnnl_primitive_attr_set_fpmath_mode_v2, *this, mode, apply_to_int);
    }
    fpmath_mode get_fpmath_mode() const {
        return fpmath_mode(
            glue::fetch<dnnl_fpmath_mode_t>(dnnl_primitive_attr_get_fpmath_mode, *this));
    }
    void get_fpmath_mode(fpmath_mode &mode, bool &apply_to_int) const {
        dnnl_fpmath_mode_t c_mode;
        apply_to_int =
            glue::fetch<int>(dnnl_primitive_attr_get_fpmath_mode_v2, *this, &c_mode) != 0;
        mode = fpmath_mode(c_mode);
    }

    void set_accumulation_mode(accumulation_mode mode) {
        glue::call(dnnl_primitive_attr_set_accumulation_mode, *this, mode);
    }
    accumulation_mode get_accumulation_mode() const {
        return accumulation_mode(glue::fetch<dnnl_accumulation_mode_t>(
            dnnl_primitive_attr_get_accumulation_mode, *this));
    }

    void set_deterministic(bool value) {
        glue::call(dnnl_primitive_attr_set_deterministic, *this, value);
    }
    bool get_deterministic() const {
        return glue::fetch<int>(dnnl_primitive_attr_get_deterministic, *this) != 0;
    }

    void set_rounding_mode(int arg, rounding_mode mode) {
        glue::call(dnnl_primitive_attr_set_rounding, *this, arg, mode);
    }
    rounding_mode get_rounding_mode(int arg) const {
        return rounding_mode(
            glue::fetch<dnnl_rounding_mode_t>(dnnl_primitive_attr_get_rounding, *this, arg));
    }

    void set_scratchpad_mode(scratchpad_mode mode) {
        glue::call(dnnl_primitive_attr_set_scratchpad_mode, *this, mode);
    }
    scratchpad_mode get_scratchpad_mode() const {
        return scratchpad_mode(
            glue::fetch<dnnl_scratchpad_mode_t>(dnnl_primitive_attr_get_scratchpad_mode, *this));
    }

    void set_scales_mask(int arg, int mask) {
        glue::call(dnnl_primitive_attr_set_scales_mask, *this, arg, mask);
    }
    void set_scales(int arg, int mask, const memory::dims &groups,
                    memory::data_type data_type = memory::data_type::f32, bool is_on_host = false,
                    quantization_mode qmode = quantization_mode::static_sazp) {
        glue::call(dnnl_primitive_attr_set_scales_v3, *this, arg, mask, groups.size(), groups,
                   data_type, is_on_host, qmode);
    }
    void set_host_scale(int arg, memory::data_type data_type = memory::data_type::f32) {
        set_scales(arg, 0, {}, data_type, true);
    }

    void set_zero_points_mask(int arg, int mask) {
        glue::call(dnnl_primitive_attr_set_zero_points_mask, *this, arg, mask);
    }
    void set_zero_points(int arg, int mask, const memory::dims &groups,
                         memory::data_type data_type = memory::data_type::s32,
                         bool is_on_host = false) {
        glue::call(dnnl_primitive_attr_set_zero_points_v2, *this, arg, mask, groups.size(), groups,
                   data_type, is_on_host);
    }
    void set_host_zero_point(int arg, memory::data_type data_type = memory::data_type::s32) {
        set_zero_points(arg, 0, {}, data_type, true);
    }
    void set_precomputed_reductions(int arg, int mask, const memory::dims &groups,
                                    memory::data_type data_type = memory::data_type::s32) {
        glue::call(dnnl_primitive_attr_set_precomputed_reductions, *this, arg, mask, groups.size(),
                   groups, data_type);
    }

    void set_rnn_data_qparams(float scale, float shift) {
        glue::call(dnnl_primitive_attr_set_rnn_data_qparams, *this, scale, shift);
    }
    void get_rnn_data_qparams(float &scale, float &shift) {
        glue::call(dnnl_primitive_attr_get_rnn_data_qparams, *this, &scale, &shift);
    }
    void set_rnn_weights_qparams(int mask, const std::vector<float> &scales) {
        glue::call(dnnl_primitive_attr_set_rnn_weights_qparams, *this, scales.size(), mask, scales);
    }
    void get_rnn_weights_qparams(int &mask, std::vector<float> &scales) {
        scales = rnn_scales(dnnl_primitive_attr_get_rnn_weights_qparams, mask);
    }
    void set_rnn_weights_projection_qparams(int mask, const std::vector<float> &scales) {
        glue::call(dnnl_primitive_attr_set_rnn_weights_projection_qparams, *this, scales.size(),
                   mask, scales);
    }
    void get_rnn_weights_projection_qparams(int &mask, std::vector<float> &scales) {
        scales = rnn_scales(dnnl_primitive_attr_get_rnn_weights_projection_qparams, mask);
    }

private:
    template <typename Function> std::vector<float> rnn_scales(Function function, int &mask) const {
        dnnl_dim_t count = 0;
        const float *scales = glue::fetch<const float *>(function, *this, &count, &mask);
        return std::vector<float>(scales, scales + count);
    }
};

} // namespace dnnl

#endif
