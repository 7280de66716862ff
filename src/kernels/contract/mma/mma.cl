// dst[m][n] = sum over k of a[m][k] * b[k][n], on the tensor cores of Ampere and its successors.
//
// A work-group owns a TILE_M x TILE_N tile, and each warp WARP_M x WARP_N of it. Steps of
// STEP_BYTES along k pass through a ring of STAGES stages. A step is multiplied in slices of 32
// bytes, and each slice is read into registers while the one before it is multiplied. So a stage
// is refilled as soon as its last slice has been read, behind the step's one barrier.
//
// Sums leave through local memory, 16 rows at a time, so that the epilogue works on runs of LANES.
// Edges: the copies give zeros past the operands, and the stores drop what is past dst.

#define COPIERS GROUP_SIZE
#define WARPS_N (TILE_N / WARP_N)
#define SLICES (STEP_BYTES / 32)
#define A_BYTES (TILE_M * STEP_BYTES)
#define STAGE_BYTES ((TILE_M + TILE_N) * STEP_BYTES)
// Padding keeps four rows of sums off one another's banks.
#define SUMS_PITCH (WARP_N + 8)
#define SUMS_BYTES (GROUP_SIZE / 32 * 16 * SUMS_PITCH * 4)

// A block has a row for each place on its side, or, with 16-bit values only, for each term.
#define CHUNKS(along_k, tile) (along_k ? STEP_BYTES / 16 : tile / 8)

#define COPY_OPERAND(COPY, along_k, tile_side, number, step, block)                                     \
    COPY_BLOCK(COPY, tile.batch, along_k ? number * tile_side : (step) * (STEP_BYTES / 2),              \
               (along_k ? (step) : number) * CHUNKS(along_k, tile_side), block,                         \
               along_k ? tile_side : STEP_BYTES / 2, CHUNKS(along_k, tile_side), LEAST(CHUNKS(along_k, tile_side), 8))

#define COPY_STEP(step, stage) {                                             \
    COPY_OPERAND(COPY_A, A_ALONG_K, TILE_M, tile.m, step, stage)             \
    COPY_OPERAND(COPY_B, B_ALONG_K, TILE_N, tile.n, step, stage + A_BYTES)   \
    commit_copies();                                                         \
}

// The row that a work-item names to `ldmatrix`, in the first 16 x 16 values of its warp.
INLINE uint matrix_row(bool along_k, uint chunks, uint first, uint side_half, uint k_half) {
    const uint within = get_local_id(0) % 8;
    return along_k ? chunk_place(first + 8 * side_half + within, k_half, chunks)
                   : chunk_place(8 * k_half + within, first / 8 + side_half, chunks);
}

// tf32 is rounded here, since the multiplication would cut it off.
INLINE void read_slice(uint (*words)[4], uint count, bool along_k, uint chunks, uint block, uint own, uint slice) {
    UNROLL for (uint i = 0; i < count; i++) {
        if (along_k) LOAD_MATRICES(words[i], block + (own ^ 32 * slice) + i * 256 * chunks, "");
        else LOAD_MATRICES(words[i], block + (own ^ 32 * i) + slice * 256 * chunks, ".trans");
#if IS_TF32
        EACH_LANE(4) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(words[i][lane]) : "f"(as_float(words[i][lane])));
#endif
    }
}

#define READ_SLICE(slice) {                                                                                  \
    read_slice(a[(slice) % 2], WARP_M / 16, A_ALONG_K, CHUNKS(A_ALONG_K, TILE_M), stage, own_a, slice);      \
    read_slice(b[(slice) % 2], WARP_N / 16, B_ALONG_K, CHUNKS(B_ALONG_K, TILE_N), stage + A_BYTES, own_b, slice); \
}

KERNEL mma(PARAMETERS) {
    // Three stages of the largest tile are all the 48 KiB that can be declared, yet the driver counts
    // a byte of its own, ahead of the array, that nothing reads. So the stages take in the vector
    // with that byte. Without it they would end in the rounding of the allocation, to 128 bytes.
    __local uint4 pool[MOST(STAGES * STAGE_BYTES - DRIVER_BYTES, SUMS_BYTES) / 16];
    Tile tile;
    LOCATE(tile, (index_t)get_group_id(0))
    const index_t first_step = tile.part * PART_STEPS, end_step = min(first_step + PART_STEPS, STEPS);
    const uint stages = (uint)(ulong)pool & ~127u, warp = get_local_id(0) / 32, thread = get_local_id(0) % 32;
    const uint warp_row = warp / WARPS_N * WARP_M, warp_column = warp % WARPS_N * WARP_N;
    const uint own_a = matrix_row(A_ALONG_K, CHUNKS(A_ALONG_K, TILE_M), warp_row, thread / 8 % 2, thread / 16);
    const uint own_b = matrix_row(B_ALONG_K, CHUNKS(B_ALONG_K, TILE_N), warp_column, thread / 16, thread / 8 % 2);

    _Pragma("unroll 1") for (uint ahead = 0; ahead < STAGES; ahead++) COPY_STEP(first_step + ahead, stages + ahead * STAGE_BYTES)
    sum_t sums[WARP_M / 16][WARP_N / 8][4];
    UNROLL for (uint i = 0; i < WARP_M / 16; i++) UNROLL for (uint j = 0; j < WARP_N / 8; j++) EACH_LANE(4) sums[i][j][lane] = 0;
    uint stage = stages, a[2][WARP_M / 16][4], b[2][WARP_N / 16][4];
    AWAIT_COPIES(STAGES - 1)
    READ_SLICE(0)
    _Pragma("unroll 1") for (index_t step = first_step; step < end_step; step++) {
        UNROLL for (uint slice = 0; slice < SLICES; slice++) {
            const uint spent = stage;
            if (slice == SLICES - 1) {
                AWAIT_COPIES(STAGES - 2)
                stage = stage == stages + (STAGES - 1) * STAGE_BYTES ? stages : stage + STAGE_BYTES;
            }
            READ_SLICE((slice + 1) % SLICES)
            if (slice == SLICES - 1) COPY_STEP(step + STAGES, spent)
            UNROLL for (uint i = 0; i < WARP_M / 16; i++) UNROLL for (uint j = 0; j < WARP_N / 8; j++)
                MULTIPLY(sums[i][j], a[slice % 2][i], b[slice % 2][j / 2] + j % 2 * 2);
        }
    }
    AWAIT_COPIES(0)

    // The loop is rolled, so that a long epilogue is compiled once. The bands move up through the
    // first: if one were picked by its number, NVIDIA's compiler would keep all sums in memory.
    __local sum_t *const staged = (__local sum_t *)pool + warp * 16 * SUMS_PITCH;
    _Pragma("unroll 1") for (uint band = 0; band < WARP_M / 16; band++) {
        UNROLL for (uint j = 0; j < WARP_N / 8; j++) {
            UNROLL for (uint low = 0; low < 2; low++)
                ((__local sum2_t *)staged)[(thread / 4 + 8 * low) * (SUMS_PITCH / 2) + 4 * j + thread % 4] =
                    (sum2_t)(sums[0][j][2 * low], sums[0][j][2 * low + 1]);
            UNROLL for (uint i = 1; i < WARP_M / 16; i++) EACH_LANE(4) sums[i - 1][j][lane] = sums[i][j][lane];
        }
        sync_warp();
        // FINISH takes ROWS_AT_ONCE rows, so that their loads are all in flight together.
        _Pragma("unroll 1") for (uint place = thread; place < 16 / ROWS_AT_ONCE * WARP_N / LANES; place += 32) {
            const uint down = place / (WARP_N / LANES), along = place % (WARP_N / LANES);
            sum_t runs[ROWS_AT_ONCE][LANES];
            UNROLL for (uint i = 0; i < ROWS_AT_ONCE; i++) EACH_LANE(LANES)
                runs[i][lane] = staged[(down + i * 16 / ROWS_AT_ONCE) * SUMS_PITCH + along * LANES + lane];
            FINISH(tile.part, tile.batch, (tile.m * TILE_M + warp_row) / 16 + band, down,
                   (tile.n * TILE_N + warp_column) / LANES + along, runs)
        }
        sync_warp();
    }
}
