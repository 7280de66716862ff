#include "support.h"

Logical logical(size_t id, dnnl_data_type_t type, int rank, const dnnl_dims_t dims) {
    Logical made;
    OK(dnnl_graph_logical_tensor_init_with_dims(&made, id, type, rank, dims, STRIDED, 0));
    return made;
}

Logical unknown(size_t id) {
    Logical made;
    OK(dnnl_graph_logical_tensor_init(&made, id, dnnl_f32, DNNL_GRAPH_UNKNOWN_NDIMS, STRIDED, 0));
    return made;
}

Logical host_scalar(size_t id, dnnl_data_type_t type) {
    Logical made;
    OK(dnnl_graph_logical_tensor_init(&made, id, type, 0, STRIDED,
                                      dnnl_graph_tensor_property_host_scalar));
    return made;
}

Op new_op(dnnl_graph_op_kind_t kind, size_t input_count, const Logical *inputs, size_t output_count,
          const Logical *outputs) {
    Op op;
    const size_t id = output_count ? outputs[output_count - 1].id : 1000 + inputs[0].id;
    OK(dnnl_graph_op_create(&op, id, kind, "named"));
    for (size_t i = 0; i < input_count; i++) OK(dnnl_graph_op_add_input(op, &inputs[i]));
    for (size_t i = 0; i < output_count; i++) OK(dnnl_graph_op_add_output(op, &outputs[i]));
    return op;
}

Op with_ints(Op op, dnnl_graph_op_attr_t name, size_t count, const int64_t *values) {
    return OK(dnnl_graph_op_set_attr_s64(op, name, values, count)), op;
}

Op with_float(Op op, dnnl_graph_op_attr_t name, float value) {
    return OK(dnnl_graph_op_set_attr_f32(op, name, &value, 1)), op;
}

Op with_flag(Op op, dnnl_graph_op_attr_t name, uint8_t value) {
    return OK(dnnl_graph_op_set_attr_bool(op, name, &value, 1)), op;
}

Op with_text(Op op, dnnl_graph_op_attr_t name, const char *value) {
    return OK(dnnl_graph_op_set_attr_str(op, name, value, strlen(value))), op;
}

Op with_window(Op op, int64_t stride) {
    INTS(INTS(INTS(op, strides, stride), pads_begin, 0), pads_end, 0);
    return with_text(op, ATTR(data_format), "NCX");
}

dnnl_graph_graph_t new_graph(dnnl_engine_kind_t kind, size_t count, const Op *ops) {
    dnnl_graph_graph_t graph;
    OK(dnnl_graph_graph_create(&graph, kind));
    for (size_t i = 0; i < count; i++) {
        OK(dnnl_graph_add_op(graph, ops[i]));
        OK(dnnl_graph_op_destroy(ops[i]));
    }
    return graph;
}

Partition *divide(dnnl_graph_graph_t graph, dnnl_graph_partition_policy_t policy, size_t count) {
    size_t found;
    OK(dnnl_graph_graph_finalize(graph));
    OK(dnnl_graph_graph_filter(graph, policy));
    OK(dnnl_graph_graph_get_partition_num(graph, &found));
    EQUAL(found, count);
    Partition *partitions = calloc(count, sizeof *partitions);
    OK(dnnl_graph_graph_get_partitions(graph, count, partitions));
    OK(dnnl_graph_graph_destroy(graph));
    return partitions;
}

enum { MAX_PORTS = 16 };

dnnl_status_t try_compile(Compiled *compiled, dnnl_engine_t engine, Partition partition,
                          size_t input_count, const Logical *inputs, size_t output_count,
                          const Logical *outputs) {
    const Logical *in[MAX_PORTS], *out[MAX_PORTS];
    for (size_t i = 0; i < input_count; i++) in[i] = &inputs[i];
    for (size_t i = 0; i < output_count; i++) out[i] = &outputs[i];
    OK(dnnl_graph_compiled_partition_create(compiled, partition));
    return dnnl_graph_partition_compile(partition, *compiled, input_count, in, output_count, out,
                                        engine);
}

Compiled compile(dnnl_engine_t engine, Partition partition) {
    Logical inputs[MAX_PORTS], outputs[MAX_PORTS];
    size_t input_count, output_count;
    Compiled compiled;
    OK(dnnl_graph_partition_get_input_ports_num(partition, &input_count));
    OK(dnnl_graph_partition_get_output_ports_num(partition, &output_count));
    OK(dnnl_graph_partition_get_input_ports(partition, input_count, inputs));
    OK(dnnl_graph_partition_get_output_ports(partition, output_count, outputs));
    OK(try_compile(&compiled, engine, partition, input_count, inputs, output_count, outputs));
    return compiled;
}

Logical port(Compiled compiled, size_t id) {
    Logical found;
    OK(dnnl_graph_compiled_partition_query_logical_tensor(compiled, id, &found));
    return found;
}

Tensor ramp(const Gpu *gpu, Logical logical, float first, float step) {
    dnnl_graph_tensor_t tensor;
    need_storage(gpu, LIBRARY_USM);
    OK(dnnl_graph_tensor_create(&tensor, &logical, gpu->engine, DNNL_MEMORY_ALLOCATE));
    if (logical.data_type == dnnl_f32) {
        dnnl_memory_t memory = contents(gpu, tensor);
        write_ramp(memory, first, step);
        OK(dnnl_memory_destroy(memory));
    }
    return tensor;
}

dnnl_memory_t contents(const Gpu *gpu, Tensor tensor) {
    Logical logical;
    size_t bytes;
    void *handle;
    OK(dnnl_graph_tensor_get_logical_tensor(tensor, &logical));
    OK(dnnl_graph_logical_tensor_get_mem_size(&logical, &bytes));
    OK(dnnl_graph_tensor_get_data_handle(tensor, &handle));
    dnnl_memory_desc_t desc = VECTOR(bytes / sizeof(float));
    dnnl_memory_t memory = usm_memory(gpu, desc, handle);
    return OK(dnnl_memory_desc_destroy(desc)), memory;
}

void run(const Gpu *gpu, Compiled compiled, size_t input_count, Tensor *inputs, size_t output_count,
         Tensor *outputs) {
    OK(dnnl_graph_compiled_partition_execute(compiled, gpu->stream, input_count, inputs,
                                             output_count, outputs));
    OK(dnnl_stream_wait(gpu->stream));
}
