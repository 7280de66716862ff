/* Memory descriptors: known answers, and where anyDNN differs from upstream. */
#include <string.h>

#include "anydnn.h"
#include "check.h"
#include "oneapi/dnnl/dnnl_debug.h"
#include "oneapi/dnnl/dnnl_version_hash.h"

#define DIMS(...) ((dnnl_dims_t){__VA_ARGS__})

static dnnl_memory_desc_t tagged(int rank, const dnnl_dims_t dims, dnnl_data_type_t type,
                                 dnnl_format_tag_t tag) {
    dnnl_memory_desc_t desc;
    OK(dnnl_memory_desc_create_with_tag(&desc, rank, dims, type, tag));
    return desc;
}

TEST(sizes) {
    const struct {
        const char *why;
        dnnl_dims_t dims, strides;
        dnnl_data_type_t type;
        size_t size;
    } rows[] = {
        {"gaps count, the last too", {4, 4}, {10, 1}, dnnl_f32, 160},
        {"4-bit types round up", {1, 5}, {6, 1}, dnnl_u4, 3},
        {"upstream has dropped this type", {2, 4}, {4, 1}, dnnl_f4_e3m0, 4},
        {"one element, broadcast", {4, 6}, {0, 0}, dnnl_f32, 4},
        {"empty", {0, 6}, {6, 1}, dnnl_f32, 0},
        {"past 32 bits", {1 << 20, 1 << 20}, {1 << 20, 1}, dnnl_f16, (size_t)1 << 41},
        {"a run-time stride", {2, 3}, {DNNL_RUNTIME_DIM_VAL, 1}, dnnl_f32, DNNL_RUNTIME_SIZE_VAL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        check_row("%s", rows[i].why);
        dnnl_memory_desc_t desc;
        OK(dnnl_memory_desc_create_with_strides(&desc, 2, rows[i].dims, rows[i].type,
                                                rows[i].strides));
        EQUAL(dnnl_memory_desc_get_size(desc), rows[i].size);
        OK(dnnl_memory_desc_destroy(desc));
    }
}

TEST(a_refusal_names_its_cause_and_leaves_the_output_alone) {
    const dnnl_dim_t huge = (dnnl_dim_t)1 << 31;
    const struct {
        const char *cause;
        int rank;
        dnnl_dims_t dims;
        dnnl_data_type_t type;
        dnnl_format_tag_t tag;
    } rows[] = {
        {"13", 13, {1}, dnnl_f32, dnnl_a},
        {"-1", -1, {1}, dnnl_f32, dnnl_a},
        {"-7", 1, {-7}, dnnl_f32, dnnl_a},
        {"acdb", 2, {2, 2}, dnnl_f32, dnnl_nhwc},
        {"99", 1, {2}, (dnnl_data_type_t)99, dnnl_a},
        {"9999", 1, {2}, dnnl_f32, (dnnl_format_tag_t)9999},
        {"last", 1, {2}, dnnl_f32, dnnl_format_tag_last},
        {"odd stride", 2, {2, 3}, dnnl_s4, dnnl_ab},
        {"overflows", 3, {huge, huge, huge}, dnnl_u8, dnnl_abc},            /* the elements */
        {"overflows", 2, {huge, huge}, dnnl_f32, dnnl_ab},                  /* only the bytes */
        {"overflows", 2, {huge, huge}, dnnl_f32, dnnl_format_tag_any},      /* with no layout */
        {"overflows", 3, {1, INT64_MAX, 1}, dnnl_u8, dnnl_aBc8b},           /* only the padding */
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        check_row("row %zu", i);
        dnnl_memory_desc_t desc = (dnnl_memory_desc_t)&huge;
        STATUS(dnnl_invalid_arguments,
               dnnl_memory_desc_create_with_tag(&desc, rows[i].rank, rows[i].dims, rows[i].type,
                                                rows[i].tag));
        CHECKF(strstr(anydnn_last_error(), rows[i].cause), "%s", anydnn_last_error());
        CHECK(desc == (dnnl_memory_desc_t)&huge);
    }
}

TEST(strides_and_nonzeros_are_checked) {
    dnnl_memory_desc_t desc;
    const dnnl_dims_t bad_strides[] = {{3, 1}, {-4, 1}, {INT64_MAX / 2, 1}};
    for (size_t i = 0; i < COUNT(bad_strides); i++)
        STATUS(dnnl_invalid_arguments, dnnl_memory_desc_create_with_strides(
                                           &desc, 2, DIMS(4, 4), dnnl_f32, bad_strides[i]));
    const dnnl_dim_t bad_nonzeros[] = {-1, INT64_MAX};
    for (size_t i = 0; i < COUNT(bad_nonzeros); i++)
        STATUS(dnnl_invalid_arguments,
               dnnl_memory_desc_create_with_coo_encoding(&desc, 2, DIMS(4, 4), dnnl_f32,
                                                         bad_nonzeros[i], dnnl_s32));
}

/* Upstream accepts both, and describes other elements. */
TEST(a_reshape_never_moves_elements) {
    dnnl_memory_desc_t blocked = tagged(3, DIMS(32, 4, 64), dnnl_f32, dnnl_aCB16b16c2b), view;
    STATUS(dnnl_invalid_arguments, dnnl_memory_desc_reshape(&view, blocked, 3, DIMS(2, 64, 64)));
    dnnl_memory_desc_t empty = tagged(2, DIMS(0, 2), dnnl_f32, dnnl_format_tag_any);
    STATUS(dnnl_invalid_arguments, dnnl_memory_desc_reshape(&view, empty, 2, DIMS(1, 2)));
    OK(dnnl_memory_desc_destroy(blocked));
    OK(dnnl_memory_desc_destroy(empty));
}

TEST(null_pointers) {
    dnnl_memory_desc_t desc = tagged(1, DIMS(4), dnnl_f32, dnnl_a), made;
    const dnnl_status_t refused = dnnl_invalid_arguments;
    STATUS(refused, dnnl_memory_desc_create_with_tag(NULL, 1, DIMS(4), dnnl_f32, dnnl_a));
    STATUS(refused, dnnl_memory_desc_create_with_tag(&made, 1, NULL, dnnl_f32, dnnl_a));
    STATUS(refused, dnnl_memory_desc_create_submemory(&made, desc, DIMS(4), NULL));
    STATUS(refused, dnnl_memory_desc_reshape(&made, NULL, 1, DIMS(4)));
    STATUS(refused, dnnl_memory_desc_permute_axes(&made, desc, NULL));
    STATUS(refused, dnnl_memory_desc_clone(&made, NULL));
    STATUS(refused, dnnl_memory_desc_get_blob(NULL, NULL, desc));
    STATUS(refused, dnnl_memory_desc_create_with_blob(&made, NULL));
    EQUAL(dnnl_memory_desc_get_size(NULL), 0);
    EQUAL(dnnl_memory_desc_equal(desc, NULL), 0);
    OK(dnnl_memory_desc_destroy(NULL));
    OK(dnnl_memory_desc_destroy(desc));
}

TEST(the_version_is_the_headers) {
    const dnnl_version_t *version = dnnl_version();
    EQUAL(version->major, DNNL_VERSION_MAJOR);
    EQUAL(version->minor, DNNL_VERSION_MINOR);
    EQUAL(version->patch, DNNL_VERSION_PATCH);
    EQUAL(version->cpu_runtime, DNNL_CPU_RUNTIME);
    EQUAL(version->gpu_runtime, DNNL_GPU_RUNTIME);
    CHECK(!strcmp(version->hash, DNNL_VERSION_HASH));
}

TEST(values_that_upstream_does_not_name) {
    CHECK(!strcmp(dnnl_dt2str(dnnl_f4_e3m0), "f4_e3m0"));
    CHECK(!strcmp(dnnl_fmt_kind2str(dnnl_format_kind_host_scalar), "host_scalar"));
    CHECK(!strcmp(dnnl_fmt_kind2str(dnnl_format_kind_opaque), "opaque"));
}

TEST(a_blob_needs_room_and_no_damage) {
    dnnl_memory_desc_t desc = tagged(4, DIMS(2, 3, 4, 5), dnnl_bf16, dnnl_nChw8c), opened;
    size_t size;
    OK(dnnl_memory_desc_get_blob(NULL, &size, desc));
    uint8_t *blob = malloc(size);
    STATUS(dnnl_invalid_arguments, dnnl_memory_desc_get_blob(blob, &(size_t){size - 1}, desc));
    OK(dnnl_memory_desc_get_blob(blob, &size, desc));
    for (size_t i = 0; i < size; i++) {
        check_row("byte %zu", i);
        blob[i] ^= 1 << i % 8;
        STATUS(dnnl_invalid_arguments, dnnl_memory_desc_create_with_blob(&opened, blob));
        blob[i] ^= 1 << i % 8;
    }
    OK(dnnl_memory_desc_create_with_blob(&opened, blob));
    EQUAL(dnnl_memory_desc_equal(opened, desc), 1);
    free(blob);
    OK(dnnl_memory_desc_destroy(opened));
    OK(dnnl_memory_desc_destroy(desc));
}
