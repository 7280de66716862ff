/* Logical tensors, ops, graphs and partitions, none of which needs a device. */
#include <unistd.h>

#include "support.h"

#define DEBUG_POLICY dnnl_graph_partition_policy_debug

static size_t size_of(Logical tensor) {
    size_t size;
    return OK(dnnl_graph_logical_tensor_get_mem_size(&tensor, &size)), size;
}

static bool are_equal(Logical a, Logical b) {
    uint8_t answer;
    return OK(dnnl_graph_logical_tensor_is_equal(&a, &b, &answer)), answer;
}

/* Such as "2 3: 0 1 > 3": its ops, its inputs and its outputs. A ! marks it as unsupported. */
static char *outline(Partition partition) {
    size_t count, ids[8];
    Logical ports[8];
    uint8_t is_supported;
    OK(dnnl_graph_partition_is_supported(partition, &is_supported));
    char *line = is_supported ? "" : "!";
    OK(dnnl_graph_partition_get_op_num(partition, &count));
    OK(dnnl_graph_partition_get_ops(partition, count, ids));
    for (size_t i = 0; i < count; i++) line = text(i ? "%s %zu" : "%s%zu", line, ids[i]);
    OK(dnnl_graph_partition_get_input_ports_num(partition, &count));
    OK(dnnl_graph_partition_get_input_ports(partition, count, ports));
    line = text("%s:", line);
    for (size_t i = 0; i < count; i++) line = text("%s %zu", line, ports[i].id);
    OK(dnnl_graph_partition_get_output_ports_num(partition, &count));
    OK(dnnl_graph_partition_get_output_ports(partition, count, ports));
    line = text("%s >", line);
    for (size_t i = 0; i < count; i++) line = text("%s %zu", line, ports[i].id);
    return line;
}

#define DIVIDES(graph, policy, ...) check_division(graph, policy, LIST(const char *, __VA_ARGS__))
static void check_division(dnnl_graph_graph_t graph, dnnl_graph_partition_policy_t policy,
                           size_t count, const char **outlines) {
    Partition *partitions = divide(graph, policy, count);
    for (size_t i = 0; i < count; i++) {
        const char *got = outline(partitions[i]);
        CHECKF(!strcmp(got, outlines[i]), "partition %zu is %s, not %s", i, got, outlines[i]);
        OK(dnnl_graph_partition_destroy(partitions[i]));
    }
}

static Op relu(size_t src, size_t dst) {
    return OP(relu, PORTS(unknown(src)), PORTS(unknown(dst)));
}

static Op matmul(size_t src, size_t weights, size_t dst) {
    return OP(matmul, PORTS(unknown(src), unknown(weights)), PORTS(unknown(dst)));
}

static Op add(size_t a, size_t b, size_t dst) {
    return OP(add, PORTS(unknown(a), unknown(b)), PORTS(unknown(dst)));
}

TEST(logical_tensors_have_sizes_and_strides) {
    Logical gapped, dense = F32(1, 2, 0, 4), open = F32(1, 2, DNNL_GRAPH_UNKNOWN_DIM);
    CHECK(dense.layout.strides[0] == 4 && dense.layout.strides[1] == 4 &&
          dense.layout.strides[2] == 1);
    EQUAL(open.layout.strides[1], DNNL_GRAPH_UNKNOWN_DIM);
    OK(dnnl_graph_logical_tensor_init_with_strides(&gapped, 1, dnnl_f32, DIMS(4, 4),
                                                   (dnnl_dims_t){10, 1}, 0));
    EQUAL(size_of(gapped), 160);
    EQUAL(size_of(dense), 0);
    EQUAL(size_of(TYPED(1, dnnl_u4, 3, 3)), 5);
    EQUAL(size_of(host_scalar(1, dnnl_s64)), 8);
    CHECK(size_of(open) == SIZE_MAX && size_of(unknown(1)) == SIZE_MAX);
    CHECK(are_equal(F32(1, 4, 4), F32(1, 4, 4)));
    CHECK(!are_equal(F32(1, 4, 4), F32(2, 4, 4)) && !are_equal(F32(1, 4, 4), gapped));
    REFUSED(IA, dnnl_graph_logical_tensor_init(&open, 1, dnnl_f32, 13, STRIDED, 0), "13 dims");
    REFUSED(IA, dnnl_graph_logical_tensor_init_with_dims(&open, 1, dnnl_f32, 2, NULL, STRIDED, 0),
            "dims is null");
    REFUSED(IA,
            dnnl_graph_logical_tensor_init(&open, 1, dnnl_f16, 0, STRIDED,
                                           dnnl_graph_tensor_property_host_scalar),
            "host scalar");
}

TEST(an_op_is_checked_when_it_is_added) {
    dnnl_graph_graph_t graph = GRAPH(dnnl_cpu, relu(0, 1));
    Op clamp = with_float(OP(clamp, PORTS(unknown(1)), PORTS(unknown(2))), ATTR(min), 0), none;
    size_t id;
    dnnl_graph_op_kind_t kind;
    OK(dnnl_graph_op_get_id(clamp, &id));
    OK(dnnl_graph_op_get_kind(clamp, &kind));
    CHECK(id == 2 && kind == dnnl_graph_op_clamp);
    REFUSED(dnnl_invalid_graph_op, dnnl_graph_add_op(graph, clamp),
            "op 2 .Clamp .named.*max is missing");
    REFUSED(dnnl_invalid_graph_op, dnnl_graph_add_op(graph, INTS(clamp, max, 1)), "wrong kind");
    REFUSED(IA, dnnl_graph_op_create(&none, 0, dnnl_graph_op_last_symbol, ""), "not an op kind");
    OK(dnnl_graph_add_op(graph, with_float(clamp, ATTR(max), 1)));
    OK(dnnl_graph_add_op(graph, relu(7, 2))); /* Its id is taken, so it is passed over. */
    DIVIDES(graph, FUSION, "1 2: 0 > 2");
}

TEST(a_graph_keeps_the_order_of_its_life) {
    dnnl_graph_graph_t graph;
    dnnl_fpmath_mode_t mode;
    int applies_to_int;
    uint8_t is_finalized;
    Partition two[2];
    OK(dnnl_graph_graph_create_with_fpmath_mode(&graph, dnnl_gpu, dnnl_fpmath_mode_tf32));
    OK(dnnl_graph_graph_get_fpmath_mode(graph, &mode, NULL));
    EQUAL(mode, dnnl_fpmath_mode_tf32);
    OK(dnnl_graph_graph_set_fpmath_mode(graph, dnnl_fpmath_mode_bf16, 1));
    OK(dnnl_graph_graph_get_fpmath_mode(graph, &mode, &applies_to_int));
    CHECK(mode == dnnl_fpmath_mode_bf16 && applies_to_int);
    OK(dnnl_graph_add_op(graph, relu(0, 1)));
    REFUSED(dnnl_invalid_graph, dnnl_graph_graph_filter(graph, FUSION), "must be finalized");
    for (int is_done = 0; is_done < 2; is_done++) {
        OK(dnnl_graph_graph_is_finalized(graph, &is_finalized));
        EQUAL(is_finalized, is_done);
        OK(dnnl_graph_graph_finalize(graph));
    }
    REFUSED(dnnl_invalid_graph, dnnl_graph_add_op(graph, relu(1, 2)), "is finalized");
    REFUSED(dnnl_invalid_graph, dnnl_graph_graph_set_fpmath_mode(graph, mode, 0), "is finalized");
    OK(dnnl_graph_graph_filter(graph, FUSION));
    REFUSED(IA, dnnl_graph_graph_get_partitions(graph, 2, two), "there are 1");
}

TEST(ops_must_connect) {
    /* Op 4 only waits for the cycle, so it is not the one to name. */
    REFUSED(dnnl_invalid_graph,
            dnnl_graph_graph_finalize(GRAPH(dnnl_cpu, relu(2, 4), relu(1, 2), relu(2, 1))),
            "op [12] .*cycle");
    REFUSED(dnnl_invalid_graph, dnnl_graph_graph_finalize(GRAPH(dnnl_cpu, relu(1, 1))),
            "op 1 .*cycle");
    Op other = OP(relu, PORTS(F32(1, 3)), PORTS(unknown(2)));
    REFUSED(dnnl_invalid_graph, dnnl_graph_graph_finalize(GRAPH(dnnl_cpu, relu(0, 1), other)),
            "op 2 .*tensor 1.*differs");
    other = OP(wildcard, PORTS(unknown(0)), PORTS(unknown(1), unknown(2)));
    REFUSED(dnnl_invalid_graph, dnnl_graph_graph_finalize(GRAPH(dnnl_cpu, relu(0, 1), other)),
            "also made by op 1");
}

TEST(partitions_come_in_an_order_that_can_run) {
    DIVIDES(GRAPH(dnnl_cpu, relu(2, 3), matmul(0, 1, 2)), FUSION, "2 3: 0 1 > 3");
    DIVIDES(GRAPH(dnnl_cpu, relu(2, 3), matmul(0, 1, 2)), DEBUG_POLICY, "2: 0 1 > 2", "3: 2 > 3");
    check_row("one tensor as two inputs");
    DIVIDES(GRAPH(dnnl_cpu, matmul(0, 0, 1), add(1, 0, 2)), FUSION, "1 2: 0 > 2");
    check_row("a sum with what a later op makes");
    DIVIDES(GRAPH(dnnl_cpu, matmul(0, 0, 1), matmul(5, 5, 2), add(1, 2, 3)), FUSION, "2: 5 > 2",
            "1 3: 0 2 > 3");
    check_row("a residual, which cannot join the first product");
    DIVIDES(GRAPH(dnnl_cpu, matmul(0, 0, 1), matmul(1, 0, 2), add(1, 2, 3)), FUSION, "1: 0 > 1",
            "2 3: 1 0 > 3");
    check_row("ops that are the caller's");
    DIVIDES(GRAPH(dnnl_cpu, matmul(0, 0, 1), OP(end, PORTS(unknown(1)), 0, NULL), relu(1, 2),
                  OP(wildcard, PORTS(unknown(2)), PORTS(unknown(3)))),
            FUSION, "1: 0 > 1", "!1001: 1 >", "2: 1 > 2", "!3: 2 > 3");
    check_row("statistics that come back through a Wildcard");
    Op norm = OP(layer_norm, PORTS(unknown(0)), PORTS(unknown(1), unknown(2), unknown(3)));
    DIVIDES(GRAPH(dnnl_cpu, norm, OP(wildcard, PORTS(unknown(2)), PORTS(unknown(4))), add(1, 4, 5)),
            FUSION, "3: 0 > 1 2 3", "!4: 2 > 4", "5: 1 4 > 5");
}

TEST(one_op_makes_a_partition_with_no_graph) {
    Partition first, second;
    size_t ids[2];
    dnnl_engine_kind_t kind;
    OK(dnnl_graph_partition_create_with_op(&first, matmul(0, 1, 2), dnnl_gpu));
    OK(dnnl_graph_partition_create_with_op(&second, matmul(0, 1, 2), dnnl_cpu));
    CHECK(!strcmp(outline(first), "2: 0 1 > 2"));
    OK(dnnl_graph_partition_get_id(first, &ids[0]));
    OK(dnnl_graph_partition_get_id(second, &ids[1]));
    OK(dnnl_graph_partition_get_engine_kind(first, &kind));
    CHECK(ids[0] != ids[1] && kind == dnnl_gpu);
    REFUSED(IA, dnnl_graph_partition_get_ops(first, 2, ids), "there are 1");
    REFUSED(dnnl_invalid_graph_op,
            dnnl_graph_partition_create_with_op(
                &first, OP(add, PORTS(unknown(0)), PORTS(unknown(1))), dnnl_cpu),
            "1 inputs, not 2");
}

/* Work that grew with the square of these would take hours, and a recursion would overflow. */
TEST(a_hundred_thousand_ops_are_divided) {
    enum { LENGTH = 100000 };
    static Op ops[LENGTH];
    check_row("a chain, added from its end");
    for (size_t i = 0; i < LENGTH; i++)
        ops[LENGTH - 1 - i] = i % 2 ? relu(i + 1, i + 2) : matmul(i + 1, 0, i + 2);
    divide(new_graph(dnnl_cpu, LENGTH, ops), FUSION, LENGTH / 2);
    check_row("all read one result");
    for (size_t i = 0; i < LENGTH; i++) ops[i] = i ? relu(1, i + 1) : matmul(0, 0, 1);
    /* The readers share partitions of 64. */
    divide(new_graph(dnnl_cpu, LENGTH, ops), FUSION, 1 + (LENGTH - 1 + 63) / 64);
}

static void dump_one_graph(void) {
    EQUAL(chdir(scratch_folder()), 0);
    divide(GRAPH(dnnl_cpu, relu(0, 1)), FUSION, 1);
    CHECK(!files_under(".")[0]);
    REFUSED(IA, dnnl_graph_set_dump_mode(8), "dump modes");
    OK(dnnl_graph_set_dump_mode(dnnl_graph_dump_mode_graph));
    divide(GRAPH(dnnl_cpu, matmul(0, 1, 2)), FUSION, 1);
    EQUAL(system("cat graph-0.json"), 0);
}

TEST(a_graph_is_dumped_on_request) {
    MENTIONS(in_child(dump_one_graph).out, "\"kind\": \"MatMul\"");
}

TEST(the_caches_have_capacities) {
    int count, is_on;
    size_t mebibytes;
    setenv("DNNL_GRAPH_COMPILED_PARTITION_CACHE_CAPACITY", "70000", 1);
    setenv("ONEDNN_GRAPH_CONSTANT_TENSOR_CACHE_CAPACITY", "cpu:3;gpu:5", 1);
    OK(dnnl_graph_get_compiled_partition_cache_capacity(&count));
    EQUAL(count, 70000);
    REFUSED(IA, dnnl_graph_set_compiled_partition_cache_capacity(-1), "negative");
    OK(dnnl_graph_set_compiled_partition_cache_capacity(2));
    OK(dnnl_graph_get_compiled_partition_cache_capacity(&count));
    EQUAL(count, 2);
    OK(dnnl_graph_set_constant_tensor_cache_capacity(dnnl_cpu, 0));
    OK(dnnl_graph_get_constant_tensor_cache_capacity(dnnl_gpu, &mebibytes));
    OK(dnnl_graph_get_constant_tensor_cache(&is_on));
    CHECK(mebibytes == 5 && is_on);
    OK(dnnl_graph_set_constant_tensor_cache(0));
    OK(dnnl_graph_get_constant_tensor_cache(&is_on));
    CHECK(!is_on);
}
