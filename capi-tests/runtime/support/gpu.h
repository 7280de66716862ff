/* Engines, streams and memory for the tests. What a case does not destroy lives until its exit. */
#ifndef GPU_H
#define GPU_H

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "anydnn.h"
#include "oneapi/dnnl/dnnl_ocl.h"
#include "process.h"

#define IA dnnl_invalid_arguments
#define CL(call) EQUAL(call, CL_SUCCESS)

/* The call gives `status`, and leaves a sentence of its own that matches `cause`. */
#define REFUSED(status, call, cause)                                                               \
    (leave_other_error(), STATUS(status, call), check_error(__FILE__, __LINE__, cause))
void leave_other_error(void);
void check_error(const char *file, int line, const char *cause);

typedef struct {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
} Gpu;

/* GPU engine 0 with a stream. When ANYDNN_TEST_PLATFORM is set, its platform must have that name.
 */
Gpu open_gpu(unsigned stream_flags);
Gpu with_stream(dnnl_engine_t engine, unsigned stream_flags);
/* The same device, through a new context and queue that the test owns. */
Gpu open_own_context(cl_command_queue_properties properties);
/* Destroys the stream and the engine. */
void close_gpu(const Gpu *gpu);
/* Lets go of the contexts that have no engine, too. */
void empty_primitive_cache(void);
/* Releases what `open_own_context` made, to which only the primitive cache may still refer. */
void release_own_context(const Gpu *gpu);
dnnl_engine_t cpu_engine(void);

cl_device_id first_device(void);
cl_context new_context(cl_device_id device);
cl_command_queue new_queue(cl_context context, cl_command_queue_properties properties);
cl_mem new_buffer(cl_context context, size_t size);
/* Waits a while for a driver's own threads to let go of the buffer, and releases the last of it. */
void release_last(cl_mem buffer);
bool has_extension(cl_device_id device, const char *name);
#define has_intel_usm(device) has_extension(device, "cl_intel_unified_shared_memory")
/* Skips the case unless the device offers correctly rounded division. */
void need_exact_division(cl_device_id device);
void *extension_function(cl_device_id device, const char *name);

/* A user event, which holds back whatever depends on it until it is opened. A case that is still
   running two minutes later has waited for it, and is ended. */
cl_event closed_gate(cl_context context);
void open_gate(cl_event gate);
/* Gives the queue time to run what it can, and checks that it has not run dry. */
void check_held_back(cl_command_queue queue);

#define DIMS(...)                                                                                  \
    COUNT(((dnnl_dim_t[]){__VA_ARGS__})), (dnnl_dims_t) { __VA_ARGS__ }
#define DESC(type, tag, ...) new_desc(DIMS(__VA_ARGS__), type, tag)
#define VECTOR(length) DESC(dnnl_f32, dnnl_a, length)
#define MATRIX(rows, columns) DESC(dnnl_f32, dnnl_ab, rows, columns)
dnnl_memory_desc_t new_desc(int rank, const dnnl_dims_t dims, dnnl_data_type_t type,
                            dnnl_format_tag_t tag);

typedef enum {
    LIBRARY_BUFFER,
    CALLER_BUFFER,
    LIBRARY_USM,
    DEVICE_USM,
    HOST_USM,
    SHARED_USM,
    /* From the driver itself, unknown to the library: Intel's USM, or else SVM. */
    DRIVER_USM,
    /* Device USM, one element past the start of its allocation. */
    INTERIOR_USM,
    STORAGE_COUNT
} Storage;
extern const char *const storage_names[STORAGE_COUNT];

/* Whether the device has it. Says once that it is skipped if not. */
bool has_storage(const Gpu *gpu, Storage storage);
/* Skips the whole case if the device lacks it. */
void need_storage(const Gpu *gpu, Storage storage);
#define FOR_EACH_STORAGE(storage, gpu)                                                             \
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++)                                  \
        if (check_row("%s", storage_names[storage]), has_storage(gpu, storage))

/* Memory whose every byte is 0xff, which is NaN in each floating-point type. */
dnnl_memory_t new_memory(const Gpu *gpu, const_dnnl_memory_desc_t desc, Storage storage);
dnnl_memory_t usm_memory(const Gpu *gpu, const_dnnl_memory_desc_t desc, void *pointer);
dnnl_memory_t host_memory(dnnl_engine_t cpu, const_dnnl_memory_desc_t desc, void *pointer);
void *new_usm(const Gpu *gpu, anydnn_usm_kind_t kind, size_t size);
void *driver_usm(const Gpu *gpu, size_t size);
void free_driver_usm(const Gpu *gpu, void *pointer);
void *handle_of(const_dnnl_memory_t memory);

/* These go through map and unmap, over all the storage of f32 or bf16 memory, gaps included.
   Element i holds first + i * step. */
void write_ramp(dnnl_memory_t memory, float first, float step);
void check_ramp(const char *file, int line, dnnl_memory_t memory, float first, float step);
#define fill(memory, value) write_ramp(memory, value, 0)
#define HOLDS_RAMP(memory, first, step) check_ramp(__FILE__, __LINE__, memory, first, step)
#define HOLDS_ONLY(memory, value) HOLDS_RAMP(memory, value, 0)

/* All the storage of f32 memory holds exactly these values. */
#define HOLDS(memory, ...)                                                                         \
    check_values(__FILE__, __LINE__, memory, (float[]){__VA_ARGS__},                               \
                 COUNT(((float[]){__VA_ARGS__})))
void check_values(const char *file, int line, dnnl_memory_t memory, const float *want,
                  size_t count);

#endif
