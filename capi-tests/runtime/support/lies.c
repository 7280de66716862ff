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
    return BELOW(device).clGetDeviceInfo(device, what, capacity, value, written);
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
    HOOK(clGetKernelInfo);
    HOOK(clGetKernelWorkGroupInfo);
    HOOK(clEnqueueNDRangeKernel);
}

void start_lying(void) { add_layer(below, install); }
