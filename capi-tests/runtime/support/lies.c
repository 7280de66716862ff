/* The layer that tells the spy's lies about platforms, devices and kernels. */
#include <string.h>

#include "layer.h"
#include "spy.h"

static Layer below;

static bool is_fake_gpu(void *object) { return spy.fake_gpus >> driver_of(object) & 1; }

static cl_int hook_clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint capacity,
                                  cl_device_id *devices, cl_uint *count) {
    if (is_fake_gpu(platform)) {
        if (!(type & CL_DEVICE_TYPE_GPU)) return CL_DEVICE_NOT_FOUND;
        type = CL_DEVICE_TYPE_ALL;
    }
    return BELOW(platform).clGetDeviceIDs(platform, type, capacity, devices, count);
}

static cl_int hook_clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t capacity,
                                   void *value, size_t *written) {
    if (what == CL_DEVICE_TYPE && (is_fake_gpu(device) || spy.fakes_cpu)) {
        return ANSWER(cl_device_type,
                      is_fake_gpu(device) ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_CPU);
    }
    if (what == CL_DRIVER_VERSION && spy.driver_version) return ANSWER_TEXT(spy.driver_version);
    if (what == CL_DEVICE_SINGLE_FP_CONFIG && spy.lacks_exact_division) {
        return ANSWER(cl_device_fp_config, CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN);
    }
    if (what == CL_DEVICE_SVM_CAPABILITIES && spy.fakes_nvidias_memory) {
        return ANSWER(cl_device_svm_capabilities, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    }
    if (what == CL_DEVICE_EXTENSIONS && spy.fakes_nvidias_memory) {
        return ANSWER_TEXT("cl_khr_icd cl_nv_create_buffer");
    }
    return BELOW(device).clGetDeviceInfo(device, what, capacity, value, written);
}

/* On a CPU, any buffer is host memory that kernels reach at the host's address. */
static cl_mem create_pinned(cl_context context, cl_mem_flags flags, cl_bitfield location,
                            size_t size, void *host, cl_int *status) {
    return BELOW(context).clCreateBuffer(context, location == 1 ? flags : ~0u, size, host, status);
}

static void *hook_clGetExtensionFunctionAddressForPlatform(cl_platform_id platform,
                                                           const char *name) {
    void *real = BELOW(platform).clGetExtensionFunctionAddressForPlatform(platform, name);
    return real ?: spy.fakes_nvidias_memory && !strcmp(name, "clCreateBufferNV") ? create_pinned : 0;
}

static _Alignas(128) char mapped_copy[4096];
static void *mapped_original;

static void *hook_clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                     cl_map_flags flags, size_t offset, size_t size, cl_uint count,
                                     const cl_event *after, cl_event *done, cl_int *status) {
    void *mapped = BELOW(queue).clEnqueueMapBuffer(queue, buffer, blocks, flags, offset, size,
                                                   count, after, done, status);
    return spy.maps_a_copy ? mapped_original = mapped, mapped_copy : mapped;
}

static cl_int hook_clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer, void *mapped,
                                           cl_uint count, const cl_event *after, cl_event *done) {
    if (mapped == mapped_copy) mapped = mapped_original;
    return BELOW(queue).clEnqueueUnmapMemObject(queue, buffer, mapped, count, after, done);
}

static cl_int hook_clGetKernelInfo(cl_kernel kernel, cl_kernel_info what, size_t capacity,
                                   void *value, size_t *written) {
    cl_int status = BELOW(kernel).clGetKernelInfo(kernel, what, capacity, value, written);
    if (what == CL_KERNEL_NUM_ARGS && value) *(cl_uint *)value += spy.extra_parameters;
    return status;
}

static cl_int hook_clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                            cl_kernel_work_group_info what, size_t capacity,
                                            void *value, size_t *written) {
    if (what == CL_KERNEL_WORK_GROUP_SIZE && spy.kernel_group_limit) {
        return ANSWER(size_t, spy.kernel_group_limit);
    }
    cl_int status =
        BELOW(kernel).clGetKernelWorkGroupInfo(kernel, device, what, capacity, value, written);
    if (what == CL_KERNEL_LOCAL_MEM_SIZE && value) *(cl_ulong *)value += spy.extra_local_bytes;
    return status;
}

static cl_int hook_clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                          const size_t *offset, const size_t *items,
                                          const size_t *group, cl_uint count, const cl_event *after,
                                          cl_event *done) {
    if (spy.kernel_group_limit && group && *group > spy.kernel_group_limit) {
        return CL_INVALID_WORK_GROUP_SIZE;
    }
    return BELOW(queue).clEnqueueNDRangeKernel(queue, kernel, rank, offset, items, group, count,
                                               after, done);
}

static void install(cl_icd_dispatch *table) {
    HOOK(clGetDeviceIDs);
    HOOK(clGetDeviceInfo);
    HOOK(clGetExtensionFunctionAddressForPlatform);
    HOOK(clEnqueueMapBuffer);
    HOOK(clEnqueueUnmapMemObject);
    HOOK(clGetKernelInfo);
    HOOK(clGetKernelWorkGroupInfo);
    HOOK(clEnqueueNDRangeKernel);
}

void start_lying(void) { add_layer(below, install); }
