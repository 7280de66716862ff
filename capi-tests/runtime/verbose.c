/* ONEDNN_VERBOSE prints oneDNN's lines. The expected fields are what oneDNN 3.13.4 prints. */
#include "work.h"

#define START "^onednn_verbose,v1,primitive,"
#define GPU "gpu(:[0-9]+)?"
#define NAME "[^,]+"
#define TIME "[0-9.]+(e[-+][0-9]+)?$"

static void run_some_of_each(void) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    FOR_EACH_WORKLOAD(workload) check_workload(&gpu, workload);
    check_workload(&gpu, &workloads[LINEAR]);

    dnnl_engine_t cpu = cpu_engine();
    Desc plain = DESC(dnnl_f32, dnnl_nchw, 1, 3, 2, 2),
         blocked = DESC(dnnl_f32, dnnl_nChw8c, 1, 3, 2, 2);
    dnnl_memory_t host = host_memory(cpu, plain, (float[12]){0});
    dnnl_memory_t device = new_memory(&gpu, blocked, LIBRARY_BUFFER);
    RUN(new_primitive(reorder_pd(plain, cpu, blocked, gpu.engine)), gpu.stream,
        SRC_DST(host, device));
    RUN(new_primitive(reorder_pd(blocked, gpu.engine, plain, cpu)), gpu.stream,
        SRC_DST(device, host));

    dnnl_primitive_attr_t attr = user_scratchpad();
    dnnl_post_ops_t post_ops;
    OK(dnnl_post_ops_create(&post_ops));
    OK(dnnl_post_ops_append_eltwise(post_ops, dnnl_eltwise_relu, 0.5f, 0));
    OK(dnnl_primitive_attr_set_post_ops(attr, post_ops));
    new_primitive(matmul_pd(gpu.engine, MATRIX(2, 3), MATRIX(3, 4), MATRIX(2, 4), attr));
}

TEST(lines_have_the_fields_that_scripts_parse) {
    const char *const lines[] = {
        "info,template:operation,engine,primitive,implementation,prop_kind,memory_descriptors,"
        "attributes,auxiliary,problem_desc,exec_time$",
        "create:cache_hit," GPU ",eltwise," NAME ",forward_inference,data:f32::blocked:a::f0,,"
        "alg:eltwise_linear alpha:2 beta:1,1001," TIME,
        "exec," GPU ",convolution," NAME ",forward_inference,src:f32::blocked:abcd::f0 "
        "wei:f32::blocked:abcd::f0 bia:undef::undef::: dst:f32::blocked:abcd::f0,,"
        "alg:convolution_direct,mb1_ic8oc8_ih6oh4kh3sh1dh0ph0_iw6ow4kw3sw1dw0pw0," TIME,
        "exec," GPU ",matmul," NAME ",undef,src:f32::blocked:ab::f0 wei:f32::blocked:ab::f0 "
        "dst:f32::blocked:ab::f0,,,33x8192:8192x40," TIME,
        "exec," GPU ",softmax," NAME ",forward_inference,src:f32::blocked:ab::f0 "
        "dst:f32::blocked:ab::f0,,alg:softmax_accurate axis:1,2x65536," TIME,
        "exec," GPU ",batch_normalization," NAME ",forward_training,data:f32::blocked:abcd::f0,,"
        "flags:H,mb8ic4ih32iw32," TIME,
        "exec,cpu2gpu,reorder," NAME ",undef,src:f32::blocked:abcd::f0 "
        "dst:f32:p:blocked:aBcd8b::f0,,,1x3x2x2," TIME,
        "exec,gpu2cpu,reorder,",
        "create:cache_miss," GPU ",matmul,.*,attr-scratchpad:user attr-post-ops:eltwise_relu:0.5,,"
        "2x3:3x4," TIME,
    };
    setenv("ONEDNN_VERBOSE", "2", 1);
    Output output = in_child(run_some_of_each);
    for (size_t i = 0; i < COUNT(lines); i++) LINES(1, output.out, text(START "%s", lines[i]));
    LINES(1, output.out, "^onednn_verbose,v1,info,.*v3\\.13\\.4");
    CHECK(!strncmp(output.out, "onednn_verbose,v1,info,", 23));
    LINES(WORKLOAD_COUNT + 3, output.out, START "exec(,[^,]*){8}," TIME);
    LINES(count_lines(output.out, "."), output.out, "^onednn_verbose,v1,");
    LINES(0, output.err, "onednn_verbose");
}

static int level = -1;

static void run_two_and_fail_one(void) {
    if (level >= 0) OK(dnnl_set_verbose(level));
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    check_workload(&gpu, &workloads[LINEAR]);
    check_workload(&gpu, &workloads[CONVOLUTION]);
    dnnl_primitive_desc_t pd;
    STATUS(IA, dnnl_matmul_primitive_desc_create(&pd, gpu.engine, MATRIX(2, 3), MATRIX(5, 4), NULL,
                                                 MATRIX(2, 4), NULL));
}

static void set_or_unset(const char *name, const char *value) {
    value ? setenv(name, value, 1) : unsetenv(name);
}

TEST(the_setting_chooses_the_lines) {
    const struct {
        const char *onednn, *dnnl;
        int level, creates, executions, checks;
    } rows[] = {
        {NULL, NULL, -1, 0, 0, 0},
        {"1", NULL, -1, 0, 2, 0},
        {"profile_create,check", NULL, -1, 2, 0, 1},
        {"all", NULL, -1, 2, 2, 1},
        {"profile,filter=conv|pool", NULL, -1, 1, 1, 0},
        {NULL, "profile_exec", -1, 0, 2, 0},
        {"none", "2", -1, 0, 0, 0},
        {"2", NULL, 0, 0, 0, 0},
        {"0", NULL, 2, 2, 2, 0},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        check_row("row %zu", i);
        set_or_unset("ONEDNN_VERBOSE", rows[i].onednn);
        set_or_unset("DNNL_VERBOSE", rows[i].dnnl);
        level = rows[i].level;
        const char *out = in_child(run_two_and_fail_one).out;
        LINES(rows[i].creates, out, START "create:[a-z_]*cache_");
        LINES(rows[i].executions, out, START "exec,");
        LINES(rows[i].checks, out, START "create:check,matmul,");
    }
}

TEST(a_timestamp_follows_the_version) {
    setenv("ONEDNN_VERBOSE", "1", 1);
    setenv("ONEDNN_VERBOSE_TIMESTAMP", "1", 1);
    const char *out = in_child(run_two_and_fail_one).out;
    LINES(2, out, "^onednn_verbose,v1,[0-9]{13}\\.[0-9]+,primitive,exec,");
    LINES(1, out, "template:timestamp,operation,");
}

TEST(the_level_is_0_to_2) {
    for (int setting = 0, enabled; setting <= 2; setting++) {
        OK(dnnl_set_verbose(setting));
        OK(dnnl_verbose_profiling_enabled(&enabled));
        EQUAL(enabled, setting > 0);
    }
    REFUSED(IA, dnnl_set_verbose(3), "level");
    REFUSED(IA, dnnl_set_verbose(-1), "level");
}

TEST(only_the_slow_kernel_is_called_ref) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_desc_t pd = workloads[BF16_MATMUL].describe(gpu.engine, NULL);
    LINES(0, implementation(pd), "ref");
    while (dnnl_primitive_desc_next_impl(pd) == dnnl_success) continue;
    LINES(1, implementation(pd), "ref");
}
