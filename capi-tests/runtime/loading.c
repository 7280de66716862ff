/* The library loads, and explains itself, on a machine without OpenCL. */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "anydnn.h"
#include "process.h"

TEST(is_the_opencl_build_of_3_13_4) {
    const dnnl_version_t *version = dnnl_version();
    EQUAL(version->major, DNNL_VERSION_MAJOR);
    EQUAL(version->minor, DNNL_VERSION_MINOR);
    EQUAL(version->patch, DNNL_VERSION_PATCH);
    EQUAL(version->gpu_runtime, DNNL_RUNTIME_OCL);
    EQUAL(version->cpu_runtime, DNNL_RUNTIME_SEQ);
    CHECK(version->hash && *version->hash);
}

TEST(has_the_soname_and_does_not_link_opencl) {
    CHECK(dlopen("libdnnl.so.3", RTLD_NOW | RTLD_NOLOAD));
    CHECK(!dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_NOLOAD));
}

static void count_gpus(void) {
    EQUAL(dnnl_engine_get_count(dnnl_gpu), 0);
    EQUAL(dnnl_engine_get_count(dnnl_gpu), 0);
}

static void check_life_without_a_device(void) {
    Output output = in_child(count_gpus);
    LINES(1, text("%s%s", output.out, output.err), "install");

    dnnl_engine_t engine;
    CHECK(dnnl_engine_create(&engine, dnnl_gpu, 0) != dnnl_success);
    MENTIONS(anydnn_last_error(), "install");

    dnnl_memory_desc_t desc;
    OK(dnnl_memory_desc_create_with_tag(&desc, 2, (dnnl_dims_t){2, 3}, dnnl_f32, dnnl_ab));
    EQUAL(dnnl_memory_desc_get_size(desc), 24);
    OK(dnnl_memory_desc_destroy(desc));
}

static void restart_without_loader(void) {
    execl("/proc/self/exe", "loading", "without_a_loader", (char *)NULL);
    FAIL("exec");
}

TEST(without_a_loader) {
    if (!dlopen("libOpenCL.so.1", RTLD_NOW)) {
        check_life_without_a_device();
        return;
    }
    /* An empty file first on the search path hides the real one, from the next program on. */
    CHECKF(!getenv("LOADER_IS_HIDDEN"), "the loader could not be hidden");
    const char *folder = scratch_folder(), *path = getenv("LD_LIBRARY_PATH");
    fclose(fopen(text("%s/libOpenCL.so.1", folder), "w"));
    fclose(fopen(text("%s/libOpenCL.so", folder), "w"));
    setenv("LD_LIBRARY_PATH", path ? text("%s:%s", folder, path) : folder, 1);
    setenv("LOADER_IS_HIDDEN", "1", 1);
    in_child(restart_without_loader);
}

TEST(without_a_platform) {
    setenv("OCL_ICD_VENDORS", scratch_folder(), 1);
    unsetenv("OCL_ICD_FILENAMES");
    void *loader = dlopen("libOpenCL.so.1", RTLD_NOW);
    if (!loader) check_skip("there is no OpenCL loader");
    int (*get_platforms)(unsigned, void *, unsigned *) = dlsym(loader, "clGetPlatformIDs");
    unsigned count = 0;
    get_platforms(0, NULL, &count);
    if (count) check_skip("this loader cannot be kept from its platforms");
    check_life_without_a_device();
}
