/* Any device, with the answers that ROCm's driver gives. */
#include "layer.h"
#include "spy.h"
#include "work.h"

static Layer below;
static const char *platform_name;

static cl_int hook_clGetPlatformInfo(cl_platform_id platform, cl_platform_info what,
                                     size_t capacity, void *value, size_t *written) {
    if (what == CL_PLATFORM_NAME) return ANSWER_TEXT(platform_name);
    return BELOW(platform).clGetPlatformInfo(platform, what, capacity, value, written);
}

static cl_int hook_clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t capacity,
                                   void *value, size_t *written) {
    const size_t items[] = {1024, 1024, 1024};
    switch (what) {
    case CL_DEVICE_NAME: return ANSWER_TEXT("gfx90a:sramecc+:xnack-");
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return ANSWER(size_t, 256);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
        return answer(items, sizeof items, capacity, value, written);
    default: return BELOW(device).clGetDeviceInfo(device, what, capacity, value, written);
    }
}

static void install(cl_icd_dispatch *table) {
    HOOK(clGetPlatformInfo);
    HOOK(clGetDeviceInfo);
}

static void log_the_device(void) {
    unsetenv("ANYDNN_TEST_PLATFORM");
    setenv("ANYDNN_LOG", "info", 1);
    start_lying();
    spy.fake_gpus = ~0u;
    add_layer(below, install);
    open_gpu(dnnl_stream_in_order);
}

TEST(only_amds_own_driver_takes_more_work_items_than_it_states) {
    platform_name = "AMD Accelerated Parallel Processing";
    MENTIONS(in_child(log_the_device).err, text("max_group_size: 1024,.*Amd . gfx: %d ", 0x90a));
    platform_name = "rusticl";
    MENTIONS(in_child(log_the_device).err, "max_group_size: 256,.*maker: Other");
}
