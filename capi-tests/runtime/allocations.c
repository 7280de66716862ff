/* Once a primitive has run on a stream, running it again takes nothing from the heap. */
#include <link.h>

#include "work.h"

static _Thread_local bool is_counting;
static int allocations;
static uintptr_t code_start, code_size;

static int find_code(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    for (int i = 0; strstr(object->dlpi_name, "/libdnnl.") && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (!(segment->p_flags & PF_X)) continue;
        code_start = object->dlpi_addr + segment->p_vaddr, code_size = segment->p_memsz;
    }
    return code_size > 0;
}

/* The drivers allocate too, so only the calls that the library makes itself are counted. */
static void note(const void *caller) {
    if (is_counting) allocations += (uintptr_t)caller - code_start < code_size;
}

#define NOTED(call) (note(__builtin_return_address(0)), call)

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t);
void *malloc(size_t size) { return NOTED(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return NOTED(__libc_calloc(count, size)); }
void *realloc(void *old, size_t size) { return NOTED(__libc_realloc(old, size)); }
int posix_memalign(void **block, size_t alignment, size_t size) {
    return (*block = NOTED(__libc_memalign(alignment, size))) == NULL;
}

static int allocations_of(const Job *job, dnnl_stream_t stream) {
    CHECK(dl_iterate_phdr(find_code, NULL));
    allocations = 0;
    is_counting = true;
    start(job, stream);
    is_counting = false;
    OK(dnnl_stream_wait(stream));
    return allocations;
}

static void check_only_the_first_run_allocates(const Gpu *gpu, const Job *job) {
    for (unsigned flags = dnnl_stream_in_order; flags <= dnnl_stream_out_of_order; flags++) {
        dnnl_stream_t stream = with_stream(gpu->engine, flags).stream;
        CHECKF(allocations_of(job, stream) > 0, "the library's allocations are not seen");
        for (int run = 0; run < 3; run++) EQUAL(allocations_of(job, stream), 0);
        OK(dnnl_stream_destroy(stream));
    }
}

TEST(on_any_workload) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    FOR_EACH_WORKLOAD(workload) {
        Job job = new_job(&gpu, workload, LIBRARY_BUFFER);
        check_only_the_first_run_allocates(&gpu, &job);
    }
}

TEST(on_any_storage) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    FOR_EACH_STORAGE(storage, &gpu) {
        Job job = new_job(&gpu, &workloads[LONG_SUM], storage);
        check_only_the_first_run_allocates(&gpu, &job);
    }
}

TEST(with_run_time_dims) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Desc open = MATRIX(DNNL_RUNTIME_DIM_VAL, 8), rows = MATRIX(5, 8), square = MATRIX(8, 8);
    Job job = {.primitive = new_primitive(matmul_pd(gpu.engine, open, square, open, NULL))};
    add_argument(&job, DNNL_ARG_SRC, new_memory(&gpu, rows, LIBRARY_BUFFER));
    add_argument(&job, DNNL_ARG_WEIGHTS, new_memory(&gpu, square, LIBRARY_BUFFER));
    add_argument(&job, DNNL_ARG_DST, new_memory(&gpu, rows, LIBRARY_BUFFER));
    check_only_the_first_run_allocates(&gpu, &job);
}
