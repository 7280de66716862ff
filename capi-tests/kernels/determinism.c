/* With the deterministic attribute, results have the same bits wherever the arguments lie. */
#include "work.h"

static dnnl_primitive_desc_t softmax(dnnl_engine_t engine, Attr attr) {
    return softmax_pd(engine, MATRIX(8, 4096), attr);
}

static dnnl_primitive_desc_t odd_softmax(dnnl_engine_t engine, Attr attr) {
    return softmax_pd(engine, MATRIX(3, 5001), attr);
}

static dnnl_primitive_desc_t layer_normalization(dnnl_engine_t engine, Attr attr) {
    dnnl_primitive_desc_t pd;
    OK(dnnl_layer_normalization_forward_primitive_desc_create(&pd, engine, dnnl_forward_training,
                                                              MATRIX(8, 4096), MATRIX(8, 4096),
                                                              NULL, 1e-5f, dnnl_use_shift, attr));
    return pd;
}

static dnnl_primitive_desc_t group_normalization(dnnl_engine_t engine, Attr attr) {
    Desc data = DESC(dnnl_f32, dnnl_nhwc, 2, 64, 16, 16);
    dnnl_primitive_desc_t pd;
    OK(dnnl_group_normalization_forward_primitive_desc_create(&pd, engine, dnnl_forward_training,
                                                              data, data, 8, 1e-5f, 0, attr));
    return pd;
}

static dnnl_primitive_desc_t reduction(dnnl_engine_t engine, Attr attr) {
    dnnl_primitive_desc_t pd;
    OK(dnnl_reduction_primitive_desc_create(&pd, engine, dnnl_reduction_sum, MATRIX(2048, 64),
                                            MATRIX(1, 64), 0, 0, attr));
    return pd;
}

static dnnl_primitive_desc_t matrix_by_vector(dnnl_engine_t engine, Attr attr) {
    return matmul_pd(engine, MATRIX(1, 1024), DESC(dnnl_f32, dnnl_ba, 1024, 64), MATRIX(1, 64),
                     attr);
}

static dnnl_primitive_desc_t small_m(dnnl_engine_t engine, Attr attr) {
    return matmul_pd(engine, DESC(dnnl_bf16, dnnl_ab, 4, 2048), DESC(dnnl_bf16, dnnl_ba, 2048, 64),
                     MATRIX(4, 64), attr);
}

/* Its dst is a view with gaps between the rows, which must be left alone. */
static dnnl_primitive_desc_t matmul(dnnl_engine_t engine, Attr attr) {
    dnnl_memory_desc_t dst;
    OK(dnnl_memory_desc_create_with_strides(&dst, DIMS(128, 64), dnnl_f32, (dnnl_dims_t){80, 1}));
    return matmul_pd(engine, DESC(dnnl_bf16, dnnl_ab, 128, 4096),
                     DESC(dnnl_bf16, dnnl_ab, 4096, 64), dst, attr);
}

static dnnl_primitive_desc_t convolution(dnnl_engine_t engine, Attr attr) {
    return convolution_pd(engine, DESC(dnnl_bf16, dnnl_nhwc, 2, 64, 12, 12),
                          DESC(dnnl_bf16, dnnl_ohwi, 64, 64, 3, 3),
                          DESC(dnnl_bf16, dnnl_nhwc, 2, 64, 10, 10), attr);
}

static dnnl_primitive_desc_t rnn(dnnl_engine_t engine, Attr attr) {
    Desc layer = DESC(dnnl_bf16, dnnl_tnc, 6, 16, 64);
    Desc weights = DESC(dnnl_bf16, dnnl_ldgoi, 1, 1, 64, 1, 64);
    dnnl_primitive_desc_t pd;
    OK(dnnl_vanilla_rnn_forward_primitive_desc_create(
        &pd, engine, dnnl_forward_inference, dnnl_eltwise_tanh, dnnl_unidirectional_left2right,
        layer, NULL, weights, weights, DESC(dnnl_f32, dnnl_ldgo, 1, 1, 1, 64), layer, NULL, 0, 0, 0,
        attr));
    return pd;
}

static const int ids[] = {DNNL_ARG_SRC,      DNNL_ARG_WEIGHTS, DNNL_ARG_WEIGHTS_ITER,
                          DNNL_ARG_BIAS,     DNNL_ARG_SHIFT,   DNNL_ARG_MEAN,
                          DNNL_ARG_VARIANCE, DNNL_ARG_DST,     DNNL_ARG_SCRATCHPAD};

/* Numbers below 1 in magnitude, whether they are read as f32 or as bf16. */
static void fill_with_noise(dnnl_memory_t memory, size_t bytes) {
    uint16_t *halves;
    OK(dnnl_memory_map_data(memory, (void **)&halves));
    for (size_t i = 0; i < bytes / 2; i++) halves[i] = (rand() & 0x81ff) | 0x3c00;
    OK(dnnl_memory_unmap_data(memory, halves));
}

/* A hash of all tensors after one execution. Those of the mask `moved` lie 4 bytes into USM, and
   the others are buffers. */
static uint64_t run(const Gpu *gpu, dnnl_primitive_t primitive, unsigned moved) {
    const_dnnl_primitive_desc_t pd;
    OK(dnnl_primitive_get_primitive_desc(primitive, &pd));
    dnnl_exec_arg_t args[COUNT(ids)];
    size_t sizes[COUNT(ids)];
    int count = 0;
    srand(1);
    for (size_t i = 0; i < COUNT(ids); i++) {
        Desc desc = dnnl_primitive_desc_query_md(pd, dnnl_query_exec_arg_md, ids[i]);
        const size_t bytes = sizes[count] = dnnl_memory_desc_get_size(desc);
        if (bytes == 0) continue;
        dnnl_memory_t memory =
            moved >> i & 1
                ? usm_memory(gpu, desc, (char *)new_usm(gpu, anydnn_usm_device, bytes + 4) + 4)
                : new_memory(gpu, desc, LIBRARY_BUFFER);
        if (ids[i] != DNNL_ARG_SCRATCHPAD) fill_with_noise(memory, bytes);
        args[count++] = (dnnl_exec_arg_t){ids[i], memory};
    }
    RUN(primitive, gpu->stream, count, args);
    uint64_t hash = 0;
    for (int i = 0; i < count && args[i].arg != DNNL_ARG_SCRATCHPAD; i++) {
        uint8_t *bytes;
        OK(dnnl_memory_map_data(args[i].memory, (void **)&bytes));
        for (size_t at = 0; at < sizes[i]; at++) hash = hash * 1000003 + bytes[at];
        OK(dnnl_memory_unmap_data(args[i].memory, bytes));
    }
    return hash;
}

TEST(bits_do_not_follow_the_address) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    need_storage(&gpu, DEVICE_USM);
#define ROW(describe)                                                                              \
    { #describe, describe, 0 }
    const Workload rows[] = {
        ROW(softmax),
        ROW(odd_softmax),
        ROW(layer_normalization),
        ROW(group_normalization),
        ROW(reduction),
        ROW(matrix_by_vector),
        ROW(small_m),
        ROW(matmul),
        ROW(convolution),
        ROW(rnn),
    };
    dnnl_primitive_attr_t attrs[] = {new_attr(), user_scratchpad()};
    /* None, src, the weights, dst, and all. */
    const unsigned masks[] = {0, 1, 6, 128, ~0u};
    for (size_t row = 0; row < COUNT(rows); row++) {
        uint64_t first = 0;
        for (size_t mode = 0; mode < COUNT(attrs); mode++) {
            OK(dnnl_primitive_attr_set_deterministic(attrs[mode], 1));
            dnnl_primitive_t primitive = new_primitive(rows[row].describe(gpu.engine, attrs[mode]));
            for (size_t i = 0; i < COUNT(masks); i++) {
                check_row("%s, scratchpad mode %zu, mask %#x", rows[row].name, mode, masks[i]);
                const uint64_t hash = run(&gpu, primitive, masks[i]);
                if (mode + i == 0) first = hash;
                CHECK(hash == first);
            }
        }
    }
}
