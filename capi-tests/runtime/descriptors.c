/* Memory whose descriptor disagrees with what the kernels will read is refused by name. */
#include "work.h"

enum { SCALES = DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS };
enum { ZERO_POINTS = DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_WEIGHTS };

static Gpu gpu;
static Job job;

/* On a buffer with room to spare, so that only the descriptor can be at fault. */
static dnnl_memory_t holding(Desc desc, const void *data, size_t size) {
    dnnl_memory_t memory;
    cl_mem buffer = new_buffer(gpu.context, 4096);
    CL(clEnqueueWriteBuffer(gpu.queue, buffer, CL_TRUE, 0, size, data, 0, NULL, NULL));
    CL(clFinish(gpu.queue));
    OK(dnnl_memory_create(&memory, desc, gpu.engine, buffer));
    return memory;
}

/* Ones of 1x64 by ones of 64x2, in groups of 32 with scales 1 2 / 4 8, plus a bias of 1 and 2. */
static void set_up(void) {
    gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_attr_t attr = new_attr();
    dnnl_primitive_desc_t pd;
    Desc src = MATRIX(1, 64), weights = DESC(dnnl_s8, dnnl_ab, 64, 2), dst = MATRIX(1, 2);
    OK(dnnl_primitive_attr_set_fpmath_mode_v2(attr, dnnl_fpmath_mode_strict, true));
    OK(dnnl_primitive_attr_set_scales(attr, DNNL_ARG_WEIGHTS, 3, DIMS(32, 1), dnnl_f32));
    OK(dnnl_primitive_attr_set_zero_points(attr, DNNL_ARG_WEIGHTS, 2, 0, NULL, dnnl_s8));
    OK(dnnl_matmul_primitive_desc_create(&pd, gpu.engine, src, weights, dst, dst, attr));
    job = (Job){.primitive = new_primitive(pd)};
    job.dst = holding(dst, "", 1);
    float ones[64];
    for (size_t i = 0; i < COUNT(ones); i++) ones[i] = 1;
    add_argument(&job, DNNL_ARG_SRC, holding(src, ones, sizeof ones));
    add_argument(&job, DNNL_ARG_WEIGHTS, holding(weights, memset(ones, 1, 128), 128));
    add_argument(&job, DNNL_ARG_BIAS, holding(dst, (float[]){1, 2}, 8));
    add_argument(&job, SCALES, holding(MATRIX(2, 2), (float[]){1, 2, 4, 8}, 16));
    add_argument(&job, ZERO_POINTS, holding(DESC(dnnl_s8, dnnl_a, 2), "\0", 2));
    add_argument(&job, DNNL_ARG_DST, job.dst);
}

/* Runs the job with one argument's storage under another descriptor. */
static dnnl_status_t run_as(int id, Desc desc) {
    Job other = job;
    for (dnnl_exec_arg_t *arg = other.args; arg < other.args + other.count; arg++) {
        if (arg->arg == id) {
            OK(dnnl_memory_create(&arg->memory, desc, gpu.engine, handle_of(arg->memory)));
        }
    }
    fill(job.dst, NAN);
    dnnl_status_t status =
        dnnl_primitive_execute(job.primitive, gpu.stream, other.count, other.args);
    OK(dnnl_stream_wait(gpu.stream));
    return status;
}

static Desc part_of(Desc whole, int rank, const dnnl_dims_t dims, dnnl_dim_t column) {
    dnnl_memory_desc_t part;
    dnnl_dims_t offsets = {0};
    offsets[rank - 1] = column;
    OK(dnnl_memory_desc_create_submemory(&part, whole, dims, offsets));
    return part;
}

TEST(another_type_layout_or_size_is_refused) {
    set_up();
    const struct {
        int id;
        Desc desc;
        const char *cause;
    } rows[] = {
        {SCALES, DESC(dnnl_f32, dnnl_ba, 2, 2), "SCALES.*WEIGHTS.*layout.*2x2 f32 ba.*2x2 f32 ab"},
        {SCALES, DESC(dnnl_f32, dnnl_acb, 1, 2, 2), "SCALES.*layout"},
        {SCALES, MATRIX(2, 4), "SCALES.*layout"},
        {SCALES, DESC(dnnl_f16, dnnl_a, 8), "SCALES.*type.*f16.*f32"},
        {SCALES, VECTOR(2), "SCALES.*8 bytes.*16"},
        {ZERO_POINTS, DESC(dnnl_s32, dnnl_a, 2), "ZERO_POINTS.*type"},
        {ZERO_POINTS, DESC(dnnl_u8, dnnl_a, 2), "ZERO_POINTS.*type"},
        {DNNL_ARG_BIAS, DESC(dnnl_s32, dnnl_a, 2), "BIAS.*type"},
        {DNNL_ARG_BIAS, part_of(MATRIX(2, 2), DIMS(2, 1), 0), "BIAS.*layout.*strides 2x1"},
        {DNNL_ARG_SRC, part_of(MATRIX(1, 68), DIMS(1, 64), 4), "SRC.*layout.*offset 4"},
        {DNNL_ARG_WEIGHTS, DESC(dnnl_s8, dnnl_ba, 64, 2), "WEIGHTS.*layout"},
        {DNNL_ARG_WEIGHTS, DESC(dnnl_u8, dnnl_ab, 64, 2), "WEIGHTS.*type"},
        {DNNL_ARG_DST, DESC(dnnl_s32, dnnl_ab, 1, 2), "DST.*type"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        check_row("%s", rows[i].cause);
        REFUSED(IA, run_as(rows[i].id, rows[i].desc), rows[i].cause);
        HOLDS_ONLY(job.dst, NAN);
    }
}

TEST(other_views_of_the_same_storage_are_accepted) {
    set_up();
    const struct {
        const char *why;
        int id;
        Desc desc;
    } rows[] = {
        {"flat scales", SCALES, VECTOR(4)},
        {"scales with a batch", SCALES, DESC(dnnl_f32, dnnl_abc, 1, 2, 2)},
        {"bytes for scales", SCALES, DESC(dnnl_u8, dnnl_a, 64)},
        {"zero points as a row", ZERO_POINTS, DESC(dnnl_s8, dnnl_ba, 1, 2)},
        {"a flat bias", DNNL_ARG_BIAS, VECTOR(2)},
        {"src reshaped", DNNL_ARG_SRC, MATRIX(8, 8)},
        {"room for a larger batch", DNNL_ARG_SRC, MATRIX(4, 64)},
        {"a transposed view", DNNL_ARG_WEIGHTS, DESC(dnnl_s8, dnnl_ba, 2, 64)},
        {"bytes for weights", DNNL_ARG_WEIGHTS, DESC(dnnl_u8, dnnl_a, 128)},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        check_row("%s", rows[i].why);
        OK(run_as(rows[i].id, rows[i].desc));
        HOLDS(job.dst, 161, 322);
    }
}

TEST(a_seed_has_the_type_that_the_attributes_name) {
    gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_attr_t attr = new_attr();
    OK(dnnl_primitive_attr_set_rounding(attr, DNNL_ARG_DST, dnnl_rounding_mode_stochastic));
    Desc src = MATRIX(2, 2), dst = DESC(dnnl_bf16, dnnl_ab, 2, 2);
    job = job_for(&gpu, new_primitive(matmul_pd(gpu.engine, src, src, dst, attr)), LIBRARY_BUFFER);
    Desc seed = DESC(dnnl_s32, dnnl_a, 1);
    add_argument(&job, DNNL_ARG_ATTR_ROUNDING_SEED, holding(seed, &(int){7}, 4));
    REFUSED(IA, run_as(DNNL_ARG_ATTR_ROUNDING_SEED, VECTOR(1)), "SEED.*type");
    OK(run_as(DNNL_ARG_ATTR_ROUNDING_SEED, seed));
    HOLDS_ONLY(job.dst, 2);
}

TEST(one_memory_object_may_change_its_type_in_place) {
    gpu = open_gpu(dnnl_stream_in_order);
    Desc whole = DESC(dnnl_s32, dnnl_a, 2);
    dnnl_memory_t memory = holding(whole, (int[]){3, -4}, 8), reals;
    RUN(new_primitive(reorder_pd(whole, gpu.engine, VECTOR(2), gpu.engine)), gpu.stream,
        SRC_DST(memory, memory));
    OK(dnnl_memory_create(&reals, VECTOR(2), gpu.engine, handle_of(memory)));
    HOLDS(reals, 3, -4);
}

/* Weights 1 2 / 3 4 in row-major memory, which the primitive takes column by column. */
TEST(a_square_matrix_is_a_transposed_view_only_if_the_caller_chose_the_layout) {
    gpu = open_gpu(dnnl_stream_in_order);
    for (int is_any = 0; is_any < 2; is_any++) {
        Desc row = MATRIX(1, 2);
        Desc weights = DESC(dnnl_f32, is_any ? dnnl_format_tag_any : dnnl_ba, 2, 2);
        job = (Job){.primitive = new_primitive(matmul_pd(gpu.engine, row, weights, row, NULL))};
        job.dst = holding(row, "", 1);
        add_argument(&job, DNNL_ARG_SRC, holding(row, (float[]){1, 10}, 8));
        add_argument(&job, DNNL_ARG_WEIGHTS, holding(MATRIX(2, 2), (float[]){1, 2, 3, 4}, 16));
        add_argument(&job, DNNL_ARG_DST, job.dst);
        if (is_any) {
            REFUSED(dnnl_invalid_arguments, run_as(0, NULL), "WEIGHTS.*layout");
        } else {
            OK(run_as(0, NULL));
            HOLDS(job.dst, 21, 43);
        }
    }
}
