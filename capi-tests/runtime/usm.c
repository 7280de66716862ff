/* The anydnn_usm_ functions. */
#include <stdint.h>

#include "spy.h"
#include "work.h"

static bool is_supported(const Gpu *gpu, anydnn_usm_kind_t kind) {
    int supported = -1;
    OK(anydnn_usm_is_supported(gpu->engine, kind, &supported));
    CHECK(supported == 0 || supported == 1);
    return supported;
}

static anydnn_usm_kind_t kind_of(const Gpu *gpu, const void *pointer) {
    anydnn_usm_kind_t kind;
    OK(anydnn_usm_get_pointer_kind(gpu->engine, pointer, &kind));
    return kind;
}

static Gpu open_usm_gpu(unsigned stream_flags) {
    Gpu gpu = open_gpu(stream_flags);
    if (!is_supported(&gpu, anydnn_usm_device)) check_skip("the device has no USM");
    return gpu;
}

#define FOR_EACH_KIND(kind, gpu)                                                                   \
    for (anydnn_usm_kind_t kind = anydnn_usm_host; kind <= anydnn_usm_shared; kind++)              \
        if (check_row("kind %d", kind), is_supported(gpu, kind))

TEST(a_kind_is_offered_exactly_when_the_device_can_keep_its_promise) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    cl_device_svm_capabilities svm = 0;
    clGetDeviceInfo(gpu.device, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL);
    for (anydnn_usm_kind_t kind = anydnn_usm_host; kind <= anydnn_usm_shared; kind++) {
        cl_device_svm_capabilities needed = kind == anydnn_usm_device
                                                ? CL_DEVICE_SVM_COARSE_GRAIN_BUFFER
                                                : CL_DEVICE_SVM_FINE_GRAIN_BUFFER;
        bool want = has_intel_usm(gpu.device) || svm & needed ||
                    has_extension(gpu.device, "cl_nv_create_buffer");
        void *pointer;
        check_row("kind %d", kind);
        EQUAL(is_supported(&gpu, kind), want);
        if (!want) {
            REFUSED(dnnl_unimplemented, anydnn_usm_alloc(&pointer, gpu.engine, kind, 64), "USM");
        }
    }
}

TEST(a_pointer_has_its_kind_from_first_byte_to_last_until_it_is_freed) {
    Gpu gpu = open_usm_gpu(dnnl_stream_in_order), other = open_own_context(0);
    EQUAL(kind_of(&gpu, &gpu), anydnn_usm_unknown);
    FOR_EACH_KIND(kind, &gpu) {
        char *pointer = new_usm(&gpu, kind, 1000);
        EQUAL((uintptr_t)pointer % 64, 0);
        EQUAL(kind_of(&gpu, pointer), kind);
        EQUAL(kind_of(&gpu, pointer + 999), kind);
        EQUAL(kind_of(&other, pointer), anydnn_usm_unknown);
        OK(anydnn_usm_free(gpu.engine, pointer));
        OK(dnnl_stream_wait(gpu.stream));
        EQUAL(kind_of(&gpu, pointer), anydnn_usm_unknown);
    }
    EQUAL(kind_of(&gpu, handle_of(new_memory(&gpu, VECTOR(4), LIBRARY_USM))), anydnn_usm_device);
}

static void check_direct_access(Gpu gpu) {
    Desc desc = VECTOR(1);
    dnnl_primitive_t linear = new_primitive(linear_pd(gpu.engine, desc, 2));
    FOR_EACH_KIND(kind, &gpu) {
        if (kind == anydnn_usm_device) continue;
        float *value = new_usm(&gpu, kind, 4);
        dnnl_memory_t memory = usm_memory(&gpu, desc, value);
        *value = 20;
        RUN(linear, gpu.stream, SRC_DST(memory, memory));
        CHECK(*value == 41);
        OK(dnnl_memory_destroy(memory));
        OK(anydnn_usm_free(gpu.engine, value));
    }
    OK(dnnl_primitive_destroy(linear));
}

TEST(the_host_reads_and_writes_host_and_shared_usm_directly) {
    Gpu gpu = open_usm_gpu(dnnl_stream_in_order);
    if (!is_supported(&gpu, anydnn_usm_host)) check_skip("the device has only device USM");
    check_direct_access(gpu);
}

static Gpu open_gpu_with_nvidias_memory(void) {
    start_spying();
    spy.fakes_nvidias_memory = true;
    return open_usm_gpu(dnnl_stream_in_order);
}

TEST(pinned_memory_stands_in_after_one_probe_and_is_given_back) {
    Gpu gpu = open_gpu_with_nvidias_memory();
    EQUAL(spy.launches, 0);
    CHECK(is_supported(&gpu, anydnn_usm_host) && is_supported(&gpu, anydnn_usm_shared));
    EQUAL(spy.launches, 2);
    check_direct_access(gpu);
    EQUAL(spy.launches, 4);
    OK(dnnl_stream_wait(gpu.stream));
    new_usm(&gpu, anydnn_usm_shared, 100);
    CHECK(spy.buffers == 1 && spy.maps == 1 && spy.svm_allocations == 0);
    close_gpu(&gpu);
    ONLY_HELD(0, 0);
}

TEST(pinned_memory_that_fails_the_probe_is_refused_and_no_kernel_gets_its_pointer) {
    Gpu gpu = open_gpu_with_nvidias_memory();
    spy.maps_a_copy = true;
    void *pointer;
    CHECK(!is_supported(&gpu, anydnn_usm_host) && !is_supported(&gpu, anydnn_usm_shared));
    REFUSED(dnnl_unimplemented, anydnn_usm_alloc(&pointer, gpu.engine, anydnn_usm_host, 8), "host");
    CHECK(spy.launches == 1 && spy.buffers == 0 && spy.maps == 0);
}

TEST(memcpy_goes_between_all_kinds_at_any_byte) {
    Gpu gpu = open_usm_gpu(dnnl_stream_in_order);
    FOR_EACH_KIND(from, &gpu)
    FOR_EACH_KIND(to, &gpu) {
        char *first = new_usm(&gpu, from, 16), *second = new_usm(&gpu, to, 16), read[16];
        OK(anydnn_usm_memcpy(gpu.stream, first, "0123456789abcde", 16));
        OK(anydnn_usm_memcpy(gpu.stream, second, "...............", 16));
        OK(anydnn_usm_memcpy(gpu.stream, second + 3, first + 1, 5));
        OK(anydnn_usm_memcpy(gpu.stream, second, first, 0));
        OK(anydnn_usm_memcpy(gpu.stream, read, second, 16));
        CHECKF(!strcmp(read, "...12345......."), "kind %d to %d gave %s", from, to, read);
    }
}

TEST(fill_repeats_a_pattern) {
    Gpu gpu = open_usm_gpu(dnnl_stream_in_order);
    const struct {
        size_t offset, size;
        const char *pattern, *want;
    } rows[] = {
        {1, 3, "x", ".xxx..........."},
        {2, 6, "ab", "..ababab......."},
        {4, 8, "abcd", "....abcdabcd..."},
        {0, 0, "abcd", "..............."},
    };
    FOR_EACH_KIND(kind, &gpu) {
        char *pointer = new_usm(&gpu, kind, 16), read[16] = {0};
        for (size_t i = 0; i < COUNT(rows); i++) {
            OK(anydnn_usm_fill(gpu.stream, pointer, ".", 1, 16));
            OK(anydnn_usm_fill(gpu.stream, pointer + rows[i].offset, rows[i].pattern,
                               strlen(rows[i].pattern), rows[i].size));
            OK(anydnn_usm_memcpy(gpu.stream, read, pointer, 15));
            CHECKF(!strcmp(read, rows[i].want), "%s is not %s", read, rows[i].want);
        }
    }
}

TEST(memcpy_and_fill_come_after_the_streams_earlier_work) {
    for (unsigned flags = dnnl_stream_in_order; flags <= dnnl_stream_out_of_order; flags++) {
        Gpu gpu = open_usm_gpu(flags);
        Job job = new_job(&gpu, &workloads[LONG_SUM], DEVICE_USM);
        float last = 0;
        start(&job, gpu.stream);
        OK(anydnn_usm_memcpy(gpu.stream, &last, (float *)handle_of(job.dst) + 33 * 40 - 1, 4));
        CHECK(last == 8192);
        start(&job, gpu.stream);
        OK(anydnn_usm_fill(gpu.stream, handle_of(job.dst), &(float){5}, 4, 33 * 40 * 4));
        HOLDS_ONLY(job.dst, 5);
    }
}

TEST(bad_requests_are_refused) {
    Gpu gpu = open_usm_gpu(dnnl_stream_in_order);
    char *pointer = new_usm(&gpu, anydnn_usm_device, 64), host[128] = {0};
    void *result;
    REFUSED(IA, anydnn_usm_alloc(&result, gpu.engine, anydnn_usm_unknown, 8), "kind");
    REFUSED(IA, anydnn_usm_alloc(&result, gpu.engine, 9, 8), "kind");
    REFUSED(dnnl_out_of_memory, anydnn_usm_alloc(&result, gpu.engine, anydnn_usm_device, SIZE_MAX),
            "bytes");
    REFUSED(IA, anydnn_usm_memcpy(gpu.stream, pointer + 1, host, 64), "bytes");
    REFUSED(IA, anydnn_usm_memcpy(gpu.stream, host, pointer, 65), "bytes");
    REFUSED(IA, anydnn_usm_memcpy(gpu.stream, NULL, pointer, 8), "dst");
    REFUSED(IA, anydnn_usm_fill(gpu.stream, pointer, "x", 1, 65), "bytes");
    REFUSED(IA, anydnn_usm_fill(gpu.stream, pointer, "x", 0, 8), "pattern");
    REFUSED(IA, anydnn_usm_fill(gpu.stream, pointer, "abcd", 4, 6), "pattern");
    REFUSED(IA, anydnn_usm_free(gpu.engine, pointer + 4), "alloc");
    REFUSED(IA, anydnn_usm_free(gpu.engine, host), "alloc");
    OK(anydnn_usm_free(gpu.engine, NULL));
    OK(anydnn_usm_free(gpu.engine, pointer));
    REFUSED(IA, anydnn_usm_free(gpu.engine, pointer), "alloc");
}

/* NVIDIA's driver can hang on a fill of 2 GiB, so this stays below that, and looks at the pieces.
 */
TEST(a_large_fill_or_copy_goes_in_pieces) {
    start_spying();
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    need_storage(&gpu, DEVICE_USM);
    const size_t piece = 1 << 30, size = piece + 4096;
    void *block;
    if (anydnn_usm_alloc(&block, gpu.engine, anydnn_usm_device, size + 8) == dnnl_out_of_memory) {
        check_skip("the device has no room for %zu bytes", size);
    }
    OK(anydnn_usm_fill(gpu.stream, (char *)block + size, "guarded!", 8, 8));
    OK(anydnn_usm_fill(gpu.stream, block, "01234567", 8, size));
    char *copy = malloc(size + 8);
    OK(anydnn_usm_memcpy(gpu.stream, copy, block, size + 8));
    EQUAL(spy.largest_transfer, piece);
    CHECK(!memcmp(copy, "01234567", 8) && !memcmp(copy, copy + 8, size - 8));
    CHECK(!memcmp(copy + size, "guarded!", 8));
    free(copy);
}
