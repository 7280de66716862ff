/* Which devices become GPU engines. Most telling where several platforms are installed. */
#include <ctype.h>

#include "spy.h"
#include "work.h"

typedef struct {
    cl_device_id ids[64];
    cl_uint platforms[64], count;
} Devices;

static Devices devices_of_type(cl_device_type type) {
    cl_platform_id platforms[16];
    cl_uint platform_count, found;
    Devices devices = {0};
    CL(clGetPlatformIDs(COUNT(platforms), platforms, &platform_count));
    for (cl_uint i = 0; i < platform_count; i++) {
        cl_uint room = COUNT(devices.ids) - devices.count;
        if (clGetDeviceIDs(platforms[i], type, room, devices.ids + devices.count, &found) == 0) {
            while (found-- && devices.count < COUNT(devices.ids)) {
                devices.platforms[devices.count++] = i;
            }
        }
    }
    return devices;
}

static char *name_of(cl_device_id device) {
    char name[512];
    CL(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    return strdup(name);
}

static void check_engines_are(Devices devices) {
    EQUAL(dnnl_engine_get_count(dnnl_gpu), devices.count);
    for (cl_uint i = 0; i < devices.count; i++) {
        dnnl_engine_t engine;
        OK(dnnl_engine_create(&engine, dnnl_gpu, i));
        Gpu gpu = with_stream(engine, dnnl_stream_in_order);
        CHECKF(gpu.device == devices.ids[i], "engine %u is %s", i, name_of(gpu.device));
        check_workload(&gpu, &workloads[LINEAR]);
    }
}

static void use_every_engine(void) {
    unsetenv("ANYDNN_DEVICE");
    Devices gpus = devices_of_type(CL_DEVICE_TYPE_GPU);
    check_engines_are(gpus.count ? gpus : devices_of_type(CL_DEVICE_TYPE_ALL));
}

TEST(other_devices_stand_in_with_one_warning) {
    Output output = in_child(use_every_engine);
    int warnings = devices_of_type(CL_DEVICE_TYPE_GPU).count == 0;
    LINES(0, output.out, ".");
    LINES(warnings, output.err, ".");
    LINES(warnings, output.err, "GPU");
}

static void use_fake_gpus(void) {
    start_spying();
    use_every_engine();
}

TEST(the_gpus_of_every_platform_and_nothing_else) {
    /* The first platform alone, all, and all but the first, which may leave stand-ins. */
    const unsigned fakes[] = {1, ~0u, ~1u};
    for (size_t i = 0; i < COUNT(fakes); i++) {
        check_row("fake GPUs on platforms %#x", fakes[i]);
        spy.fake_gpus = fakes[i];
        Output output = in_child(use_fake_gpus);
        if (fakes[i] & 1) LINES(0, text("%s%s", output.out, output.err), ".");
    }
}

TEST(anydnn_device_picks_by_part_of_a_name_in_any_case) {
    start_spying();
    Devices all = devices_of_type(CL_DEVICE_TYPE_ALL), named = {0};
    /* One runtime's name for a CPU may be part of another's. */
    cl_uint longest = 0;
    for (cl_uint i = 0; i < all.count; i++) {
        if (strlen(name_of(all.ids[i])) > strlen(name_of(all.ids[longest]))) longest = i;
    }
    /* The other platforms have GPUs, which a name overrules. */
    spy.fake_gpus = ~(1u << all.platforms[longest]);
    char *part = name_of(all.ids[longest]) + 1;
    part[strlen(part) - 1] = '\0';
    for (char *c = part; *c; c++) *c = isupper(*c) ? tolower(*c) : toupper(*c);
    for (cl_uint i = 0; i < all.count; i++) {
        if (strcasestr(name_of(all.ids[i]), part)) named.ids[named.count++] = all.ids[i];
    }
    setenv("ANYDNN_DEVICE", part, 1);
    check_engines_are(named);
}

TEST(anydnn_device_that_matches_nothing_is_named) {
    setenv("ANYDNN_DEVICE", "abacus", 1);
    dnnl_engine_t engine;
    EQUAL(dnnl_engine_get_count(dnnl_gpu), 0);
    REFUSED(IA, dnnl_engine_create(&engine, dnnl_gpu, 0), "abacus");
}

TEST(an_engine_tells_its_device_name) {
    dnnl_engine_t engine;
    const char *name;
    OK(dnnl_engine_create(&engine, dnnl_gpu, 0));
    OK(anydnn_engine_get_device_name(engine, &name));
    CHECK(*name && strstr(name_of(with_stream(engine, dnnl_stream_in_order).device), name));
}
