/* Kernels that a CPU's compiler must survive with its vectorizer on, which most tests turn off. */
#include "work.h"

static void check_max_pooling(const Gpu *gpu, dnnl_prop_kind_t propagation) {
    Desc src = DESC(dnnl_s32, dnnl_ABcd16a16b, 16, 16, 103, 9);
    Desc dst = DESC(dnnl_s32, dnnl_ABcd16a16b, 16, 16, 52, 7);
    const dnnl_dims_t strides = {2, 1}, window = {3, 3}, dilation = {0}, padding = {1, 0};
    dnnl_primitive_desc_t pd;
    OK(dnnl_pooling_forward_primitive_desc_create(&pd, gpu->engine, propagation, dnnl_pooling_max,
                                                  src, dst, strides, window, dilation, padding,
                                                  padding, NULL));
    Desc taps = dnnl_primitive_desc_query_md(pd, dnnl_query_workspace_md, 0);
    dnnl_memory_t workspace =
        propagation == dnnl_forward_training ? new_memory(gpu, taps, LIBRARY_BUFFER) : NULL;
    dnnl_memory_t in = new_memory(gpu, src, LIBRARY_BUFFER);
    dnnl_memory_t out = new_memory(gpu, dst, LIBRARY_BUFFER);
    /* Each element holds its offset, so a window's largest is its last. */
    int32_t *values;
    OK(dnnl_memory_map_data(in, (void **)&values));
    for (int i = 0; i < 103 * 9 * 256; i++) values[i] = i;
    OK(dnnl_memory_unmap_data(in, values));
    RUN(new_primitive(pd), gpu->stream,
        ARGS({DNNL_ARG_SRC, in}, {DNNL_ARG_DST, out}, {DNNL_ARG_WORKSPACE, workspace}));
    OK(dnnl_memory_map_data(out, (void **)&values));
    for (int i = 0; i < 52 * 7 * 256; i++) {
        const int y = i / 256 / 7, x = i / 256 % 7, last_y = y == 51 ? 102 : 2 * y + 1;
        EQUAL(values[i], (last_y * 9 + x + 2) * 256 + i % 256);
    }
    OK(dnnl_memory_unmap_data(out, values));
}

TEST(max_pooling_of_integers_in_blocks) {
    unsetenv("CL_CONFIG_CPU_VECTORIZER_MODE");
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    check_max_pooling(&gpu, dnnl_forward_inference);
    check_max_pooling(&gpu, dnnl_forward_training);
}

/* f64 is packed an element at a time, in a loop that the vectorizer would take. */
TEST(f64_matmul_of_row_major_weights) {
    unsetenv("CL_CONFIG_CPU_VECTORIZER_MODE");
    enum { M = 50, K = 37, N = 131 };
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    cl_device_fp_config fp64 = 0;
    CL(clGetDeviceInfo(gpu.device, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof fp64, &fp64, NULL));
    if (!fp64) check_skip("the device has no f64");
    Desc descs[] = {DESC(dnnl_f64, dnnl_ab, M, K), DESC(dnnl_f64, dnnl_ab, K, N),
                    DESC(dnnl_f64, dnnl_ab, M, N)};
    const int counts[] = {M * K, K * N, M * N};
    dnnl_primitive_desc_t pd;
    OK(dnnl_matmul_primitive_desc_create(&pd, gpu.engine, descs[0], descs[1], NULL, descs[2], NULL));
    dnnl_memory_t memories[3];
    double *values;
    for (int i = 0; i < 3; i++) {
        memories[i] = new_memory(&gpu, descs[i], LIBRARY_BUFFER);
        OK(dnnl_memory_map_data(memories[i], (void **)&values));
        for (int j = 0; j < counts[i]; j++) values[j] = j % 23;
        OK(dnnl_memory_unmap_data(memories[i], values));
    }
    RUN(new_primitive(pd), gpu.stream,
        ARGS({DNNL_ARG_SRC, memories[0]}, {DNNL_ARG_WEIGHTS, memories[1]},
             {DNNL_ARG_DST, memories[2]}));
    OK(dnnl_memory_map_data(memories[2], (void **)&values));
    for (int i = 0; i < M * N; i++) {
        int sum = 0;
        for (int k = 0; k < K; k++) sum += (i / N * K + k) % 23 * ((k * N + i % N) % 23);
        EQUAL(values[i] == sum, 1);
    }
    OK(dnnl_memory_unmap_data(memories[2], values));
}
