/* Primitives are cached, and their kernels shared. */
#include "spy.h"
#include "work.h"

/* A letter creates that primitive, and a digit sets the capacity. */
static const char *script;

static void follow_script(void) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    for (const char *step = script; *step; step++) {
        if (*step <= '9') {
            OK(dnnl_set_primitive_cache_capacity(*step - '0'));
        } else {
            check_primitive(&gpu, new_primitive(linear_pd(gpu.engine, VECTOR(8), *step)),
                            *step + 1);
        }
    }
}

TEST(the_least_recently_used_is_dropped) {
    const struct {
        const char *why, *script, *hits;
    } rows[] = {
        {"an entry outlives its primitive", "aaba", "-+-+"},
        {"a hit renews an entry", "2abacab", "--+-+-"},
        {"shrinking keeps the newest", "abc1cb", "---+-"},
        {"0 clears and disables", "a0aa9aa", "----+"},
    };
    setenv("ONEDNN_VERBOSE", "profile_create", 1);
    for (size_t i = 0; i < COUNT(rows); i++) {
        script = rows[i].script;
        char *line = in_child(follow_script).out, hits[16] = "";
        while ((line = strstr(line + 1, ",create:"))) {
            strcat(hits, strncmp(line, ",create:cache_hit,", 18) ? "-" : "+");
        }
        CHECKF(!strcmp(hits, rows[i].hits), "%s: %s, not %s", rows[i].why, hits, rows[i].hits);
    }
}

TEST(the_capacity_is_1024_and_never_negative) {
    int capacity;
    REFUSED(IA, dnnl_set_primitive_cache_capacity(-1), "capacity");
    OK(dnnl_get_primitive_cache_capacity(&capacity));
    EQUAL(capacity, 1024);
    OK(dnnl_set_primitive_cache_capacity(0));
    OK(dnnl_get_primitive_cache_capacity(&capacity));
    EQUAL(capacity, 0);
}

TEST(an_evicted_primitive_still_runs) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Job job = new_job(&gpu, &workloads[CONVOLUTION], LIBRARY_BUFFER);
    OK(dnnl_set_primitive_cache_capacity(0));
    GIVES(&job, gpu.stream, 72);
}

TEST(contexts_on_one_device_are_not_mixed_up) {
    Gpu first = open_own_context(0), second = open_own_context(0);
    Job on_first = new_job(&first, &workloads[LINEAR], LIBRARY_BUFFER);
    Job on_second = new_job(&second, &workloads[LINEAR], LIBRARY_BUFFER);
    GIVES(&on_second, second.stream, 3);
    GIVES(&on_first, first.stream, 3);
    destroy_tensors(&on_first);
    OK(dnnl_primitive_destroy(on_first.primitive));
    OK(dnnl_stream_destroy(first.stream));
    OK(dnnl_engine_destroy(first.engine));
    CL(clReleaseCommandQueue(first.queue));
    CL(clReleaseContext(first.context));
    GIVES(&on_second, second.stream, 3);
    check_workload(&second, &workloads[LINEAR]);
}

static Gpu open_counting_compiles(void) {
    setenv("ANYDNN_CACHE_DIR", "", 1);
    start_spying();
    return open_gpu(dnnl_stream_in_order);
}

TEST(a_hit_or_another_alpha_builds_nothing) {
    Gpu gpu = open_counting_compiles();
    check_primitive(&gpu, new_primitive(linear_pd(gpu.engine, VECTOR(64), 2)), 3);
    CHECK(spy.sources > 0);
    spy.sources = spy.binaries = 0;
    check_primitive(&gpu, new_primitive(linear_pd(gpu.engine, VECTOR(64), 2)), 3);
    check_primitive(&gpu, new_primitive(linear_pd(gpu.engine, VECTOR(64), 5)), 6);
    EQUAL(spy.sources + spy.binaries, 0);
}

enum { A_HANDFUL = 10 };

TEST(matmuls_of_200_heights_share_a_few_kernels) {
    Gpu gpu = open_counting_compiles();
    for (dnnl_dim_t m = 1; m <= 200; m++) {
        check_row("M = %d", (int)m);
        Desc rows = MATRIX(m, 256);
        check_primitive(
            &gpu, new_primitive(matmul_pd(gpu.engine, rows, MATRIX(256, 256), rows, NULL)), 256);
        CHECKF(spy.sources <= A_HANDFUL, "%d compiles", spy.sources);
    }
}

TEST(convolutions_of_200_widths_share_a_few_kernels) {
    Gpu gpu = open_counting_compiles();
    for (dnnl_dim_t width = 100; width < 300; width++) {
        check_row("width %d", (int)width);
        dnnl_primitive_desc_t pd =
            convolution_pd(gpu.engine, DESC(dnnl_f32, dnnl_nwc, 1, 64, width),
                           DESC(dnnl_f32, dnnl_format_tag_any, 64, 64, 3),
                           DESC(dnnl_f32, dnnl_nwc, 1, 64, width - 2), NULL);
        check_primitive(&gpu, new_primitive(pd), 192);
        CHECKF(spy.sources <= A_HANDFUL, "%d compiles", spy.sources);
    }
}
