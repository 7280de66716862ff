/* A store of a 4-bit type writes no nibble but its own. */
#include <pthread.h>

#include "work.h"

enum { ROWS = 512, COLUMNS = 1024, ROUNDS = 20 };

static dnnl_memory_desc_t part_of(Desc whole, const dnnl_dims_t dims, const dnnl_dims_t offsets) {
    dnnl_memory_desc_t part;
    OK(dnnl_memory_desc_create_submemory(&part, whole, dims, offsets));
    return part;
}

static dnnl_memory_t filled(dnnl_engine_t engine, Desc desc, int byte) {
    dnnl_memory_t memory;
    void *data;
    OK(dnnl_memory_create(&memory, desc, engine, DNNL_MEMORY_ALLOCATE));
    OK(dnnl_memory_map_data(memory, &data));
    memset(data, byte, dnnl_memory_desc_get_size(desc));
    OK(dnnl_memory_unmap_data(memory, data));
    return memory;
}

/* Reorders one value into some columns of a tensor, on a stream of its own. */
typedef struct {
    dnnl_stream_t stream;
    dnnl_primitive_t reorder;
    dnnl_memory_t values[2], dst;
    int round;
} Writer;

static Writer new_writer(dnnl_engine_t from, dnnl_engine_t to, dnnl_memory_t whole, int first,
                         int end, int value) {
    Desc src = DESC(dnnl_u8, dnnl_ab, ROWS, end - first), all;
    OK(dnnl_memory_get_memory_desc(whole, &all));
    Desc dst = part_of(all, (dnnl_dims_t){ROWS, end - first}, (dnnl_dims_t){0, first});
    Writer writer = {.reorder = new_primitive(reorder_pd(src, from, dst, to)),
                     .values = {filled(from, src, value), filled(from, src, 15 - value)}};
    OK(dnnl_stream_create(&writer.stream, from, dnnl_stream_in_order));
    OK(dnnl_memory_create(&writer.dst, dst, to, handle_of(whole)));
    return writer;
}

static void *write_round(void *argument) {
    Writer *writer = argument;
    RUN(writer->reorder, writer->stream, SRC_DST(writer->values[writer->round % 2], writer->dst));
    return NULL;
}

static void check_halves(dnnl_engine_t from, dnnl_engine_t to) {
    /* The halves meet between words, between the bytes of a word, and inside a byte. */
    const int middles[] = {512, 514, 511};
    dnnl_memory_t whole = filled(to, DESC(dnnl_u4, dnnl_ab, ROWS, COLUMNS), 0);
    for (size_t i = 0; i < COUNT(middles); i++) {
        Writer writers[] = {new_writer(from, to, whole, 0, middles[i], 3),
                            new_writer(from, to, whole, middles[i], COLUMNS, 9)};
        for (int round = 0; round < ROUNDS; round++) {
            check_row("meeting at %d, round %d", middles[i], round);
            pthread_t threads[2];
            for (int side = 0; side < 2; side++) {
                writers[side].round = round;
                EQUAL(pthread_create(&threads[side], NULL, write_round, &writers[side]), 0);
            }
            for (int side = 0; side < 2; side++) EQUAL(pthread_join(threads[side], NULL), 0);
            uint8_t *bytes;
            OK(dnnl_memory_map_data(whole, (void **)&bytes));
            for (int at = 0; at < ROWS * COLUMNS; at++) {
                int value = at % COLUMNS < middles[i] ? 3 : 9;
                int got = bytes[at / 2] >> at % 2 * 4 & 15, want = round % 2 ? 15 - value : value;
                CHECKF(got == want, "element %d is %d, not %d", at, got, want);
            }
            OK(dnnl_memory_unmap_data(whole, bytes));
        }
    }
}

TEST(two_streams_keep_both_halves) {
    dnnl_engine_t engine = open_gpu(dnnl_stream_in_order).engine;
    check_halves(engine, engine);
}

TEST(two_streams_of_the_cpu_engine_keep_both_halves) {
    dnnl_engine_t engine = cpu_engine();
    check_halves(engine, engine);
}

TEST(two_downloads_keep_both_halves) {
    check_halves(open_gpu(dnnl_stream_in_order).engine, cpu_engine());
}

static int64_t scratch_of(const_dnnl_primitive_desc_t pd) {
    int64_t bytes = -1;
    OK(dnnl_primitive_desc_query(pd, dnnl_query_memory_consumption_s64, 0, &bytes));
    return bytes;
}

TEST(a_row_of_a_cache_takes_no_scratch) {
    dnnl_engine_t engine = open_gpu(dnnl_stream_in_order).engine;
    Desc cache = DESC(dnnl_u4, dnnl_abc, 8, 100000, 128);
    Desc row = part_of(cache, (dnnl_dims_t){8, 1, 128}, (dnnl_dims_t){0, 77, 0});
    EQUAL(scratch_of(reorder_pd(DESC(dnnl_f32, dnnl_abc, 8, 1, 128), engine, row, engine)), 0);
}

TEST(a_thousand_sources_meet_inside_bytes_and_take_no_scratch) {
    enum { SOURCES = 1000, WIDTH = 3 };
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    Desc src = DESC(dnnl_u4, dnnl_a, WIDTH), dst = DESC(dnnl_u4, dnnl_a, SOURCES * WIDTH);
    static Desc descs[SOURCES];
    static dnnl_exec_arg_t args[SOURCES + 1];
    dnnl_memory_t values[16], joined = filled(gpu.engine, dst, 0xa5);
    for (int i = 0; i < 16; i++) values[i] = filled(gpu.engine, src, 0x11 * i);
    for (int i = 0; i < SOURCES; i++) {
        descs[i] = src;
        args[i] = (dnnl_exec_arg_t){DNNL_ARG_MULTIPLE_SRC + i, values[i % 16]};
    }
    args[SOURCES] = (dnnl_exec_arg_t){DNNL_ARG_DST, joined};
    dnnl_primitive_desc_t pd;
    OK(dnnl_concat_primitive_desc_create(&pd, gpu.engine, dst, SOURCES, 0, descs, NULL));
    EQUAL(scratch_of(pd), 0);
    RUN(new_primitive(pd), gpu.stream, SOURCES + 1, args);
    uint8_t *bytes;
    OK(dnnl_memory_map_data(joined, (void **)&bytes));
    for (int at = 0; at < SOURCES * WIDTH; at++)
        EQUAL(bytes[at / 2] >> at % 2 * 4 & 15, at / WIDTH % 16);
    OK(dnnl_memory_unmap_data(joined, bytes));
}
