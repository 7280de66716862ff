/* The settings that no other part covers. */
#include "work.h"

static void multiply(void) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_desc_t pd = workloads[BF16_MATMUL].describe(gpu.engine, NULL);
    printf("implementation %s\n", implementation(pd));
    check_primitive(&gpu, new_primitive(pd), workloads[BF16_MATMUL].result);
}

TEST(anydnn_tier_caps_the_kernels_on_any_device) {
    const char *const tiers[] = {"hopper", "mma", "portable", "general"};
    for (size_t i = 0; i < COUNT(tiers); i++) {
        check_row("%s", tiers[i]);
        setenv("ANYDNN_TIER", tiers[i], 1);
        const char *out = in_child(multiply).out;
        LINES(i == COUNT(tiers) - 1, out, "^implementation .*ref");
        for (size_t faster = 0; faster < i; faster++) LINES(0, out, text(":%s", tiers[faster]));
    }
}

TEST(a_setting_that_makes_no_sense_is_named_and_passed_over) {
    setenv("ANYDNN_TIER", "fastest", 1);
    setenv("ANYDNN_CACHE_MB", "plenty", 1);
    const char *err = in_child(multiply).err;
    LINES(1, err, "ANYDNN_TIER.*fastest");
    LINES(1, err, "ANYDNN_CACHE_MB.*plenty");
}

TEST(anydnn_dump_writes_each_kernels_source_cached_or_not) {
    for (int run = 0; run < 2; run++) {
        const char *folder = text("%s/dump", scratch_folder());
        setenv("ANYDNN_DUMP", folder, 1);
        in_child(multiply);
        char **files = files_under(folder), *source = NULL;
        size_t size;
        CHECK(*files && getdelim(&source, &size, '\0', fopen(*files, "r")) > 0);
        MENTIONS(source, "kernel|KERNEL");
    }
}

TEST(anydnn_log_opens_and_closes_the_log) {
    setenv("ANYDNN_LOG", "off", 1);
    LINES(0, in_child(multiply).err, ".");
    setenv("ANYDNN_LOG", "debug", 1);
    MENTIONS(in_child(multiply).err, "compiled|loaded");
}

TEST(onednn_beats_dnnl_and_a_setter_beats_both) {
    setenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "7", 1);
    setenv("DNNL_PRIMITIVE_CACHE_CAPACITY", "9", 1);
    setenv("DNNL_DEFAULT_FPMATH_MODE", "BF16", 1);
    int capacity;
    OK(dnnl_get_primitive_cache_capacity(&capacity));
    EQUAL(capacity, 7);
    OK(dnnl_set_primitive_cache_capacity(3));
    OK(dnnl_get_primitive_cache_capacity(&capacity));
    EQUAL(capacity, 3);

    dnnl_fpmath_mode_t mode;
    OK(dnnl_get_default_fpmath_mode(&mode));
    EQUAL(mode, dnnl_fpmath_mode_bf16);
    OK(dnnl_set_default_fpmath_mode(dnnl_fpmath_mode_tf32));
    OK(dnnl_primitive_attr_get_fpmath_mode(new_attr(), &mode));
    EQUAL(mode, dnnl_fpmath_mode_tf32);
}
