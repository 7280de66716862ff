/* Run-time dims and strides come from an execution's arguments. */
#include "work.h"

#define LATER DNNL_RUNTIME_DIM_VAL

/* The weights hold twos. A source of up to six elements holds 1, 2, 3...; a larger one, ones. */
static dnnl_status_t multiply(const Gpu *gpu, dnnl_primitive_t matmul, Desc src, Desc weights,
                              dnnl_memory_t dst) {
    dnnl_memory_t left = new_memory(gpu, src, LIBRARY_BUFFER);
    dnnl_memory_t right = new_memory(gpu, weights, LIBRARY_BUFFER);
    write_ramp(left, 1, dnnl_memory_desc_get_size(src) <= 6 * sizeof(float));
    fill(right, 2);
    dnnl_status_t status = dnnl_primitive_execute(
        matmul, gpu->stream,
        ARGS({DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_DST, dst}));
    if (status == dnnl_success) OK(dnnl_stream_wait(gpu->stream));
    return status;
}

TEST(one_matmul_serves_many_shapes) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Desc any = MATRIX(LATER, LATER);
    dnnl_primitive_t matmul = new_primitive(matmul_pd(gpu.engine, any, any, any, NULL));
    const struct {
        const char *why;
        dnnl_dim_t m, k, n;
    } rows[] = {
        {"one element", 1, 1, 1},      {"past a tile on each axis", 129, 65, 257},
        {"a long sum", 3, 8192, 5},    {"no rows", 0, 4, 3},
        {"a sum of nothing", 2, 0, 3}, {"a shape seen before", 129, 65, 257},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        dnnl_dim_t m = rows[i].m, k = rows[i].k, n = rows[i].n;
        check_row("%s", rows[i].why);
        dnnl_memory_t dst = new_memory(&gpu, MATRIX(m, n), LIBRARY_BUFFER);
        OK(multiply(&gpu, matmul, MATRIX(m, k), MATRIX(k, n), dst));
        if (m > 0) HOLDS_ONLY(dst, 2 * k);
    }
}

TEST(strides_come_from_the_arguments_too) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_memory_desc_t any;
    OK(dnnl_memory_desc_create_with_strides(&any, 2, (dnnl_dims_t){LATER, LATER}, dnnl_f32,
                                            (dnnl_dims_t){LATER, LATER}));
    dnnl_primitive_t matmul =
        new_primitive(matmul_pd(gpu.engine, any, any, MATRIX(LATER, LATER), NULL));
    dnnl_memory_t dst = new_memory(&gpu, MATRIX(2, 1), LIBRARY_BUFFER);
    OK(multiply(&gpu, matmul, MATRIX(2, 3), MATRIX(3, 1), dst));
    HOLDS(dst, 2 * (1 + 2 + 3), 2 * (4 + 5 + 6));
    OK(multiply(&gpu, matmul, DESC(dnnl_f32, dnnl_ba, 2, 3), MATRIX(3, 1), dst));
    HOLDS(dst, 2 * (1 + 3 + 5), 2 * (2 + 4 + 6));
}

TEST(arguments_that_contradict_the_primitive_or_each_other_are_refused) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_t matmul = new_primitive(
        matmul_pd(gpu.engine, MATRIX(LATER, LATER), MATRIX(LATER, 3), MATRIX(LATER, 3), NULL));
    dnnl_memory_t dst = new_memory(&gpu, MATRIX(4, 3), LIBRARY_BUFFER);
    const struct {
        const char *why;
        Desc src, weights;
    } rows[] = {
        {"K differs", MATRIX(4, 5), MATRIX(6, 3)},
        {"M differs", MATRIX(9, 5), MATRIX(5, 3)},
        {"the fixed N differs", MATRIX(4, 5), MATRIX(5, 2)},
        {"another rank", VECTOR(20), MATRIX(5, 3)},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        check_row("%s", rows[i].why);
        REFUSED(IA, multiply(&gpu, matmul, rows[i].src, rows[i].weights, dst), "src|weights|dst");
    }
    HOLDS_ONLY(dst, NAN);
    OK(multiply(&gpu, matmul, MATRIX(4, 5), MATRIX(5, 3), dst));
    HOLDS_ONLY(dst, 10);
}

TEST(a_reorder_takes_its_shape_late) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_t transpose = new_primitive(reorder_pd(
        MATRIX(LATER, LATER), gpu.engine, DESC(dnnl_f32, dnnl_ba, LATER, LATER), gpu.engine));
    for (dnnl_dim_t rows = 2; rows <= 3; rows++) {
        dnnl_memory_t src = new_memory(&gpu, MATRIX(rows, 6 / rows), LIBRARY_BUFFER);
        dnnl_memory_t dst =
            new_memory(&gpu, DESC(dnnl_f32, dnnl_ba, rows, 6 / rows), LIBRARY_BUFFER);
        write_ramp(src, 1, 1);
        RUN(transpose, gpu.stream, SRC_DST(src, dst));
        if (rows == 2) HOLDS(dst, 1, 4, 2, 5, 3, 6);
        if (rows == 3) HOLDS(dst, 1, 3, 5, 2, 4, 6);
    }
}
