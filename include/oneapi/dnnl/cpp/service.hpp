// The library's settings, profiling, and GEMM on host pointers.

#ifndef ONEAPI_DNNL_CPP_SERVICE_HPP
#define ONEAPI_DNNL_CPP_SERVICE_HPP

#include "oneapi/dnnl/cpp/types.hpp"

namespace dnnl {

#include "oneapi/dnnl/cpp/enums/service.inc"

using version_t = dnnl_version_t;
inline const version_t *version() { return dnnl_version(); }

inline status set_verbose(int level) { return status(dnnl_set_verbose(level)); }
inline bool verbose_profiling_enabled() {
    return glue::fetch<int>(dnnl_verbose_profiling_enabled) != 0;
}

inline status set_default_fpmath_mode(fpmath_mode mode) {
    return status(dnnl_set_default_fpmath_mode(convert_to_c(mode)));
}
inline fpmath_mode get_default_fpmath_mode() {
    return fpmath_mode(glue::fetch<dnnl_fpmath_mode_t>(dnnl_get_default_fpmath_mode));
}

inline void set_primitive_cache_capacity(int capacity) {
    glue::call(dnnl_set_primitive_cache_capacity, capacity);
}
inline int get_primitive_cache_capacity() {
    return glue::fetch<int>(dnnl_get_primitive_cache_capacity);
}

inline status set_jit_dump(int enable) { return status(dnnl_set_jit_dump(enable)); }
inline status set_jit_profiling_flags(unsigned flags) {
    return status(dnnl_set_jit_profiling_flags(flags));
}
inline status set_jit_profiling_jitdumpdir(const std::string &dir) {
    return status(dnnl_set_jit_profiling_jitdumpdir(dir.c_str()));
}

inline status set_max_cpu_isa(cpu_isa isa) {
    return status(glue::status_of(dnnl_set_max_cpu_isa, isa));
}
inline cpu_isa get_effective_cpu_isa() { return cpu_isa(dnnl_get_effective_cpu_isa()); }
inline status set_cpu_isa_hints(cpu_isa_hints hints) {
    return status(glue::status_of(dnnl_set_cpu_isa_hints, hints));
}
inline cpu_isa_hints get_cpu_isa_hints() { return cpu_isa_hints(dnnl_get_cpu_isa_hints()); }

inline void reset_profiling(stream &astream) { glue::call(dnnl_reset_profiling, astream); }
/// A value for each execution since the last reset.
inline std::vector<uint64_t> get_profiling_data(stream &astream, profiling_data_kind data_kind) {
    return glue::fetch_all<uint64_t, int>(dnnl_query_profiling_data, astream, data_kind);
}

inline status sgemm(char transa, char transb, dnnl_dim_t M, dnnl_dim_t N, dnnl_dim_t K, float alpha,
                    const float *A, dnnl_dim_t lda, const float *B, dnnl_dim_t ldb, float beta,
                    float *C, dnnl_dim_t ldc) {
    return status(dnnl_sgemm(transa, transb, M, N, K, alpha, A, lda, B, ldb, beta, C, ldc));
}
inline status gemm_u8s8s32(char transa, char transb, char offsetc, dnnl_dim_t M, dnnl_dim_t N,
                           dnnl_dim_t K, float alpha, const uint8_t *A, dnnl_dim_t lda, uint8_t ao,
                           const int8_t *B, dnnl_dim_t ldb, int8_t bo, float beta, int32_t *C,
                           dnnl_dim_t ldc, const int32_t *co) {
    return status(dnnl_gemm_u8s8s32(transa, transb, offsetc, M, N, K, alpha, A, lda, ao, B, ldb, bo,
                                    beta, C, ldc, co));
}
inline status gemm_s8s8s32(char transa, char transb, char offsetc, dnnl_dim_t M, dnnl_dim_t N,
                           dnnl_dim_t K, float alpha, const int8_t *A, dnnl_dim_t lda, int8_t ao,
                           const int8_t *B, dnnl_dim_t ldb, int8_t bo, float beta, int32_t *C,
                           dnnl_dim_t ldc, const int32_t *co) {
    return status(dnnl_gemm_s8s8s32(transa, transb, offsetc, M, N, K, alpha, A, lda, ao, B, ldb, bo,
                                    beta, C, ldc, co));
}

} // namespace dnnl

#endif
