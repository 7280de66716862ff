// The steps that a primitive applies to its result before it stores it.

#ifndef ONEAPI_DNNL_CPP_POST_OPS_HPP
#define ONEAPI_DNNL_CPP_POST_OPS_HPP

#include "oneapi/dnnl/cpp/primitive.hpp"

namespace dnnl {

ANYDNN_HANDLE_TRAITS(dnnl_post_ops);

struct post_ops : handle<dnnl_post_ops_t> {
    using handle::handle;
    post_ops() : handle(glue::make(dnnl_post_ops_create)) {}
    /// Takes ownership.
    post_ops(dnnl_post_ops_t ops) : handle(ops) {}

    int len() const { return dnnl_post_ops_len(get()); }
    primitive::kind kind(int index) const {
        glue::require(index < len(), "the index is past the last post-op");
        return primitive::kind(dnnl_post_ops_get_kind(get(), index));
    }

    void append_sum(float scale = 1.f, int32_t zero_point = 0,
                    memory::data_type data_type = memory::data_type::undef) {
        glue::call(dnnl_post_ops_append_sum, *this, scale, zero_point, data_type);
    }
    void get_params_sum(int index, float &scale, int32_t &zero_point,
                        memory::data_type &data_type) const {
        data_type = memory::data_type(glue::fetch<dnnl_data_type_t>(
            dnnl_post_ops_get_params_sum, *this, index, &scale, &zero_point));
    }
    void get_params_sum(int index, float &scale, memory::data_type &data_type) const {
        int32_t zero_point;
        get_params_sum(index, scale, zero_point, data_type);
    }
    void get_params_sum(int index, float &scale) const {
        memory::data_type data_type;
        get_params_sum(index, scale, data_type);
    }

    void append_eltwise(algorithm alg, float alpha, float beta) {
        glue::call(dnnl_post_ops_append_eltwise, *this, alg, alpha, beta);
    }
    void get_params_eltwise(int index, algorithm &alg, float &alpha, float &beta) const {
        dnnl_alg_kind_t c_alg;
        glue::call(dnnl_post_ops_get_params_eltwise, *this, index, &c_alg, &alpha, &beta);
        alg = algorithm(c_alg);
    }

    void append_dw(memory::data_type weights_type, memory::data_type bias_type,
                   memory::data_type dst_type, memory::dim kernel, memory::dim stride,
                   memory::dim padding_l) {
        glue::call(dnnl_post_ops_append_dw, *this, weights_type, bias_type, dst_type, kernel,
                   stride, padding_l);
    }
    void get_params_dw(int index, memory::data_type &weights_type, memory::data_type &bias_type,
                       memory::data_type &dst_type, memory::dim &kernel, memory::dim &stride,
                       memory::dim &padding_l) const {
        dnnl_data_type_t weights, bias, dst;
        glue::call(dnnl_post_ops_get_params_dw, *this, index, &weights, &bias, &dst, &kernel,
                   &stride, &padding_l);
        weights_type = memory::data_type(weights);
        bias_type = memory::data_type(bias);
        dst_type = memory::data_type(dst);
    }

    void append_binary(algorithm alg, const memory::desc &src1) {
        glue::call(dnnl_post_ops_append_binary, *this, alg, src1);
    }
    void append_binary(algorithm alg, const memory::desc &src1, const memory::desc &src2) {
        glue::call(dnnl_post_ops_append_binary_v2, *this, alg, src1, src2);
    }
    void get_params_binary(int index, algorithm &alg, memory::desc &src1,
                           memory::desc &src2) const {
        dnnl_alg_kind_t c_alg;
        const_dnnl_memory_desc_t lent1 = nullptr, lent2 = nullptr;
        glue::call(dnnl_post_ops_get_params_binary_v2, *this, index, &c_alg, &lent1, &lent2);
        alg = algorithm(c_alg);
        src1 = glue::copy_of(lent1);
        src2 = glue::copy_of(lent2);
    }
    void get_params_binary(int index, algorithm &alg, memory::desc &src1) const {
        memory::desc src2;
        get_params_binary(index, alg, src1, src2);
    }

    void append_prelu(int mask) { glue::call(dnnl_post_ops_append_prelu, *this, mask); }
    void get_params_prelu(int index, int &mask) const {
        glue::call(dnnl_post_ops_get_params_prelu, *this, index, &mask);
    }
};

} // namespace dnnl

#endif
