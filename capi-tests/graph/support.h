/* Short ways to build and run small graphs. What a case does not destroy lives until its exit. */
#ifndef GRAPH_SUPPORT_H
#define GRAPH_SUPPORT_H

#include "gpu.h"
#include "oneapi/dnnl/dnnl_graph_ocl.h"

#define ATTR(name) dnnl_graph_op_attr_##name
#define STRIDED dnnl_graph_layout_type_strided
#define FUSION dnnl_graph_partition_policy_fusion

typedef dnnl_graph_logical_tensor_t Logical;
typedef dnnl_graph_op_t Op;
typedef dnnl_graph_partition_t Partition;
typedef dnnl_graph_compiled_partition_t Compiled;
typedef const_dnnl_graph_tensor_t Tensor;

/* A count and an array, as two arguments. */
#define LIST(type, ...)                                                                            \
    COUNT(((type[]){__VA_ARGS__})), (type[]) { __VA_ARGS__ }
#define PORTS(...) LIST(Logical, __VA_ARGS__)
#define TENSORS(...) LIST(Tensor, __VA_ARGS__)

/* Row-major. */
#define TYPED(id, type, ...) logical(id, type, DIMS(__VA_ARGS__))
#define F32(id, ...) TYPED(id, dnnl_f32, __VA_ARGS__)
Logical logical(size_t id, dnnl_data_type_t type, int rank, const dnnl_dims_t dims);
/* Strided, and of unknown rank. */
Logical unknown(size_t id);
Logical host_scalar(size_t id, dnnl_data_type_t type);

/* Its id is that of its last tensor, and its name "named". */
#define OP(kind, ...) new_op(dnnl_graph_op_##kind, __VA_ARGS__)
Op new_op(dnnl_graph_op_kind_t kind, size_t input_count, const Logical *inputs, size_t output_count,
          const Logical *outputs);
#define INTS(op, name, ...) with_ints(op, ATTR(name), LIST(int64_t, __VA_ARGS__))
Op with_ints(Op op, dnnl_graph_op_attr_t name, size_t count, const int64_t *values);
Op with_float(Op op, dnnl_graph_op_attr_t name, float value);
Op with_flag(Op op, dnnl_graph_op_attr_t name, uint8_t value);
Op with_text(Op op, dnnl_graph_op_attr_t name, const char *value);
/* In one spatial dim, after the channels, with no padding. */
Op with_window(Op op, int64_t stride);

/* Not yet finalized. The ops are destroyed. */
#define GRAPH(kind, ...) new_graph(kind, LIST(Op, __VA_ARGS__))
dnnl_graph_graph_t new_graph(dnnl_engine_kind_t kind, size_t count, const Op *ops);
/* Destroys the graph, which must have `count` partitions. */
Partition *divide(dnnl_graph_graph_t graph, dnnl_graph_partition_policy_t policy, size_t count);
/* The one partition of these ops, for a GPU engine. */
#define FUSED(...) divide(GRAPH(dnnl_gpu, __VA_ARGS__), FUSION, 1)[0]

dnnl_status_t try_compile(Compiled *compiled, dnnl_engine_t engine, Partition partition,
                          size_t input_count, const Logical *inputs, size_t output_count,
                          const Logical *outputs);
/* With the ports as the graph describes them. */
Compiled compile(dnnl_engine_t engine, Partition partition);
Logical port(Compiled compiled, size_t id);

/* Allocated by the engine. Element i of an f32 one holds first + i * step. */
Tensor ramp(const Gpu *gpu, Logical logical, float first, float step);
/* The storage of an f32 tensor, for HOLDS and its like. */
dnnl_memory_t contents(const Gpu *gpu, Tensor tensor);
/* Executes and waits. */
void run(const Gpu *gpu, Compiled compiled, size_t input_count, Tensor *inputs, size_t output_count,
         Tensor *outputs);

#endif
