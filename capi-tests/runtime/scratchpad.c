/* Both scratchpad modes, for every implementation of every workload. */
#include "spy.h"
#include "work.h"

static size_t scratchpad_size(const_dnnl_primitive_desc_t pd) {
    return dnnl_memory_desc_get_size(dnnl_primitive_desc_query_md(pd, dnnl_query_scratchpad_md, 0));
}

static int64_t consumption(const_dnnl_primitive_desc_t pd) {
    int64_t bytes = -1;
    OK(dnnl_primitive_desc_query(pd, dnnl_query_memory_consumption_s64, 0, &bytes));
    return bytes;
}

static Desc bytes(size_t size) { return DESC(dnnl_u8, dnnl_a, size); }

/* Calls `check` on each implementation that wants a scratchpad, with a job that lacks only that. */
static void for_each_user_of_scratch(void (*check)(const Gpu *, Job, size_t size, float result)) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    int users = 0;
    FOR_EACH_WORKLOAD(workload) {
        dnnl_primitive_desc_t pd = workload->describe(gpu.engine, user_scratchpad());
        do {
            if (scratchpad_size(pd) == 0) continue;
            dnnl_primitive_t primitive;
            OK(dnnl_primitive_create(&primitive, pd));
            check_row("%s by %s", workload->name, implementation(pd));
            check(&gpu, job_for(&gpu, primitive, LIBRARY_BUFFER), scratchpad_size(pd),
                  workload->result);
            users++;
        } while (dnnl_primitive_desc_next_impl(pd) == dnnl_success);
    }
    CHECKF(users > 0, "no workload needs scratch any more: add one that does");
}

TEST(the_queries_follow_the_mode) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    FOR_EACH_WORKLOAD(workload) {
        dnnl_primitive_desc_t library = workload->describe(gpu.engine, NULL);
        dnnl_primitive_desc_t user = workload->describe(gpu.engine, user_scratchpad());
        EQUAL(scratchpad_size(library), 0);
        EQUAL(consumption(user), 0);
        EQUAL(consumption(library) > 0, scratchpad_size(user) > 0);
        CHECK((int64_t)scratchpad_size(user) >= consumption(library));
    }
}

static size_t allocated;

static cl_int add_up(size_t size) {
    allocated += size;
    return CL_SUCCESS;
}

/* What two executions on a new stream allocate, where no spare is kept for it. The stream must then
   give it back. */
static size_t taken_by(const Gpu *gpu, const Job *job) {
    OK(dnnl_set_primitive_cache_capacity(0));
    dnnl_stream_t stream = with_stream(gpu->engine, dnnl_stream_in_order).stream;
    int buffers = spy.buffers;
    allocated = 0;
    start(job, stream);
    start(job, stream);
    OK(dnnl_stream_destroy(stream));
    EQUAL(spy.buffers, buffers);
    return allocated;
}

/* Moves the job's tensors whose bits are set in `which` off their alignment. */
static Job misaligned(const Gpu *gpu, Job job, unsigned which) {
    Job other = job_for(gpu, job.primitive, INTERIOR_USM);
    for (int i = 0; i < other.count; i++) {
        if (which >> i & 1) job.args[i] = other.args[i];
    }
    job.dst = job.args[other.count - 1].memory;
    return job;
}

static const unsigned MISALIGNMENTS[] = {0, 1, 2, ~0u};

TEST(the_library_takes_what_the_query_says_and_a_destroyed_stream_gives_it_back) {
    start_spying();
    spy.before_buffer = add_up;
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    need_storage(&gpu, INTERIOR_USM);
    FOR_EACH_WORKLOAD(workload) {
        Job aligned = new_job(&gpu, workload, LIBRARY_BUFFER);
        size_t most = 0;
        for (size_t i = 0; i < COUNT(MISALIGNMENTS); i++) {
            Job job = misaligned(&gpu, aligned, MISALIGNMENTS[i]);
            fill(job.dst, NAN);
            size_t taken = taken_by(&gpu, &job);
            HOLDS_ONLY(job.dst, workload->result);
            most = taken > most ? taken : most;
        }
        EQUAL(most, consumption(workload->describe(gpu.engine, NULL)));
    }
}

TEST(a_later_stream_gets_the_scratch_and_a_later_reorder_the_staging) {
    start_spying();
    /* A CPU would have the kernels work on the host's memory. */
    spy.fake_gpus = ~0u;
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_engine_t cpu = cpu_engine();
    Desc rows = MATRIX(2, 2), columns = DESC(dnnl_f32, dnnl_ba, 2, 2);
    dnnl_primitive_t upload = new_primitive(reorder_pd(rows, cpu, columns, gpu.engine));
    dnnl_memory_t device = new_memory(&gpu, columns, LIBRARY_BUFFER);
    Job job = new_job(&gpu, &workloads[LONG_SUM], LIBRARY_BUFFER);
    const int buffers = spy.buffers;
    spy.before_buffer = add_up;
    for (float round = 0; round < 3; round++) {
        dnnl_stream_t stream = with_stream(gpu.engine, dnnl_stream_in_order).stream;
        allocated = 0;
        GIVES(&job, stream, workloads[LONG_SUM].result);
        RUN(upload, stream, SRC_DST(host_memory(cpu, rows, (float[]){round, 2, 3, 4}), device));
        HOLDS(device, round, 3, 2, 4);
        OK(dnnl_stream_destroy(stream));
        EQUAL(allocated > 0, round == 0);
    }
    EQUAL(spy.buffers, buffers + 2);
    empty_primitive_cache();
    EQUAL(spy.buffers, buffers);
}

TEST(run_time_dims_take_no_more_than_the_queries_say) {
    start_spying();
    spy.before_buffer = add_up;
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Desc any = DESC(dnnl_bf16, dnnl_ab, DNNL_RUNTIME_DIM_VAL, DNNL_RUNTIME_DIM_VAL);
    /* A sum to split, and odd rows that tensor cores want copied: a few, and more than fit. */
    const dnnl_dim_t shapes[][3] = {{33, 8192, 40}, {257, 255, 257}, {70001, 255, 24}};
    for (int is_user = 0; is_user <= 1; is_user++) {
        dnnl_primitive_desc_t pd =
            matmul_pd(gpu.engine, any, any, any, is_user ? user_scratchpad() : NULL);
        const size_t promised = consumption(pd), lent = scratchpad_size(pd);
        dnnl_primitive_t matmul = new_primitive(pd);
        for (size_t i = 0; i < COUNT(shapes); i++) {
            const dnnl_dim_t m = shapes[i][0], k = shapes[i][1], n = shapes[i][2];
            check_row("%ldx%ldx%ld in %s mode", m, k, n, is_user ? "user" : "library");
            Job job = {.primitive = matmul};
            add_argument(&job, DNNL_ARG_SRC,
                         new_memory(&gpu, DESC(dnnl_bf16, dnnl_ab, m, k), LIBRARY_BUFFER));
            add_argument(&job, DNNL_ARG_WEIGHTS,
                         new_memory(&gpu, DESC(dnnl_bf16, dnnl_ab, k, n), LIBRARY_BUFFER));
            add_argument(&job, DNNL_ARG_DST,
                         new_memory(&gpu, DESC(dnnl_bf16, dnnl_ab, m, n), LIBRARY_BUFFER));
            add_argument(&job, DNNL_ARG_SCRATCHPAD, new_memory(&gpu, bytes(lent), LIBRARY_BUFFER));
            fill(job.args[0].memory, 1);
            fill(job.args[1].memory, 1);
            CHECK(taken_by(&gpu, &job) <= promised);
            HOLDS_ONLY(job.args[2].memory, k);
            destroy_tensors(&job);
        }
    }
}

TEST(every_implementation_runs_on_the_librarys_scratch) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    FOR_EACH_WORKLOAD(workload) {
        dnnl_primitive_desc_t pd = workload->describe(gpu.engine, NULL);
        dnnl_status_t status;
        do {
            dnnl_primitive_t primitive;
            check_row("%s by %s", workload->name, implementation(pd));
            OK(dnnl_primitive_create(&primitive, pd));
            check_primitive(&gpu, primitive, workload->result);
        } while ((status = dnnl_primitive_desc_next_impl(pd)) == dnnl_success);
        EQUAL(status, dnnl_last_impl_reached);
    }
}

static void on_each_storage(const Gpu *gpu, Job job, size_t size, float result) {
    add_argument(&job, DNNL_ARG_SCRATCHPAD, NULL);
    for (Storage storage = 0; storage < STORAGE_COUNT; storage++) {
        if (!has_storage(gpu, storage)) continue;
        job.args[job.count - 1].memory = new_memory(gpu, bytes(size), storage);
        GIVES(&job, gpu->stream, result);
        OK(dnnl_memory_destroy(job.args[job.count - 1].memory));
    }
}

TEST(a_callers_scratchpad_holds_junk) { for_each_user_of_scratch(on_each_storage); }

static void allocating_nothing(const Gpu *gpu, Job job, size_t size, float result) {
    add_argument(&job, DNNL_ARG_SCRATCHPAD, new_memory(gpu, bytes(size), LIBRARY_BUFFER));
    for (int is_off = 0; is_off <= has_storage(gpu, INTERIOR_USM); is_off++) {
        if (is_off) job = misaligned(gpu, job, ~0u);
        EQUAL(taken_by(gpu, &job), 0);
        HOLDS_ONLY(job.dst, result);
    }
}

TEST(a_callers_scratchpad_is_all_that_is_needed) {
    start_spying();
    spy.before_buffer = add_up;
    for_each_user_of_scratch(allocating_nothing);
}

/* By all implementations together, since some want scratch only for unaligned arguments. */
static size_t bytes_written;

static void between_guards(const Gpu *gpu, Job job, size_t size, float result) {
    need_storage(gpu, DEVICE_USM);
    const size_t offsets[] = {1, 6, 255, 256}, room = size + 1024;
    uint8_t *block = new_usm(gpu, anydnn_usm_device, room), *after = malloc(room);
    add_argument(&job, DNNL_ARG_SCRATCHPAD, NULL);
    for (size_t i = 0; i < COUNT(offsets); i++) {
        OK(anydnn_usm_fill(gpu->stream, block, "\xff", 1, room));
        job.args[job.count - 1].memory = usm_memory(gpu, bytes(size), block + offsets[i]);
        GIVES(&job, gpu->stream, result);
        OK(anydnn_usm_memcpy(gpu->stream, after, block, room));
        for (size_t at = 0; at < room; at++) {
            bool inside = at >= offsets[i] && at < offsets[i] + size;
            CHECKF(inside || after[at] == 0xff, "offset %zu: byte %zu was written", offsets[i], at);
            bytes_written += after[at] != 0xff;
        }
    }
    free(after);
}

TEST(a_callers_scratchpad_has_any_alignment) {
    for_each_user_of_scratch(between_guards);
    CHECKF(bytes_written, "no scratchpad was used");
}

/* A driver may keep an aligned copy of such a buffer, so no offset into it is known to be aligned.
 */
static void on_a_host_pointer(const Gpu *gpu, Job job, size_t size, float result) {
    uint8_t *block = aligned_alloc(4096, (size + 8191) / 4096 * 4096), *mapped;
    memset(block + 4, 0xff, size);
    cl_mem buffer = clCreateBuffer(gpu->context, CL_MEM_USE_HOST_PTR, size, block + 4, NULL);
    dnnl_memory_t scratchpad;
    OK(dnnl_memory_create(&scratchpad, bytes(size), gpu->engine, buffer));
    add_argument(&job, DNNL_ARG_SCRATCHPAD, scratchpad);
    GIVES(&job, gpu->stream, result);
    OK(dnnl_memory_map_data(scratchpad, (void **)&mapped));
    for (size_t at = 0; at < size; at++) CHECKF(mapped[at] == 0xff, "byte %zu was written", at);
    OK(dnnl_memory_unmap_data(scratchpad, mapped));
}

TEST(a_scratchpad_whose_alignment_is_unknown_is_passed_over) {
    for_each_user_of_scratch(on_a_host_pointer);
}

/* Each scale of an int8 RNN's weights goes through scratch. */
TEST(a_reorder_takes_a_scratchpad_of_the_engine_that_the_query_names) {
    const Gpu gpu = open_gpu(dnnl_stream_in_order), cpu = {.engine = cpu_engine()};
    Desc reals = DESC(dnnl_f32, dnnl_ldigo, 1, 1, 1, 1, 4),
         whole = DESC(dnnl_s8, dnnl_ldigo, 1, 1, 1, 1, 4);
    dnnl_primitive_attr_t attr = user_scratchpad();
    OK(dnnl_primitive_attr_set_rnn_weights_qparams(attr, 4, 24, (float[]){2, 3, 4, 5}));
    for (int ends = 0; ends < 4; ends++) {
        const Gpu *from = ends & 1 ? &gpu : &cpu, *to = ends & 2 ? &gpu : &cpu;
        dnnl_primitive_desc_t pd;
        Gpu named = {0};
        dnnl_stream_t stream;
        OK(dnnl_reorder_primitive_desc_create(&pd, reals, from->engine, whole, to->engine, attr));
        OK(dnnl_primitive_desc_query(pd, dnnl_query_scratchpad_engine, 0, &named.engine));
        OK(dnnl_stream_create(&stream, named.engine, dnnl_stream_in_order));
        const size_t size = scratchpad_size(pd);
        CHECK(size > 0);
        dnnl_primitive_t reorder = new_primitive(pd);
        /* benchdnn gives a GPU's even to a reorder between CPU engines. */
        const Gpu *owners[] = {&named, &gpu};
        for (size_t i = 0; i < COUNT(owners); i++) {
            dnnl_memory_t src = new_memory(from, reals, LIBRARY_BUFFER);
            dnnl_memory_t dst = new_memory(to, whole, LIBRARY_BUFFER);
            char *got;
            fill(src, 2);
            RUN(reorder, stream,
                ARGS({DNNL_ARG_SRC, src}, {DNNL_ARG_DST, dst},
                     {DNNL_ARG_SCRATCHPAD, new_memory(owners[i], bytes(size), LIBRARY_BUFFER)}));
            OK(dnnl_memory_map_data(dst, (void **)&got));
            CHECK(!memcmp(got, (char[]){4, 6, 8, 10}, 4));
            OK(dnnl_memory_unmap_data(dst, got));
        }
    }
}

static void missing_or_short(const Gpu *gpu, Job job, size_t size, float result) {
    (void)result;
    REFUSED(IA, dnnl_primitive_execute(job.primitive, gpu->stream, job.count, job.args), "scratch");
    add_argument(&job, DNNL_ARG_SCRATCHPAD, new_memory(gpu, bytes(size / 2), LIBRARY_BUFFER));
    REFUSED(IA, dnnl_primitive_execute(job.primitive, gpu->stream, job.count, job.args), "scratch");
}

TEST(a_missing_or_short_scratchpad_is_refused) { for_each_user_of_scratch(missing_or_short); }

TEST(none_is_needed_when_its_size_is_zero) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    dnnl_primitive_desc_t pd = workloads[LINEAR].describe(gpu.engine, user_scratchpad());
    EQUAL(scratchpad_size(pd), 0);
    check_primitive(&gpu, new_primitive(pd), 3);
}
