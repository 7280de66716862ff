/* Attributes and post-ops: what each setter accepts, and what the getters then say. */
#include <math.h>

#include "transcript.h"

static dnnl_memory_desc_t draw_desc(void) {
    dnnl_dims_t dims = {PICK(1, 5, 5, DNNL_RUNTIME_DIM_VAL), 3};
    dnnl_data_type_t type = PICK(dnnl_u8, dnnl_u8, dnnl_s8, dnnl_f32);
    dnnl_format_tag_t tag = PICK(dnnl_ab, dnnl_ba, dnnl_format_tag_any, dnnl_format_tag_undef);
    dnnl_memory_desc_t desc = NULL;
    dnnl_memory_desc_create_with_tag(&desc, 2, dims, type, tag);
    if (desc) print_desc(desc);
    return desc;
}

static int draw_arg(void) {
    return draw(2) ? PICK(DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST)
                   : PICK(-1, 0, 2, 3, 4, 18, 34, 35, 36, DNNL_ARG_BIAS, DNNL_ARG_DIFF_SRC,
                          DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_MULTIPLE_SRC + 5,
                          DNNL_ARG_MULTIPLE_DST, DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_WEIGHTS,
                          DNNL_ARG_ATTR_POST_OP_DW | DNNL_ARG_BIAS);
}

static void set_quantization(dnnl_primitive_attr_t attr) {
    int arg = draw_arg(), mask = PICK(0, 0, 1, 3, -1), count = PICK(0, 0, 0, 2, 2, 1, 3, -1);
    int on_host = !draw(4), mode = PICK(1, 1, 2, 3, 0, 4);
    dnnl_dims_t groups = {1, PICK(32, 32, 1, 0, -1), 1};
    dnnl_data_type_t type = draw(2) ? PICK(dnnl_f32, dnnl_s32) : draw(dnnl_s64 + 2);
    if (type == dnnl_f8_e5m2) type = dnnl_f8_e4m3; /* Only anyDNN takes such scales. */
    printf("arg %d mask %d groups %d of %" PRId64 " type %d host %d mode %d\n", arg, mask, count,
           groups[1], type, on_host, mode);
    TRY(dnnl_primitive_attr_set_scales_mask(attr, arg, mask));
    TRY(dnnl_primitive_attr_set_scales(attr, arg, mask, count, groups, type));
    TRY(dnnl_primitive_attr_set_scales_v2(attr, arg, mask, count, groups, type, on_host));
    TRY(dnnl_primitive_attr_set_scales_v3(attr, arg, mask, count, groups, type, on_host, mode));
    TRY(dnnl_primitive_attr_set_zero_points_mask(attr, arg, mask));
    TRY(dnnl_primitive_attr_set_zero_points(attr, arg, mask, count, groups, type));
    TRY(dnnl_primitive_attr_set_zero_points_v2(attr, arg, mask, count, groups, type, on_host));
    TRY(dnnl_primitive_attr_set_precomputed_reductions(attr, arg, mask, count, groups, type));
}

static void set_option(dnnl_primitive_attr_t attr) {
    const float scales[] = {0.5f, 2, 3};
    int mode = draw(7), flag = draw(2), arg = draw_arg(), count = draw(5) - 1;
    dnnl_data_type_t seed = PICK(dnnl_s32, dnnl_s64, dnnl_f32);
    printf("mode %d flag %d arg %d count %d seed %d\n", mode, flag, arg, count, seed);
    dnnl_memory_desc_t mask = draw_desc();
    switch (draw(12)) {
        case 0: TRY(dnnl_primitive_attr_set_fpmath_mode(attr, mode)); break;
        case 1: TRY(dnnl_primitive_attr_set_fpmath_mode_v2(attr, mode, flag)); break;
        case 2: TRY(dnnl_primitive_attr_set_accumulation_mode(attr, mode)); break;
        case 3: TRY(dnnl_primitive_attr_set_deterministic(attr, mode)); break;
        case 4: TRY(dnnl_primitive_attr_set_scratchpad_mode(attr, mode)); break;
        case 5: TRY(dnnl_primitive_attr_set_rounding(attr, arg, flag)); break;
        case 6: TRY(dnnl_primitive_attr_set_dropout(attr, mask)); break;
        case 7: TRY(dnnl_primitive_attr_set_dropout_v2(attr, mask, seed, flag, mode)); break;
        case 8: TRY(dnnl_primitive_attr_set_rnn_data_qparams(attr, mode, count)); break;
        case 9:
            TRY(dnnl_primitive_attr_set_rnn_weights_qparams(attr, count, mode - 1, scales));
            break;
        case 10:
            TRY(dnnl_primitive_attr_set_rnn_weights_projection_qparams(attr, count, mode, scales));
            break;
        case 11: TRY(dnnl_set_default_fpmath_mode(mode)); break;
    }
    dnnl_memory_desc_destroy(mask);
}

static void print_options(dnnl_primitive_attr_t attr) {
    dnnl_fpmath_mode_t fpmath, initial;
    dnnl_accumulation_mode_t accumulation;
    dnnl_scratchpad_mode_t scratchpad;
    dnnl_rounding_mode_t rounding;
    int to_int, deterministic, offset, on_host, mask;
    if (TRY(dnnl_primitive_attr_get_fpmath_mode(attr, &fpmath))) printf("%d\n", fpmath);
    if (TRY(dnnl_primitive_attr_get_fpmath_mode_v2(attr, NULL, &to_int))) printf("%d\n", to_int);
    if (TRY(dnnl_get_default_fpmath_mode(&initial))) printf("%d\n", initial);
    if (TRY(dnnl_primitive_attr_get_accumulation_mode(attr, &accumulation)))
        printf("%d\n", accumulation);
    if (TRY(dnnl_primitive_attr_get_deterministic(attr, &deterministic)))
        printf("%d\n", deterministic);
    if (TRY(dnnl_primitive_attr_get_scratchpad_mode(attr, &scratchpad))) printf("%d\n", scratchpad);
    if (TRY(dnnl_primitive_attr_get_rounding(attr, draw_arg(), &rounding)))
        printf("%d\n", rounding);

    const_dnnl_memory_desc_t desc;
    dnnl_data_type_t seed;
    if (TRY(dnnl_primitive_attr_get_dropout(attr, &desc))) print_desc(desc);
    if (TRY(dnnl_primitive_attr_get_dropout_v2(attr, NULL, &seed, &offset, &on_host)))
        printf("%d %d %d\n", seed, offset, on_host);

    float scale, shift;
    const float *scales;
    dnnl_dim_t count;
    if (TRY(dnnl_primitive_attr_get_rnn_data_qparams(attr, &scale, &shift)))
        printf("%g %g\n", scale, shift);
    if (TRY(dnnl_primitive_attr_get_rnn_weights_qparams(attr, &count, &mask, &scales)))
        printf("%" PRId64 " %d %g\n", count, mask, scales[count - 1]);
    if (TRY(dnnl_primitive_attr_get_rnn_weights_projection_qparams(attr, &count, &mask, &scales)))
        printf("%" PRId64 " %d %g\n", count, mask, scales[count - 1]);
}

void run_attr(void) {
    for (int round = 0; round < 800; round++) {
        dnnl_primitive_attr_t attr = NULL, clone = NULL;
        if (draw(40)) TRY(dnnl_primitive_attr_create(&attr));
        for (int step = 0; step < 6; step++) {
            set_quantization(attr);
            set_option(attr);
        }
        TRY(dnnl_primitive_attr_clone(&clone, attr));
        TRY(dnnl_primitive_attr_destroy(attr));
        print_options(clone);
        dnnl_primitive_attr_destroy(clone);
    }
}

static void append_post_op(dnnl_post_ops_t ops) {
    float alpha = PICK(0, 1, -1, 6), beta = draw(20) ? PICK(0, 1, 6) : NAN;
    dnnl_alg_kind_t eltwise = draw(4) ? dnnl_eltwise_relu + draw(22) : 0x100 + draw(8);
    dnnl_alg_kind_t binary = dnnl_binary_add + draw(14);
    dnnl_data_type_t type = draw(dnnl_u8 + 1), other = draw(dnnl_u8 + 1);
    int kernel = draw(4), stride = draw(3), padding = draw(4) - 1;
    printf("alpha %g beta %g algorithms %x %x types %d %d window %d %d %d\n", alpha, beta, eltwise,
           binary, type, other, kernel, stride, padding);
    dnnl_memory_desc_t src1 = draw_desc(), src2 = draw_desc();
    int kind = draw(6);
    if (kind == 0) TRY(dnnl_post_ops_append_sum(ops, alpha, padding, type));
    if (kind == 1) TRY(dnnl_post_ops_append_eltwise(ops, eltwise, alpha, beta));
    if (kind == 2) TRY(dnnl_post_ops_append_prelu(ops, padding));
    if (kind == 3) TRY(dnnl_post_ops_append_dw(ops, type, other, other, kernel, stride, padding));
    if (kind == 4 && src1 && binary != dnnl_binary_select)
        TRY(dnnl_post_ops_append_binary(ops, binary, src1));
    if (kind == 5 && src1 && src2) TRY(dnnl_post_ops_append_binary_v2(ops, binary, src1, src2));
    dnnl_memory_desc_destroy(src1);
    dnnl_memory_desc_destroy(src2);
}

static void print_post_op(const_dnnl_post_ops_t ops, int i) {
    float a, b;
    int number;
    dnnl_alg_kind_t algorithm;
    dnnl_data_type_t types[3];
    dnnl_dims_t window;
    const_dnnl_memory_desc_t src1, src2;
    printf("post-op %d is of kind %d\n", i, dnnl_post_ops_get_kind(ops, i));
    if (TRY(dnnl_post_ops_get_params_sum(ops, i, &a, &number, types)))
        printf("%g %d %d\n", a, number, types[0]);
    if (TRY(dnnl_post_ops_get_params_eltwise(ops, i, &algorithm, &a, &b)))
        printf("%x %g %g\n", algorithm, a, b);
    if (dnnl_post_ops_get_kind(ops, i) == dnnl_prelu
        && TRY(dnnl_post_ops_get_params_prelu(ops, i, &number)))
        printf("%d\n", number);
    if (TRY(dnnl_post_ops_get_params_dw(ops, i, types, types + 1, types + 2, window, window + 1,
                                        window + 2))) {
        print_dims("window", window, 3);
        printf(" %d %d %d\n", types[0], types[1], types[2]);
    }
    if (TRY(dnnl_post_ops_get_params_binary(ops, i, NULL, &src1))) print_desc(src1);
    if (TRY(dnnl_post_ops_get_params_binary_v2(ops, i, &algorithm, NULL, &src2))) {
        printf("%x\n", algorithm);
        if (algorithm == dnnl_binary_select) print_desc(src2);
    }
}

void run_post_ops(void) {
    for (int round = 0; round < 200; round++) {
        dnnl_post_ops_t ops = NULL, clone = NULL;
        dnnl_primitive_attr_t attr;
        const_dnnl_post_ops_t lent = NULL;
        if (draw(40)) TRY(dnnl_post_ops_create(&ops));
        for (int count = draw(30); count > 0; count--) append_post_op(ops);
        printf("%d post-ops\n", dnnl_post_ops_len(ops));
        TRY(dnnl_post_ops_clone(&clone, ops));
        TRY(dnnl_post_ops_destroy(ops));
        dnnl_primitive_attr_create(&attr);
        TRY(dnnl_primitive_attr_set_post_ops(attr, clone));
        dnnl_post_ops_destroy(clone);
        TRY(dnnl_primitive_attr_get_post_ops(attr, &lent));
        for (int i = -1; i <= dnnl_post_ops_len(lent); i++) print_post_op(lent, i);
        dnnl_primitive_attr_destroy(attr);
    }
}
