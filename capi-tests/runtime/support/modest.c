/* Preloaded, it has every device be the least that the library supports: a GPU with OpenCL 1.2,
   work-groups of 256, 32 KiB of local memory, in-order queues, and no SVM, half, double, fma or
   subnormal floats. What goes beyond that ends the process. */
#include <ctype.h>
#include <string.h>

#include "layer.h"
#include "process.h"
#include "spy.h"

enum { GROUP_SIZE = 256, LOCAL_BYTES = 32 << 10, PARAMETER_BYTES = 1024, ALLOCATION_MIB = 128 };
/* The first query of a device that OpenCL 1.2 lacks. */
enum { FIRST_LATER_QUERY = CL_DEVICE_PRINTF_BUFFER_SIZE + 1 };

static const char VERSION[] = "OpenCL 1.2 modest";

static Layer below;

static cl_int hook_clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t capacity,
                                   void *value, size_t *written) {
    const size_t items[] = {GROUP_SIZE, GROUP_SIZE, GROUP_SIZE};
    CHECKF(what < FIRST_LATER_QUERY, "OpenCL 1.2 has no device query %#x", what);
    switch (what) {
    case CL_DEVICE_VERSION:
    case CL_DRIVER_VERSION: return ANSWER_TEXT(VERSION);
    case CL_DEVICE_OPENCL_C_VERSION: return ANSWER_TEXT("OpenCL C 1.2 ");
    case CL_DEVICE_EXTENSIONS: return ANSWER_TEXT("cl_khr_byte_addressable_store");
    case CL_DEVICE_VENDOR_ID: return ANSWER(cl_uint, 0);
    case CL_DEVICE_SINGLE_FP_CONFIG:
        return ANSWER(cl_bitfield, CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN);
    case CL_DEVICE_DOUBLE_FP_CONFIG: return ANSWER(cl_bitfield, 0);
    case CL_DEVICE_QUEUE_PROPERTIES: return ANSWER(cl_bitfield, CL_QUEUE_PROFILING_ENABLE);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return ANSWER(size_t, GROUP_SIZE);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
        return answer(items, sizeof items, capacity, value, written);
    case CL_DEVICE_LOCAL_MEM_SIZE: return ANSWER(cl_ulong, LOCAL_BYTES);
    case CL_DEVICE_MAX_PARAMETER_SIZE: return ANSWER(size_t, PARAMETER_BYTES);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return ANSWER(cl_ulong, ALLOCATION_MIB << 20);
    default: return BELOW(device).clGetDeviceInfo(device, what, capacity, value, written);
    }
}

static cl_command_queue hook_clCreateCommandQueue(cl_context context, cl_device_id device,
                                                  cl_bitfield properties, cl_int *status) {
    CHECK(!(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE));
    return BELOW(context).clCreateCommandQueue(context, device, properties, status);
}

static bool is_in_name(char letter) { return isalnum(letter) || letter == '_'; }

/* The compiler below has the extensions, so the words that would reach them are poisoned. */
static cl_program hook_clCreateProgramWithSource(cl_context context, cl_uint count,
                                                 const char **texts, const size_t *lengths,
                                                 cl_int *status) {
#define POISON(word) "#undef " #word "\n#define " #word " lacks " #word "\n"
#define POISON_VECTORS(type)                                                                       \
    POISON(type##2) POISON(type##3) POISON(type##4) POISON(type##8) POISON(type##16)
    static const char poison[] = POISON(double) POISON_VECTORS(double) POISON_VECTORS(half)
        POISON(as_double) POISON(convert_double) POISON(as_half) POISON(convert_half) POISON(fma);
    CHECK(count == 1 && lengths);
    char *source = text("%s%.*s", poison, (int)lengths[0], texts[0]);
    for (char *at = source; (at = strstr(at, "cl_khr_fp"));) *at = 'x';
    /* Without the extension, a half can only be pointed at. */
    for (char *at = source; (at = strstr(at, "half")); at++) {
        bool is_word = !is_in_name(at[-1]) && !is_in_name(at[4]);
        if (is_word && strncmp(at, "half *", 6)) *at = 'x';
    }
    cl_program program =
        BELOW(context).clCreateProgramWithSource(context, 1, (const char **)&source, NULL, status);
    free(source);
    return program;
}

static cl_int hook_clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                                  const char *options, void (*notify)(cl_program, void *),
                                  void *data) {
    CHECKF(!options || strstr(options, "-cl-std=CL1.2"), "the options are %s", options);
    /* Without double, a constant such as 0.1 is a float. */
    char *ours =
        options ? text("%s -cl-single-precision-constant -cl-denorms-are-zero", options) : NULL;
    cl_int status = BELOW(program).clBuildProgram(program, count, devices, ours, notify, data);
    free(ours);
    return status;
}

static cl_int hook_clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    /* All parameters but the last are pointers. */
    CHECK(index * sizeof(cl_mem) + size <= PARAMETER_BYTES);
    return BELOW(kernel).clSetKernelArg(kernel, index, size, value);
}

static cl_int hook_clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                          const size_t *offset, const size_t *items,
                                          const size_t *group, cl_uint count, const cl_event *after,
                                          cl_event *done) {
    cl_ulong local;
    EQUAL(clGetKernelWorkGroupInfo(kernel, NULL, CL_KERNEL_LOCAL_MEM_SIZE, 8, &local, NULL), 0);
    CHECK(local <= LOCAL_BYTES);
    CHECK(rank == 1 && *group <= GROUP_SIZE && *items > 0 && *items % *group == 0);
    return BELOW(queue).clEnqueueNDRangeKernel(queue, kernel, rank, offset, items, group, count,
                                               after, done);
}

static void absent(void) { FAIL("a function of OpenCL 2.0 or of an extension is called"); }

static void install(cl_icd_dispatch *table) {
    HOOK(clGetDeviceInfo);
    HOOK(clCreateCommandQueue);
    HOOK(clCreateProgramWithSource);
    HOOK(clBuildProgram);
    HOOK(clSetKernelArg);
    HOOK(clEnqueueNDRangeKernel);
    table->clGetExtensionFunctionAddressForPlatform = (void *)absent;
    /* The table lists the functions by the version that brought them. */
    void **later = (void **)&table->clCreateCommandQueueWithProperties;
    while (later <= (void **)&table->clSetDefaultDeviceCommandQueue) *later++ = absent;
}

__attribute__((constructor)) static void fake_device(void) {
    start_lying();
    spy.fake_gpus = ~0u;
    add_layer(below, install);
}
