#include "gpu.h"

#include <CL/cl_ext.h>
#include <stdint.h>
#include <unistd.h>

static _Thread_local char other_error[512];

void leave_other_error(void) {
    STATUS(IA, dnnl_get_default_fpmath_mode(NULL));
    snprintf(other_error, sizeof other_error, "%s", anydnn_last_error());
}

void check_error(const char *file, int line, const char *cause) {
    const char *error = anydnn_last_error();
    if (!strcmp(error, other_error)) check_fail(file, line, "the call left no sentence");
    if (!count_lines(error, cause)) check_fail(file, line, "the sentence is not like /%s/", cause);
}

static cl_platform_id platform_of(cl_device_id device) {
    cl_platform_id platform;
    CL(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    return platform;
}

static dnnl_engine_t first_engine(void) {
    dnnl_engine_t engine;
    cl_device_id device;
    char name[256];
    OK(dnnl_engine_create(&engine, dnnl_gpu, 0));
    OK(dnnl_ocl_interop_get_device(engine, &device));
    CL(clGetPlatformInfo(platform_of(device), CL_PLATFORM_NAME, sizeof name, name, NULL));
    const char *want = getenv("ANYDNN_TEST_PLATFORM");
    CHECKF(!want || strstr(name, want), "the platform is %s, not %s", name, want);
    return engine;
}

Gpu with_stream(dnnl_engine_t engine, unsigned stream_flags) {
    Gpu gpu = {.engine = engine};
    OK(dnnl_ocl_interop_get_device(engine, &gpu.device));
    OK(dnnl_ocl_interop_engine_get_context(engine, &gpu.context));
    OK(dnnl_stream_create(&gpu.stream, engine, stream_flags));
    OK(dnnl_ocl_interop_stream_get_command_queue(gpu.stream, &gpu.queue));
    return gpu;
}

Gpu open_gpu(unsigned stream_flags) { return with_stream(first_engine(), stream_flags); }

Gpu open_own_context(cl_command_queue_properties properties) {
    Gpu gpu = {.device = first_device()};
    gpu.context = new_context(gpu.device);
    gpu.queue = new_queue(gpu.context, properties);
    OK(dnnl_ocl_interop_engine_create(&gpu.engine, gpu.device, gpu.context));
    OK(dnnl_ocl_interop_stream_create(&gpu.stream, gpu.engine, gpu.queue));
    return gpu;
}

void close_gpu(const Gpu *gpu) {
    OK(dnnl_stream_destroy(gpu->stream));
    OK(dnnl_engine_destroy(gpu->engine));
}

#define RELEASE_LAST(Kind, object, what)                                                           \
    for (cl_uint count, waited = 0;; waited++, usleep(1000)) {                                     \
        CL(clGet##Kind##Info(object, what, sizeof count, &count, NULL));                           \
        if (count == 1) break;                                                                     \
        CHECKF(waited < 10000, "%s has %u references", #object, count);                            \
    }                                                                                              \
    CL(clRelease##Kind(object))

void release_last(cl_mem buffer) { RELEASE_LAST(MemObject, buffer, CL_MEM_REFERENCE_COUNT); }

void empty_primitive_cache(void) {
    int capacity;
    OK(dnnl_get_primitive_cache_capacity(&capacity));
    OK(dnnl_set_primitive_cache_capacity(0));
    OK(dnnl_set_primitive_cache_capacity(capacity));
}

void release_own_context(const Gpu *gpu) {
    empty_primitive_cache();
    RELEASE_LAST(CommandQueue, gpu->queue, CL_QUEUE_REFERENCE_COUNT);
    RELEASE_LAST(Context, gpu->context, CL_CONTEXT_REFERENCE_COUNT);
}

dnnl_engine_t cpu_engine(void) {
    dnnl_engine_t engine;
    OK(dnnl_engine_create(&engine, dnnl_cpu, 0));
    return engine;
}

cl_device_id first_device(void) {
    dnnl_engine_t engine = first_engine();
    cl_device_id device;
    OK(dnnl_ocl_interop_get_device(engine, &device));
    OK(dnnl_engine_destroy(engine));
    return device;
}

cl_context new_context(cl_device_id device) {
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    CHECK(context);
    return context;
}

cl_command_queue new_queue(cl_context context, cl_command_queue_properties properties) {
    cl_device_id device;
    CL(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL));
    cl_command_queue queue = clCreateCommandQueue(context, device, properties, NULL);
    CHECK(queue);
    return queue;
}

cl_mem new_buffer(cl_context context, size_t size) {
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL);
    CHECK(buffer);
    return buffer;
}

bool has_extension(cl_device_id device, const char *name) {
    char extensions[16384];
    CL(clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, sizeof extensions, extensions, NULL));
    return strstr(extensions, name);
}

void need_exact_division(cl_device_id device) {
    cl_device_fp_config offered;
    CL(clGetDeviceInfo(device, CL_DEVICE_SINGLE_FP_CONFIG, sizeof offered, &offered, NULL));
    if (!(offered & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT)) {
        check_skip("the driver does not offer correctly rounded division");
    }
}

void *extension_function(cl_device_id device, const char *name) {
    void *function = clGetExtensionFunctionAddressForPlatform(platform_of(device), name);
    CHECK(function);
    return function;
}

cl_event closed_gate(cl_context context) {
    cl_event gate = clCreateUserEvent(context, NULL);
    CHECK(gate);
    alarm(120);
    return gate;
}

void open_gate(cl_event gate) {
    CL(clSetUserEventStatus(gate, CL_COMPLETE));
    alarm(0);
}

void check_held_back(cl_command_queue queue) {
    cl_event marker;
    cl_int status;
    CL(clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker));
    CL(clFlush(queue));
    usleep(30000);
    CL(clGetEventInfo(marker, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    CHECKF(status > CL_COMPLETE, "the work did not wait for its events");
    CL(clReleaseEvent(marker));
}

dnnl_memory_desc_t new_desc(int rank, const dnnl_dims_t dims, dnnl_data_type_t type,
                            dnnl_format_tag_t tag) {
    dnnl_memory_desc_t desc;
    OK(dnnl_memory_desc_create_with_tag(&desc, rank, dims, type, tag));
    return desc;
}

const char *const storage_names[STORAGE_COUNT] = {
    "the library's buffer", "the caller's buffer",  "the library's USM",   "device USM", "host USM",
    "shared USM",           "the driver's own USM", "an interior pointer",
};

static anydnn_usm_kind_t usm_kind(Storage storage) {
    return storage == HOST_USM     ? anydnn_usm_host
           : storage == SHARED_USM ? anydnn_usm_shared
                                   : anydnn_usm_device;
}

bool has_storage(const Gpu *gpu, Storage storage) {
    static bool reported[STORAGE_COUNT];
    int supported = 1;
    if (storage >= LIBRARY_USM) {
        OK(anydnn_usm_is_supported(gpu->engine, usm_kind(storage), &supported));
    }
    if (!supported && !reported[storage]) {
        printf("skipped: the rows with %s, which this device lacks\n", storage_names[storage]);
        reported[storage] = true;
    }
    return supported;
}

void need_storage(const Gpu *gpu, Storage storage) {
    if (!has_storage(gpu, storage)) check_skip("the device has no USM or SVM");
}

void *new_usm(const Gpu *gpu, anydnn_usm_kind_t kind, size_t size) {
    void *pointer;
    OK(anydnn_usm_alloc(&pointer, gpu->engine, kind, size));
    return pointer;
}

void *driver_usm(const Gpu *gpu, size_t size) {
    if (!has_intel_usm(gpu->device)) return clSVMAlloc(gpu->context, CL_MEM_READ_WRITE, size, 0);
    void *(*allocate)(cl_context, cl_device_id, const cl_ulong *, size_t, cl_uint, cl_int *) =
        extension_function(gpu->device, "clDeviceMemAllocINTEL");
    return allocate(gpu->context, gpu->device, NULL, size, 0, NULL);
}

void free_driver_usm(const Gpu *gpu, void *pointer) {
    if (!has_intel_usm(gpu->device)) return clSVMFree(gpu->context, pointer);
    cl_int (*give_back)(cl_context, void *) =
        extension_function(gpu->device, "clMemBlockingFreeINTEL");
    CL(give_back(gpu->context, pointer));
}

dnnl_memory_t usm_memory(const Gpu *gpu, const_dnnl_memory_desc_t desc, void *pointer) {
    dnnl_memory_t memory;
    OK(dnnl_ocl_interop_memory_create(&memory, desc, gpu->engine, dnnl_ocl_interop_usm, pointer));
    return memory;
}

dnnl_memory_t host_memory(dnnl_engine_t cpu, const_dnnl_memory_desc_t desc, void *pointer) {
    dnnl_memory_t memory;
    OK(dnnl_memory_create(&memory, desc, cpu, pointer));
    return memory;
}

void *handle_of(const_dnnl_memory_t memory) {
    void *handle;
    OK(dnnl_memory_get_data_handle(memory, &handle));
    return handle;
}

typedef struct {
    void *data;
    size_t count, element_size;
} Mapped;

static size_t element_size(const_dnnl_memory_desc_t desc) {
    dnnl_data_type_t type;
    OK(dnnl_memory_desc_query(desc, dnnl_query_data_type, &type));
    return dnnl_data_type_size(type);
}

static Mapped map(dnnl_memory_t memory) {
    const_dnnl_memory_desc_t desc;
    OK(dnnl_memory_get_memory_desc(memory, &desc));
    Mapped mapped = {.element_size = element_size(desc)};
    mapped.count = dnnl_memory_desc_get_size(desc) / mapped.element_size;
    OK(dnnl_memory_map_data(memory, &mapped.data));
    return mapped;
}

dnnl_memory_t new_memory(const Gpu *gpu, const_dnnl_memory_desc_t desc, Storage storage) {
    size_t size = dnnl_memory_desc_get_size(desc);
    dnnl_memory_t memory;
    if (storage == LIBRARY_BUFFER) {
        OK(dnnl_memory_create(&memory, desc, gpu->engine, DNNL_MEMORY_ALLOCATE));
    } else if (storage == CALLER_BUFFER) {
        cl_mem buffer = new_buffer(gpu->context, size);
        OK(dnnl_memory_create(&memory, desc, gpu->engine, buffer));
        CL(clReleaseMemObject(buffer));
    } else if (storage == LIBRARY_USM) {
        memory = usm_memory(gpu, desc, DNNL_MEMORY_ALLOCATE);
    } else if (storage == DRIVER_USM) {
        memory = usm_memory(gpu, desc, driver_usm(gpu, size));
    } else {
        size_t offset = storage == INTERIOR_USM ? element_size(desc) : 0;
        char *allocation = new_usm(gpu, usm_kind(storage), offset + size);
        memory = usm_memory(gpu, desc, allocation + offset);
    }
    Mapped mapped = map(memory);
    if (size) memset(mapped.data, 0xff, size);
    OK(dnnl_memory_unmap_data(memory, mapped.data));
    return memory;
}

/* A bf16 is the upper half of an f32, so both are the last bytes of a little-endian float. */
static void store(Mapped mapped, size_t index, float value) {
    size_t size = mapped.element_size;
    memcpy((char *)mapped.data + index * size, (char *)(&value + 1) - size, size);
}

static float load(Mapped mapped, size_t index) {
    float value = 0;
    size_t size = mapped.element_size;
    memcpy((char *)(&value + 1) - size, (char *)mapped.data + index * size, size);
    return value;
}

void write_ramp(dnnl_memory_t memory, float first, float step) {
    Mapped mapped = map(memory);
    for (size_t i = 0; i < mapped.count; i++) store(mapped, i, first + i * step);
    OK(dnnl_memory_unmap_data(memory, mapped.data));
}

static void check_element(const char *file, int line, Mapped mapped, size_t index, float want) {
    float got = load(mapped, index);
    /* Whole numbers are exact in these tests; a fraction has been through an exponential. */
    float tolerance = want == truncf(want) ? 0 : 1e-5f * fabsf(want);
    if (isnan(want) ? !isnan(got) : !(fabsf(got - want) <= tolerance)) {
        check_fail(file, line, "element %zu is %.9g, not %.9g", index, got, want);
    }
}

void check_ramp(const char *file, int line, dnnl_memory_t memory, float first, float step) {
    Mapped mapped = map(memory);
    CHECK(mapped.count > 0);
    for (size_t i = 0; i < mapped.count; i++)
        check_element(file, line, mapped, i, first + i * step);
    OK(dnnl_memory_unmap_data(memory, mapped.data));
}

void check_values(const char *file, int line, dnnl_memory_t memory, const float *want,
                  size_t count) {
    Mapped mapped = map(memory);
    EQUAL(mapped.count, count);
    for (size_t i = 0; i < count; i++) check_element(file, line, mapped, i, want[i]);
    OK(dnnl_memory_unmap_data(memory, mapped.data));
}
