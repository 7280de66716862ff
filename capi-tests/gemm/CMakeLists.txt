capi_test(gemm gemm.c)
