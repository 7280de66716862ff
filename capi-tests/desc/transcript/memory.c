/* Memory descriptors: every tag, strides, views of views, and sparse encodings. */
#include <ctype.h>

#include "oneapi/dnnl/dnnl_debug.h"
#include "transcript.h"

static void print_array(const_dnnl_memory_desc_t desc, const char *name, dnnl_query_t what,
                        int count) {
    const dnnl_dims_t *values;
    dnnl_status_t status = dnnl_memory_desc_query(desc, what, &values);
    if (status == dnnl_success) print_dims(name, *values, count);
    else printf(" %s!%d", name, status);
}

/* Any answer of up to 8 bytes. One that a failed query left alone reads 0. */
static int64_t print_number(const_dnnl_memory_desc_t desc, const char *name, dnnl_query_t what,
                            int index) {
    int64_t value = 0;
    dnnl_status_t status = dnnl_memory_desc_query_v2(desc, what, index, &value);
    printf(" %s=%" PRId64 "!%d", name, value, status);
    return value;
}

/* Upstream gives too small a size where a sub-memory ends inside a block, and where
 * every stride is 0. */
static int is_undersized(const_dnnl_memory_desc_t desc) {
    int rank, blocks;
    const dnnl_dims_t *strides, *padded, *sizes, *of;
    if (dnnl_memory_desc_query(desc, dnnl_query_strides, &strides) != dnnl_success) return 0;
    dnnl_memory_desc_query(desc, dnnl_query_ndims_s32, &rank);
    dnnl_memory_desc_query(desc, dnnl_query_inner_nblks_s32, &blocks);
    dnnl_memory_desc_query(desc, dnnl_query_padded_dims, &padded);
    dnnl_memory_desc_query(desc, dnnl_query_inner_blks, &sizes);
    dnnl_memory_desc_query(desc, dnnl_query_inner_idxs, &of);
    dnnl_dims_t left;
    for (int d = 0; d < rank; d++) left[d] = (*padded)[d];
    for (int b = 0; b < blocks; left[(*of)[b]] /= (*sizes)[b], b++)
        if (left[(*of)[b]] % (*sizes)[b]) return 1;
    while (rank && (*strides)[rank - 1] == 0) rank--;
    return rank == 0;
}

void print_desc(const_dnnl_memory_desc_t desc) {
    int rank = (int)print_number(desc, "rank", dnnl_query_ndims_s32, 0);
    int64_t kind = print_number(desc, "kind", dnnl_query_format_kind, 0);
    print_number(desc, "offset", dnnl_query_submemory_offset_s64, 0);
    print_array(desc, "dims", dnnl_query_dims, rank);
    /* Upstream leaves a host scalar's at 0. */
    if (kind != dnnl_format_kind_host_scalar)
        print_array(desc, "padded", dnnl_query_padded_dims, rank);
    print_array(desc, "padded_offsets", dnnl_query_padded_offsets, rank);
    int blocks = (int)print_number(desc, "blocks", dnnl_query_inner_nblks_s32, 0);
    print_array(desc, "strides", dnnl_query_strides, rank);
    print_array(desc, "sizes", dnnl_query_inner_blks, blocks);
    print_array(desc, "of", dnnl_query_inner_idxs, blocks);
    print_number(desc, "encoding", dnnl_query_sparse_encoding, 0);
    print_number(desc, "nnz", dnnl_query_nnz_s64, 0);
    int sized = !is_undersized(desc);
    int handles = (int)print_number(desc, "handles", dnnl_query_num_handles_s32, 0);
    for (int handle = 0; handle < handles; handle++) {
        print_number(desc, "type", dnnl_query_data_type, handle);
        if (sized) printf(" bytes=%zu", dnnl_memory_desc_get_size_v2(desc, handle));
    }
    if (sized) printf(" size=%zu", dnnl_memory_desc_get_size(desc));
    printf("\n");
}

/* Prints a new descriptor, and whether its blob gives it back. */
static void print_new(dnnl_memory_desc_t desc) {
    uint8_t blob[1024];
    size_t size;
    dnnl_memory_desc_t opened = NULL;
    dnnl_memory_desc_get_blob(NULL, &size, desc);
    dnnl_memory_desc_get_blob(blob, &size, desc);
    dnnl_memory_desc_create_with_blob(&opened, blob);
    printf("reopens=%d", dnnl_memory_desc_equal(opened, desc));
    dnnl_memory_desc_destroy(opened);
    print_desc(desc);
}

static dnnl_data_type_t draw_type(void) {
    int type = draw(2) ? dnnl_f32 : draw(dnnl_s64 + 2);
    return type == dnnl_f4_e3m0 ? dnnl_u4 : type;
}

static int rank_of(dnnl_format_tag_t tag) {
    const char *name = dnnl_fmt_tag2str(tag);
    int rank = 0;
    while (isalpha(name[rank])) rank++;
    return tag < dnnl_a ? 1 + draw(4) : rank;
}

static void draw_dims(dnnl_dims_t dims, int rank) {
    for (int d = 0; d < rank; d++) {
        dims[d] = rank > 6 ? 1 + draw(3) : PICK(1, 1, 2, 3, 4, 6, 8, 16, 17, 32, 48, 64);
        if (!draw(40)) dims[d] = PICK(0, 0, DNNL_RUNTIME_DIM_VAL, -1);
    }
}

static void shuffle(int *order, int count) {
    for (int i = 0; i < count; i++) {
        int other = draw(i + 1);
        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
}

static dnnl_memory_desc_t draw_tagged(dnnl_format_tag_t tag) {
    dnnl_dims_t dims;
    int rank = draw(30) ? rank_of(tag) : draw(7);
    draw_dims(dims, rank);
    dnnl_data_type_t type = draw_type();
    printf("%s type %d", dnnl_fmt_tag2str(tag), type);
    print_dims("dims", dims, rank);
    dnnl_memory_desc_t desc = NULL;
    if (TRY(dnnl_memory_desc_create_with_tag(&desc, rank, dims, type, tag))) print_new(desc);
    return desc;
}

/* Dense in some order, and then with gaps, overlaps, broadcasts and run-time strides. */
static dnnl_memory_desc_t draw_strided(void) {
    dnnl_dims_t dims, strides;
    int order[DNNL_MAX_NDIMS], rank = draw(6);
    draw_dims(dims, rank);
    shuffle(order, rank);
    for (dnnl_dim_t i = 0, stride = 1; i < rank; i++) {
        stride += PICK(0, 0, 0, 0, 0, 0, 3, stride, -1) * (stride > 0);
        strides[order[i]] = draw(25) ? stride : PICK(0, 0, 1, DNNL_RUNTIME_DIM_VAL);
        if (dims[order[i]] > 0) stride *= dims[order[i]];
    }
    dnnl_data_type_t type = draw_type();
    /* Upstream's default strides overflow past a run-time last dim. */
    int last_is_unknown = rank && dims[rank - 1] == DNNL_RUNTIME_DIM_VAL;
    const dnnl_dim_t *given = draw(8) || last_is_unknown ? strides : NULL;
    printf("type %d", type);
    print_dims("dims", dims, rank);
    if (given) print_dims("strides", given, rank);
    dnnl_memory_desc_t desc = NULL;
    if (TRY(dnnl_memory_desc_create_with_strides(&desc, rank, dims, type, given))) print_new(desc);
    return desc;
}

void run_tags(void) {
    for (int round = 0; round < 6; round++)
        for (int tag = 0; tag < dnnl_format_tag_last; tag++)
            dnnl_memory_desc_destroy(draw_tagged(tag));
    for (int round = 0; round < 4000; round++) dnnl_memory_desc_destroy(draw_strided());

    /* Tags that differ only in where a dim of 1 stands are equal. */
    for (int round = 0; round < 500; round++) {
        dnnl_dims_t dims;
        dnnl_memory_desc_t pair[2];
        for (int d = 0; d < 4; d++) dims[d] = PICK(1, 1, 8, 0);
        for (int i = 0; i < 2; i++) {
            int tag = PICK(dnnl_nchw, dnnl_nhwc, dnnl_chwn, dnnl_nChw8c, dnnl_format_tag_any);
            dnnl_memory_desc_create_with_tag(&pair[i], 4, dims, dnnl_f32, tag);
            print_desc(pair[i]);
        }
        printf("equal=%d\n", dnnl_memory_desc_equal(pair[0], pair[1]));
        for (int i = 0; i < 2; i++) dnnl_memory_desc_destroy(pair[i]);
    }
}

static int draw_part(dnnl_memory_desc_t *view, dnnl_memory_desc_t desc, int rank,
                     const dnnl_dim_t *dims) {
    dnnl_dims_t sizes, offsets;
    for (int d = 0; d < rank; d++) {
        dnnl_dim_t whole = dims[d] < 0 ? 4 : dims[d];
        offsets[d] = draw(2) ? 0 : PICK(0, 1, 8, 16, 32) % (whole + 1);
        sizes[d] = draw(2) ? whole - offsets[d] : PICK(1, 2, 8, 16, 17) % (whole - offsets[d] + 1);
        if (!draw(50)) sizes[d] = PICK(-1, whole + 1, DNNL_RUNTIME_DIM_VAL);
    }
    print_dims("sizes", sizes, rank);
    print_dims("offsets", offsets, rank);
    return TRY(dnnl_memory_desc_create_submemory(view, desc, sizes, offsets));
}

static int draw_permuted(dnnl_memory_desc_t *view, dnnl_memory_desc_t desc, int rank) {
    int permutation[DNNL_MAX_NDIMS];
    shuffle(permutation, rank);
    if (rank && !draw(15)) permutation[0] = draw(rank + 2) - 1;
    for (int d = 0; d < rank; d++) printf("%d ", permutation[d]);
    return TRY(dnnl_memory_desc_permute_axes(view, desc, permutation));
}

static int is_blocked(const_dnnl_memory_desc_t desc, int dim) {
    int blocks = 0;
    const dnnl_dims_t *of;
    dnnl_memory_desc_query(desc, dnnl_query_inner_nblks_s32, &blocks);
    dnnl_memory_desc_query(desc, dnnl_query_inner_idxs, &of);
    while (blocks && (*of)[blocks - 1] != dim) blocks--;
    return blocks != 0;
}

/* Keeps, joins, splits and drops dims, and adds dims of 1. Upstream counts a dim of 0
 * as 1, and can join a blocked dim to the one outside it, which moves elements: neither is drawn.
 */
static int draw_reshaped(dnnl_memory_desc_t *view, dnnl_memory_desc_t desc, int rank,
                         const dnnl_dim_t *dims) {
    dnnl_dim_t shape[2 * DNNL_MAX_NDIMS + 1];
    int count = 0;
    for (int d = 0; d < rank; d++) {
        dnnl_dim_t dim = dims[d] < 0 ? 2 : dims[d];
        switch (draw(8)) {
            case 0: shape[count++] = 1; break;
            case 1: if (dim && dim % 2 == 0) dim /= shape[count++] = 2; break;
            case 2:
                if (dim && count && shape[count - 1] && !is_blocked(desc, d))
                    dim *= shape[--count];
                break;
            case 3: if (dim == 1 && count) continue; break;
            case 4: dim += dim && !draw(10); break;
        }
        shape[count++] = dim;
    }
    if (!count || !draw(8)) shape[count++] = 1;
    print_dims("shape", shape, count);
    return TRY(dnnl_memory_desc_reshape(view, desc, count, shape));
}

void run_views(void) {
    for (int round = 0; round < 8000; round++) {
        int tag = draw(2) ? draw(dnnl_abcdefhg) : draw(dnnl_format_tag_last);
        dnnl_memory_desc_t desc = draw(3) ? draw_tagged(tag) : draw_strided(), view;
        for (int step = 0; desc && step < 4; step++) {
            int rank;
            const dnnl_dims_t *dims;
            dnnl_memory_desc_query(desc, dnnl_query_ndims_s32, &rank);
            dnnl_memory_desc_query(desc, dnnl_query_dims, &dims);
            /* Its reshape would also drop a blocked dim of 1 there, and keep the block. */
            int kind = draw(is_undersized(desc) ? 2 : 3);
            int made = kind == 0   ? draw_part(&view, desc, rank, *dims)
                       : kind == 1 ? draw_permuted(&view, desc, rank)
                                   : draw_reshaped(&view, desc, rank, *dims);
            if (!made) continue;
            printf("same=%d ", dnnl_memory_desc_equal(view, desc));
            print_new(view);
            dnnl_memory_desc_destroy(desc);
            desc = view;
        }
        dnnl_memory_desc_destroy(desc);
    }
}

void run_sparse(void) {
    dnnl_memory_desc_t previous = NULL;
    for (int round = 0; round < 1500; round++) {
        dnnl_dims_t dims, zeros = {0};
        int rank = PICK(0, 1, 2, 2, 2, 3), kind = draw(4), order[] = {0, 1, 2};
        if (kind == 0 && rank == 1) rank = 2; /* Upstream miscounts its buffers. */
        draw_dims(dims, rank);
        dnnl_data_type_t type = draw_type(), index = PICK(dnnl_s32, dnnl_s64, dnnl_u8);
        if (rank == 3) { /* One fault at a time. */
            type = dnnl_f32;
            for (int d = 0; d < rank; d++) dims[d] = 2;
        }
        dnnl_dim_t nnz = PICK(0, 1, 7, 1000), answer;
        print_dims("dims", dims, rank);
        printf(" type %d ", type);
        dnnl_memory_desc_t md = NULL, view = NULL;
        switch (kind) {
            case 0:
                TRY(dnnl_memory_desc_create_with_csr_encoding(&md, rank, dims, type, nnz, index,
                                                              dnnl_s32));
                break;
            case 1:
                TRY(dnnl_memory_desc_create_with_coo_encoding(&md, rank, dims, type, nnz, index));
                break;
            case 2:
                TRY(dnnl_memory_desc_create_with_packed_encoding(&md, rank, dims, type, nnz));
                break;
            case 3:
                TRY(dnnl_memory_desc_create_host_scalar(&md, type));
                rank = dims[0] = 1;
                break;
        }
        if (!md) continue;
        print_new(md);
        printf("same=%d\n", dnnl_memory_desc_equal(md, previous));
        TRY(dnnl_memory_desc_query(md, dnnl_query_nnz_s64, &answer));
        TRY(dnnl_memory_desc_query(md, dnnl_query_dims, NULL));
        TRY(dnnl_memory_desc_query_v2(md, dnnl_query_ndims_s32, 1, &answer));
        TRY(dnnl_memory_desc_query_v2(md, dnnl_query_src_md, 0, &answer));
        if (rank) {
            TRY(dnnl_memory_desc_create_submemory(&view, md, dims, zeros));
            TRY(dnnl_memory_desc_reshape(&view, md, rank, dims));
            TRY(dnnl_memory_desc_permute_axes(&view, md, order));
        }
        dnnl_memory_desc_destroy(previous);
        previous = md;
    }
    dnnl_memory_desc_destroy(previous);
}
