/* Attributes and post-ops: limits, lifetimes and the environment. */
#include <string.h>

#include "anydnn.h"
#include "check.h"

TEST(the_33rd_post_op_is_refused) {
    dnnl_post_ops_t ops;
    OK(dnnl_post_ops_create(&ops));
    for (int i = 0; i < 32; i++) OK(dnnl_post_ops_append_prelu(ops, i));
    STATUS(dnnl_out_of_memory, dnnl_post_ops_append_sum(ops, 1, 0, dnnl_f32));
    CHECKF(strstr(anydnn_last_error(), "32"), "%s", anydnn_last_error());
    EQUAL(dnnl_post_ops_len(ops), 32);
    OK(dnnl_post_ops_destroy(ops));
}

TEST(what_a_getter_lends_can_be_given_back) {
    dnnl_memory_desc_t desc;
    OK(dnnl_memory_desc_create_with_tag(&desc, 1, (dnnl_dims_t){7}, dnnl_u8, dnnl_a));
    dnnl_post_ops_t ops;
    const_dnnl_memory_desc_t lent;
    OK(dnnl_post_ops_create(&ops));
    OK(dnnl_post_ops_append_binary(ops, dnnl_binary_add, desc));
    OK(dnnl_post_ops_get_params_binary(ops, 0, NULL, &lent));
    for (int i = 1; i < 32; i++) OK(dnnl_post_ops_append_binary(ops, dnnl_binary_mul, lent));
    EQUAL(dnnl_memory_desc_equal(lent, desc), 1);

    dnnl_primitive_attr_t attr;
    const_dnnl_post_ops_t lent_ops;
    OK(dnnl_primitive_attr_create(&attr));
    OK(dnnl_primitive_attr_set_post_ops(attr, ops));
    OK(dnnl_post_ops_destroy(ops));
    OK(dnnl_primitive_attr_get_post_ops(attr, &lent_ops));
    OK(dnnl_primitive_attr_set_post_ops(attr, lent_ops));
    OK(dnnl_post_ops_get_params_binary(lent_ops, 31, NULL, &lent));
    EQUAL(dnnl_memory_desc_equal(lent, desc), 1);
    OK(dnnl_primitive_attr_destroy(attr));
    OK(dnnl_memory_desc_destroy(desc));
}

/* Upstream crashes on each of these, or keeps a value that means nothing. */
TEST(malformed_calls_are_refused) {
    dnnl_memory_desc_t desc;
    dnnl_post_ops_t ops;
    dnnl_primitive_attr_t attr;
    OK(dnnl_memory_desc_create_with_tag(&desc, 1, (dnnl_dims_t){7}, dnnl_f32, dnnl_a));
    OK(dnnl_post_ops_create(&ops));
    OK(dnnl_primitive_attr_create(&attr));
    const dnnl_status_t refused = dnnl_invalid_arguments;
    int mask;
    STATUS(refused, dnnl_post_ops_append_binary(ops, dnnl_binary_select, desc));
    STATUS(refused, dnnl_post_ops_append_sum(ops, 1, 0, (dnnl_data_type_t)99));
    STATUS(refused, dnnl_post_ops_get_params_prelu(ops, -1, &mask));
    STATUS(refused, dnnl_primitive_attr_set_rounding(attr, DNNL_ARG_DST, (dnnl_rounding_mode_t)2));
    EQUAL(dnnl_post_ops_len(ops), 0);
    OK(dnnl_primitive_attr_destroy(attr));
    OK(dnnl_post_ops_destroy(ops));
    OK(dnnl_memory_desc_destroy(desc));
}

/* oneDNN's manual lists the type, though upstream refuses it. */
TEST(scales_can_be_f8_e5m2) {
    dnnl_primitive_attr_t attr;
    OK(dnnl_primitive_attr_create(&attr));
    OK(dnnl_primitive_attr_set_scales(attr, DNNL_ARG_WEIGHTS, 3, 2, (dnnl_dims_t){32, 1},
                                      dnnl_f8_e5m2));
    OK(dnnl_primitive_attr_destroy(attr));
}

static dnnl_fpmath_mode_t mode_of_new_attr(void) {
    dnnl_primitive_attr_t attr;
    dnnl_fpmath_mode_t mode;
    OK(dnnl_primitive_attr_create(&attr));
    OK(dnnl_primitive_attr_get_fpmath_mode(attr, &mode));
    OK(dnnl_primitive_attr_destroy(attr));
    return mode;
}

TEST(the_setter_beats_onednn_which_beats_dnnl) {
    setenv("DNNL_DEFAULT_FPMATH_MODE", "F16", 1);
    setenv("ONEDNN_DEFAULT_FPMATH_MODE", "BF16", 1);
    EQUAL(mode_of_new_attr(), dnnl_fpmath_mode_bf16);
    OK(dnnl_set_default_fpmath_mode(dnnl_fpmath_mode_tf32));
    EQUAL(mode_of_new_attr(), dnnl_fpmath_mode_tf32);
}

TEST(the_old_variable_is_read_once) {
    unsetenv("ONEDNN_DEFAULT_FPMATH_MODE");
    setenv("DNNL_DEFAULT_FPMATH_MODE", "any", 1);
    EQUAL(mode_of_new_attr(), dnnl_fpmath_mode_any);
    setenv("DNNL_DEFAULT_FPMATH_MODE", "f16", 1);
    EQUAL(mode_of_new_attr(), dnnl_fpmath_mode_any);
}
