#include "spy.h"

#include <CL/cl_icd.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu.h"

Spy spy;

static struct {
    cl_icd_dispatch *table, real;
} drivers[16];
static cl_uint driver_count;

/* Every OpenCL object starts with a pointer to its driver's table. */
static unsigned driver_of(void *object) {
    for (unsigned i = 0; i < driver_count; i++) {
        if (drivers[i].table == *(cl_icd_dispatch **)object) return i;
    }
    FAIL("an OpenCL object belongs to no platform");
}

#define REAL(object) drivers[driver_of(object)].real

/* Each row: result, function, what to note, its parameters, their names. `a` picks the driver. */
#define COUNTED(X)                                                                                 \
    X(cl_program, clCreateProgramWithSource, spy.sources++; spy.programs++,                        \
      (cl_context a, cl_uint b, const char **c, const size_t *d, cl_int *e), (a, b, c, d, e))      \
    X(cl_program, clCreateProgramWithBinary, spy.binaries++; spy.programs++,                       \
      (cl_context a, cl_uint b, const cl_device_id *c, const size_t *d, const unsigned char **e,   \
       cl_int *f, cl_int *g), (a, b, c, d, e, f, g))                                               \
    X(cl_kernel, clCreateKernel, spy.kernels++,                                                    \
      (cl_program a, const char *b, cl_int *c), (a, b, c))                                         \
    X(cl_command_queue, clCreateCommandQueue, spy.queues++,                                        \
      (cl_context a, cl_device_id b, cl_command_queue_properties c, cl_int *d), (a, b, c, d))      \
    X(cl_command_queue, clCreateCommandQueueWithProperties, spy.queues++,                          \
      (cl_context a, cl_device_id b, const cl_queue_properties *c, cl_int *d), (a, b, c, d))       \
    X(void *, clSVMAlloc, spy.svm_allocations++,                                                   \
      (cl_context a, cl_svm_mem_flags b, size_t c, cl_uint d), (a, b, c, d))                       \
    REFERENCES(X, Context, cl_context, contexts)                                                   \
    REFERENCES(X, CommandQueue, cl_command_queue, queues)                                          \
    REFERENCES(X, MemObject, cl_mem, buffers)                                                      \
    REFERENCES(X, Program, cl_program, programs)                                                   \
    REFERENCES(X, Kernel, cl_kernel, kernels)

#define REFERENCES(X, Kind, type, counter)                                                         \
    X(cl_int, clRetain##Kind, spy.counter++, (type a), (a))                                        \
    X(cl_int, clRelease##Kind, spy.counter--, (type a), (a))

#define DEFINE_HOOK(result, function, note, parameters, names)                                     \
    static result hook_##function parameters {                                                     \
        note;                                                                                      \
        return REAL(a).function names;                                                             \
    }
COUNTED(DEFINE_HOOK)

static cl_context hook_clCreateContext(const cl_context_properties *properties, cl_uint count,
                                       const cl_device_id *devices,
                                       void (*notify)(const char *, const void *, size_t, void *),
                                       void *data, cl_int *status) {
    spy.contexts++;
    return REAL(devices[0]).clCreateContext(properties, count, devices, notify, data, status);
}

static void hook_clSVMFree(cl_context context, void *pointer) {
    spy.svm_allocations--;
    REAL(context).clSVMFree(context, pointer);
}

static cl_mem hook_clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                                  cl_int *status) {
    cl_int failure = spy.before_buffer ? spy.before_buffer(size) : CL_SUCCESS;
    if (failure) return *status = failure, NULL;
    spy.buffers++;
    return REAL(context).clCreateBuffer(context, flags, size, host, status);
}

static cl_int hook_clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                                  const char *options, void (*notify)(cl_program, void *),
                                  void *data) {
    cl_int status = spy.before_build ? spy.before_build() : CL_SUCCESS;
    return status ?: REAL(program).clBuildProgram(program, count, devices, options, notify, data);
}

static cl_int hook_clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                          const size_t *offset, const size_t *items,
                                          const size_t *group, cl_uint count, const cl_event *after,
                                          cl_event *done) {
    spy.launches++;
    spy.stray_launches += queue != spy.expected_queue;
    cl_int status = spy.before_launch ? spy.before_launch() : CL_SUCCESS;
    return status ?: REAL(queue).clEnqueueNDRangeKernel(queue, kernel, rank, offset, items, group,
                                                        count, after, done);
}

static cl_int hook_clGetKernelInfo(cl_kernel kernel, cl_kernel_info what, size_t capacity,
                                   void *value, size_t *written) {
    cl_int status = REAL(kernel).clGetKernelInfo(kernel, what, capacity, value, written);
    if (what == CL_KERNEL_NUM_ARGS && value) *(cl_uint *)value += spy.extra_parameters;
    return status;
}

static bool poses(void *object) { return spy.posing_as_gpu >> driver_of(object) & 1; }

static cl_int hook_clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint capacity,
                                  cl_device_id *devices, cl_uint *count) {
    if (poses(platform)) {
        if (!(type & CL_DEVICE_TYPE_GPU)) return CL_DEVICE_NOT_FOUND;
        type = CL_DEVICE_TYPE_ALL;
    }
    return REAL(platform).clGetDeviceIDs(platform, type, capacity, devices, count);
}

static cl_int answer(const void *lie, size_t size, size_t capacity, void *value, size_t *written) {
    if (value && capacity < size) return CL_INVALID_VALUE;
    if (value) memcpy(value, lie, size);
    if (written) *written = size;
    return CL_SUCCESS;
}

static cl_int hook_clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t capacity,
                                   void *value, size_t *written) {
    const cl_device_type gpu = CL_DEVICE_TYPE_GPU;
    if (what == CL_DEVICE_TYPE && poses(device)) {
        return answer(&gpu, sizeof gpu, capacity, value, written);
    }
    if (what == CL_DRIVER_VERSION && spy.driver_version) {
        return answer(spy.driver_version, strlen(spy.driver_version) + 1, capacity, value, written);
    }
    return REAL(device).clGetDeviceInfo(device, what, capacity, value, written);
}

#define INSTALL_HOOK(result, function, ...) table->function = hook_##function;

void start_spying(void) {
    cl_platform_id platforms[COUNT(drivers)];
    CL(clGetPlatformIDs(COUNT(platforms), platforms, &driver_count));
    CHECK(driver_count <= COUNT(drivers));
    for (cl_uint i = 0; i < driver_count; i++) {
        drivers[i].table = *(cl_icd_dispatch **)platforms[i];
        drivers[i].real = *drivers[i].table;
    }
    for (cl_uint i = 0; i < driver_count; i++) {
        cl_icd_dispatch *table = drivers[i].table;
        uintptr_t page = (uintptr_t)table & -(uintptr_t)sysconf(_SC_PAGESIZE);
        EQUAL(mprotect((void *)page, (uintptr_t)(table + 1) - page, PROT_READ | PROT_WRITE), 0);
        COUNTED(INSTALL_HOOK)
        table->clCreateContext = hook_clCreateContext;
        table->clSVMFree = hook_clSVMFree;
        table->clCreateBuffer = hook_clCreateBuffer;
        table->clBuildProgram = hook_clBuildProgram;
        table->clEnqueueNDRangeKernel = hook_clEnqueueNDRangeKernel;
        table->clGetKernelInfo = hook_clGetKernelInfo;
        table->clGetDeviceIDs = hook_clGetDeviceIDs;
        table->clGetDeviceInfo = hook_clGetDeviceInfo;
    }
}
