/* Intel's own GPU driver, started for a DG2 that is not there. It allocates, builds kernels and
   takes launches, but computes nothing. */
#include <unistd.h>

#include "layer.h"
#include "spy.h"
#include "work.h"

static const char DRIVER[] = "/etc/OpenCL/vendors/intel.icd";
static const size_t PAST_32_BITS = 5ul << 30;

static void choose_driver(void) {
    if (access(DRIVER, R_OK)) check_skip("intel-opencl-icd is not installed");
    const char *const settings[][2] = {
        {"OCL_ICD_VENDORS", DRIVER},
        {"NEOReadDebugKeys", "1"},
        /* Commands go to a file. */
        {"SetCommandStreamReceiver", "1"},
        {"UseAubStream", "0"},
        {"AUBDumpCaptureFileName", "/dev/null"},
        /* An A770: 8 slices of 4 cores, each with 16 execution units. */
        {"ProductFamilyOverride", "dg2"},
        {"HardwareInfoOverride", "8x4x16"},
        {"ANYDNN_TEST_PLATFORM", "Graphics"},
        {"ANYDNN_CACHE_DIR", ""},
        {"ANYDNN_TIER", "portable"},
    };
    for (size_t i = 0; i < COUNT(settings); i++) setenv(settings[i][0], settings[i][1], 1);
}

static Gpu open_dg2(void) {
    start_spying();
    return open_gpu(dnnl_stream_in_order);
}

static cl_ulong limit(const Gpu *gpu, cl_device_info what) {
    cl_ulong bytes;
    CL(clGetDeviceInfo(gpu->device, what, sizeof bytes, &bytes, NULL));
    return bytes;
}

TEST(every_kind_of_storage_passes_4_gib_and_ends_with_the_memory) {
    choose_driver();
    Gpu gpu = open_dg2();
    CHECK(limit(&gpu, CL_DEVICE_MAX_MEM_ALLOC_SIZE) < PAST_32_BITS);
    dnnl_memory_t memory;
    Desc large = DESC(dnnl_u8, dnnl_a, PAST_32_BITS);
    for (int kind = dnnl_ocl_interop_usm; kind <= dnnl_ocl_interop_buffer; kind++) {
        OK(dnnl_ocl_interop_memory_create(&memory, large, gpu.engine, kind, DNNL_MEMORY_ALLOCATE));
        OK(dnnl_memory_destroy(memory));
    }
    const anydnn_usm_kind_t kinds[] = {anydnn_usm_host, anydnn_usm_device, anydnn_usm_shared};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        OK(anydnn_usm_free(gpu.engine, new_usm(&gpu, kinds[i], PAST_32_BITS)));
    }
    cl_ulong all = limit(&gpu, CL_DEVICE_GLOBAL_MEM_SIZE);
    REFUSED(dnnl_out_of_memory,
            dnnl_memory_create(&memory, DESC(dnnl_u8, dnnl_a, all + 1), gpu.engine,
                               DNNL_MEMORY_ALLOCATE),
            text("allows %lu at once", all));
}

/* A sparse matmul's weights are written out in full. */
TEST(scratch_may_pass_4_gib) {
    choose_driver();
    Gpu gpu = open_dg2();
    enum { SIDE = 36 << 10 };
    dnnl_memory_desc_t weights;
    OK(dnnl_memory_desc_create_with_csr_encoding(&weights, DIMS(SIDE, SIDE), dnnl_f32, SIDE,
                                                 dnnl_s32, dnnl_s32));
    Desc rows = MATRIX(64, SIDE);
    int64_t bytes;
    OK(dnnl_primitive_desc_query(matmul_pd(gpu.engine, rows, weights, rows, NULL),
                                 dnnl_query_memory_consumption_s64, 0, &bytes));
    CHECK(bytes > 1l << 32);
}

static void log_the_device(void) { open_dg2(); }

TEST(an_a770_is_intels_and_has_32_cores) {
    choose_driver();
    setenv("ANYDNN_LOG", "info", 1);
    MENTIONS(in_child(log_the_device).err, "compute_units: 32,.*maker: Intel . sub_group_size: 8,");
}

static void describe_a_narrow_matmul(void) {
    Gpu gpu = open_dg2();
    CHECK(!strstr(implementation(workloads[BF16_MATMUL].describe(gpu.engine, NULL)), "mma"));
}

TEST(xmx_builds_and_fails_its_trial_by_computing_nothing) {
    choose_driver();
    unsetenv("ANYDNN_TIER");
    LINES(1, in_child(describe_a_narrow_matmul).err, "tier mma is passed over.* unit gave NaN");
}

static Layer below;
static int builds_for_64_bits;

static cl_int hook_clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                                  const char *options, void (*notify)(cl_program, void *),
                                  void *data) {
    builds_for_64_bits += options && strstr(options, "-cl-intel-greater-than-4GB-buffer-required");
    return BELOW(program).clBuildProgram(program, count, devices, options, notify, data);
}

static void watch_builds(cl_icd_dispatch *table) { HOOK(clBuildProgram); }

static void build_some_kernels(void) {
    Gpu gpu = open_dg2();
    add_layer(below, watch_builds);
    const int families[] = {LINEAR, STATISTICS, BF16_MATMUL};
    for (size_t i = 0; i < COUNT(families); i++) {
        new_primitive(workloads[families[i]].describe(gpu.engine, NULL));
    }
    CHECK(spy.sources >= (int)COUNT(families));
    EQUAL(builds_for_64_bits, spy.sources);
}

TEST(kernels_are_built_for_64_bit_addresses) {
    choose_driver();
    LINES(0, in_child(build_some_kernels).err, "is passed over");
}

/* The first kernel gets 128 KiB of local memory, where a DG2 has 64. */
static cl_program hook_clCreateProgramWithSource(cl_context context, cl_uint count,
                                                 const char **texts, const size_t *lengths,
                                                 cl_int *status) {
    CHECK(count == 1 && lengths);
    const char *source = text("%.*s", (int)lengths[0], texts[0]);
    if (spy.sources == 0) {
        const char *start = strstr(source, "const Args args = ARGUMENTS;");
        CHECK(start);
        source = text("%.*s __local volatile int hog[32768]; hog[get_local_id(0)] = 1; %s",
                      (int)(start - source), source, start);
    }
    return BELOW(context).clCreateProgramWithSource(context, 1, &source, NULL, status);
}

static void bloat_a_kernel(cl_icd_dispatch *table) { HOOK(clCreateProgramWithSource); }

static void check_the_next_kernel_serves(const Gpu *gpu) {
    dnnl_primitive_desc_t pd = workloads[LINEAR].describe(gpu->engine, NULL);
    CHECK(!strstr(implementation(pd), "ref"));
    new_primitive(pd);
    MENTIONS(implementation(workloads[LINEAR].describe(gpu->engine, NULL)), "ref");
}

static void take_too_much_local_memory(void) {
    Gpu gpu = open_dg2();
    add_layer(below, bloat_a_kernel);
    check_the_next_kernel_serves(&gpu);
}

TEST(a_kernel_with_too_much_local_memory_gives_way_to_the_next) {
    choose_driver();
    LINES(1, in_child(take_too_much_local_memory).err, "is passed over.*local or private memory");
}

static const char *doomed_call;
static cl_int failure;

static cl_int fail_once(const char *call) {
    if (!doomed_call || strcmp(call, doomed_call)) return CL_SUCCESS;
    doomed_call = NULL;
    return failure;
}

static void lack_resources_in_creation(void) {
    Gpu gpu = open_dg2();
    spy.before_call = fail_once, doomed_call = "clCreateKernel", failure = CL_OUT_OF_RESOURCES;
    check_the_next_kernel_serves(&gpu);
}

/* The driver looks at a kernel's memory once more here, but its build has found this first. */
TEST(a_kernel_that_is_refused_only_when_it_is_created_gives_way_too) {
    choose_driver();
    LINES(1, in_child(lack_resources_in_creation).err, "is passed over.*clCreateKernel");
}

TEST(a_driver_that_is_out_of_memory_refuses_no_kernel) {
    choose_driver();
    Gpu gpu = open_dg2();
    spy.before_call = fail_once, failure = CL_OUT_OF_HOST_MEMORY;
    const char *const calls[] = {"clBuildProgram", "clCreateKernel"};
    for (size_t i = 0; i < COUNT(calls); i++) {
        dnnl_primitive_desc_t pd = workloads[LINEAR].describe(gpu.engine, NULL);
        dnnl_primitive_t primitive;
        doomed_call = calls[i];
        REFUSED(dnnl_out_of_memory, dnnl_primitive_create(&primitive, pd), calls[i]);
    }
    CHECK(!strstr(implementation(workloads[LINEAR].describe(gpu.engine, NULL)), "ref"));
}
