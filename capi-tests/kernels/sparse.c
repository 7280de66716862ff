/* Sparse entries that repeat, that come in any order, or that are absent beside an infinity. */
#include "work.h"

typedef struct {
    int row, column;
    float value;
} Entry;

static void set_handle(dnnl_memory_t memory, int index, const void *values, size_t bytes) {
    void *mapped;
    OK(dnnl_memory_map_data_v2(memory, &mapped, index));
    memcpy(mapped, values, bytes);
    OK(dnnl_memory_unmap_data_v2(memory, mapped, index));
}

/* A square matrix. CSR gathers the entries of each row, in the order that they have. */
static dnnl_memory_t new_sparse(const Gpu *gpu, bool is_csr, int side, const Entry *entries,
                                int count) {
    const dnnl_dims_t dims = {side, side};
    dnnl_memory_desc_t desc;
    OK(is_csr
           ? dnnl_memory_desc_create_with_csr_encoding(&desc, 2, dims, dnnl_f32, count, dnnl_s32,
                                                       dnnl_s32)
           : dnnl_memory_desc_create_with_coo_encoding(&desc, 2, dims, dnnl_f32, count, dnnl_s32));
    float values[count];
    int rows[count], columns[count], starts[side + 1], taken = 0;
    for (int pass = 0; pass < (is_csr ? side : 1); pass++) {
        starts[pass] = taken;
        for (const Entry *it = entries; it < entries + count; it++) {
            if (is_csr && it->row != pass) continue;
            values[taken] = it->value, rows[taken] = it->row, columns[taken++] = it->column;
        }
    }
    starts[side] = taken;
    dnnl_memory_t memory;
    void *handles[] = {DNNL_MEMORY_ALLOCATE, DNNL_MEMORY_ALLOCATE, DNNL_MEMORY_ALLOCATE};
    OK(dnnl_memory_create_v2(&memory, desc, gpu->engine, 3, handles));
    set_handle(memory, 0, values, sizeof values);
    set_handle(memory, 1, is_csr ? columns : rows, sizeof rows);
    set_handle(memory, 2, is_csr ? starts : columns, is_csr ? sizeof starts : sizeof columns);
    return memory;
}

/* Multiplies by `dense` in both encodings and from both sides. All sums must be exact. */
static void check_products(const char *why, int side, const Entry *entries, int count,
                           const float *dense) {
    static Gpu gpu;
    if (!gpu.engine) gpu = open_gpu(dnnl_stream_in_order);
    for (int variant = 0; variant < 4; variant++) {
        const bool is_csr = variant & 1, is_src = variant & 2;
        check_row("%s, %s %s", why, is_csr ? "CSR" : "COO", is_src ? "src" : "weights");
        float want[side * side], *got;
        memset(want, 0, sizeof want);
        for (const Entry *it = entries; it < entries + count; it++) {
            for (int i = 0; i < side && it->column >= 0 && it->column < side; i++) {
                if (is_src) want[it->row * side + i] += it->value * dense[it->column * side + i];
                if (!is_src) want[i * side + it->column] += dense[i * side + it->row] * it->value;
            }
        }
        Desc square = MATRIX(side, side), described;
        dnnl_memory_t sparse = new_sparse(&gpu, is_csr, side, entries, count);
        dnnl_memory_t other = new_memory(&gpu, square, LIBRARY_BUFFER);
        dnnl_memory_t dst = new_memory(&gpu, square, LIBRARY_BUFFER);
        set_handle(other, 0, dense, sizeof want);
        OK(dnnl_memory_get_memory_desc(sparse, &described));
        dnnl_primitive_t matmul = new_primitive(matmul_pd(
            gpu.engine, is_src ? described : square, is_src ? square : described, square, NULL));
        RUN(matmul, gpu.stream,
            ARGS({DNNL_ARG_SRC, is_src ? sparse : other},
                 {DNNL_ARG_WEIGHTS, is_src ? other : sparse}, {DNNL_ARG_DST, dst}));
        OK(dnnl_memory_map_data(dst, (void **)&got));
        for (int i = 0; i < side * side; i++)
            CHECKF(got[i] == want[i], "dst[%d] is %g, not %g", i, got[i], want[i]);
        OK(dnnl_memory_unmap_data(dst, got));
    }
}

TEST(a_few_entries) {
    const struct {
        const char *why;
        Entry entries[3];
        float dense[4];
    } rows[] = {
        {"rising places", {{0, 0, 1}, {0, 1, 2}, {1, 1, 4}}, {1, 2, 3, 4}},
        {"1 and 2 at one place", {{0, 1, 1}, {0, 1, 2}, {1, 0, 4}}, {1, 0, 0, 1}},
        {"5, padded with zeros at its index", {{1, 1, 5}, {1, 1, 0}, {1, 1, 0}}, {1, 0, 0, 1}},
        {"falling rows", {{1, 0, 1}, {0, 1, 2}, {0, 0, 4}}, {1, 2, 3, 4}},
        {"sums in the entries' order", {{0, 0, 1e30f}, {0, 0, -1e30f}, {0, 0, 1}}, {1, 0, 0, 1}},
        {"an infinity and an absent entry", {{0, 0, 1}, {1, 0, 2}, {1, 1, 4}}, {INFINITY, 2, 3, 4}},
        {"infinities out of range", {{0, -1, INFINITY}, {0, 1, 2}, {1, 2, INFINITY}}, {1, 2, 3, 4}},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        check_products(rows[i].why, 2, rows[i].entries, 3, rows[i].dense);
}

TEST(many_entries_in_any_order) {
    enum { SIDE = 37, ENTRIES = 5003 };
    static Entry entries[ENTRIES];
    static float dense[SIDE * SIDE];
    srand(1);
    for (int i = 0; i < ENTRIES; i++)
        entries[i] = (Entry){rand() % SIDE, rand() % SIDE, rand() % 17 - 8};
    for (int i = 0; i < SIDE * SIDE; i++) dense[i] = rand() % 17 - 8;
    check_products("drawn places", SIDE, entries, ENTRIES, dense);
}
