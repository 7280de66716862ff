/* An optional tensor whose memory has a null handle is left out. */
#include "work.h"

static Gpu gpu;

static dnnl_memory_t without_storage(Desc desc) {
    dnnl_memory_t memory;
    OK(dnnl_memory_create(&memory, desc, gpu.engine, DNNL_MEMORY_NONE));
    return memory;
}

static dnnl_memory_t filled(Desc desc, float value) {
    dnnl_memory_t memory = new_memory(&gpu, desc, LIBRARY_BUFFER);
    fill(memory, value);
    return memory;
}

TEST(a_null_descriptor_gives_empty_memory) {
    dnnl_engine_t engines[] = {open_gpu(dnnl_stream_in_order).engine, cpu_engine()};
    for (size_t i = 0; i < COUNT(engines); i++) {
        dnnl_memory_t memory;
        Desc desc;
        int rank = -1;
        OK(dnnl_memory_create(&memory, NULL, engines[i], DNNL_MEMORY_ALLOCATE));
        OK(dnnl_memory_get_memory_desc(memory, &desc));
        OK(dnnl_memory_desc_query(desc, dnnl_query_ndims_s32, &rank));
        CHECK(rank == 0 && !handle_of(memory));
        OK(dnnl_memory_destroy(memory));
    }
}

static void check_bias_comes_and_goes(dnnl_primitive_desc_t pd, Desc src, Desc weights, Desc bias,
                                      Desc dst, float sum) {
    dnnl_primitive_t primitive = new_primitive(pd);
    dnnl_memory_t result = filled(dst, NAN);
    const dnnl_memory_t biases[] = {without_storage(bias), filled(bias, 10), without_storage(NULL)};
    for (size_t i = 0; i < COUNT(biases); i++) {
        RUN(primitive, gpu.stream,
            ARGS({DNNL_ARG_SRC, filled(src, 1)}, {DNNL_ARG_WEIGHTS, filled(weights, 1)},
                 {DNNL_ARG_BIAS, biases[i]}, {DNNL_ARG_DST, result}));
        HOLDS_ONLY(result, sum + (i == 1 ? 10 : 0));
    }
}

TEST(a_bias) {
    const Gpu engines[] = {open_gpu(dnnl_stream_in_order), {.engine = cpu_engine()}};
    dnnl_primitive_desc_t pd;
    Desc square = MATRIX(3, 3), open = MATRIX(DNNL_RUNTIME_DIM_VAL, 3);
    for (size_t i = 0; i < COUNT(engines); i++) {
        gpu = engines[i];
        OK(dnnl_stream_create(&gpu.stream, gpu.engine, dnnl_stream_in_order));
        OK(dnnl_matmul_primitive_desc_create(&pd, gpu.engine, square, square, square, square,
                                             NULL));
        check_bias_comes_and_goes(pd, square, square, square, square, 3);
    }
    OK(dnnl_matmul_primitive_desc_create(&pd, gpu.engine, open, square, open, open, NULL));
    check_bias_comes_and_goes(pd, square, square, square, square, 3);
    OK(dnnl_inner_product_forward_primitive_desc_create(&pd, gpu.engine, dnnl_forward_inference,
                                                        square, square, VECTOR(3), square, NULL));
    check_bias_comes_and_goes(pd, square, square, VECTOR(3), square, 3);
    Desc line = DESC(dnnl_f32, dnnl_abc, 3, 3, 1);
    const dnnl_dims_t one = {1}, zero = {0};
    OK(dnnl_convolution_forward_primitive_desc_create(
        &pd, gpu.engine, dnnl_forward_inference, dnnl_convolution_direct, line, line, VECTOR(3),
        line, one, zero, zero, zero, NULL));
    check_bias_comes_and_goes(pd, line, line, VECTOR(3), line, 3);
}

TEST(a_bias_gradient) {
    gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_desc_t forward, pd;
    Desc square = MATRIX(3, 3), bias = VECTOR(3);
    OK(dnnl_inner_product_forward_primitive_desc_create(&forward, gpu.engine, dnnl_forward_training,
                                                        square, square, bias, square, NULL));
    OK(dnnl_inner_product_backward_weights_primitive_desc_create(&pd, gpu.engine, square, square,
                                                                 bias, square, forward, NULL));
    dnnl_memory_t result = filled(square, NAN);
    RUN(new_primitive(pd), gpu.stream,
        ARGS({DNNL_ARG_SRC, filled(square, 1)}, {DNNL_ARG_DIFF_DST, filled(square, 2)},
             {DNNL_ARG_DIFF_WEIGHTS, result}, {DNNL_ARG_DIFF_BIAS, without_storage(bias)}));
    HOLDS_ONLY(result, 6);
}

TEST(a_normalizations_scale_and_shift) {
    gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_desc_t pd;
    Desc row = MATRIX(1, 2), channels = VECTOR(2);
    OK(dnnl_layer_normalization_forward_primitive_desc_create(
        &pd, gpu.engine, dnnl_forward_inference, row, row, NULL, 0, dnnl_use_scale | dnnl_use_shift,
        NULL));
    dnnl_primitive_t primitive = new_primitive(pd);
    dnnl_memory_t src = filled(row, 0), dst = filled(row, NAN), none = without_storage(channels);
    write_ramp(src, -1, 2);
    for (int given = 0; given < 4; given++) {
        const float scale = given & 1 ? 0.5 : 1, shift = given & 2 ? 10.25 : 0;
        RUN(primitive, gpu.stream,
            ARGS({DNNL_ARG_SRC, src}, {DNNL_ARG_DST, dst},
                 {DNNL_ARG_SCALE, given & 1 ? filled(channels, scale) : none},
                 {DNNL_ARG_SHIFT, given & 2 ? filled(channels, shift) : none}));
        float *got;
        OK(dnnl_memory_map_data(dst, (void **)&got));
        /* A reciprocal square root may be off by two units in the last place. */
        CHECK(fabsf(got[0] - (shift - scale)) < 4e-6 && fabsf(got[1] - (shift + scale)) < 4e-6);
        OK(dnnl_memory_unmap_data(dst, got));
    }
}

TEST(an_rnns_states_and_bias) {
    gpu = open_gpu(dnnl_stream_in_order);
    Desc data = DESC(dnnl_f32, dnnl_tnc, 2, 1, 1), state = DESC(dnnl_f32, dnnl_ldnc, 1, 1, 1, 1);
    Desc weights = DESC(dnnl_f32, dnnl_ldigo, 1, 1, 1, 1, 1);
    dnnl_primitive_desc_t pd;
    OK(dnnl_vanilla_rnn_forward_primitive_desc_create(
        &pd, gpu.engine, dnnl_forward_inference, dnnl_eltwise_relu, dnnl_unidirectional_left2right,
        data, state, weights, weights, state, data, state, 0, 0, 0, NULL));
    dnnl_memory_t dst = filled(data, NAN), none = without_storage(state);
    RUN(new_primitive(pd), gpu.stream,
        ARGS({DNNL_ARG_SRC_LAYER, filled(data, 2)}, {DNNL_ARG_WEIGHTS_LAYER, filled(weights, 3)},
             {DNNL_ARG_WEIGHTS_ITER, filled(weights, 5)}, {DNNL_ARG_DST_LAYER, dst},
             {DNNL_ARG_SRC_ITER, none}, {DNNL_ARG_BIAS, none}, {DNNL_ARG_DST_ITER, none}));
    HOLDS(dst, 6, 36);
}

TEST(a_poolings_workspace) {
    gpu = open_gpu(dnnl_stream_in_order);
    Desc wide = DESC(dnnl_f32, dnnl_abc, 1, 1, 4), narrow = DESC(dnnl_f32, dnnl_abc, 1, 1, 2);
    const dnnl_dims_t two = {2}, zero = {0};
    dnnl_primitive_desc_t pd;
    OK(dnnl_pooling_forward_primitive_desc_create(&pd, gpu.engine, dnnl_forward_training,
                                                  dnnl_pooling_max, wide, narrow, two, two, zero,
                                                  zero, zero, NULL));
    dnnl_memory_t src = filled(wide, 0), dst = filled(narrow, NAN);
    write_ramp(src, 1, 1);
    RUN(new_primitive(pd), gpu.stream,
        ARGS({DNNL_ARG_SRC, src}, {DNNL_ARG_DST, dst},
             {DNNL_ARG_WORKSPACE, without_storage(NULL)}));
    HOLDS(dst, 2, 4);
}
