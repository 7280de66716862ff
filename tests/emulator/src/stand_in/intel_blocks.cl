// Intel's 2D block reads and prefetches. What `cl_intel_subgroup_2d_block_io` leaves undefined fails the
// launch. The layouts are those of `SPV_INTEL_2d_block_io`.

#define STAND_IN_REGION __global void *base, int width, int height, int pitch, int2 at

static void stand_in_check_block(STAND_IN_REGION, int element_bytes) {
    const ulong address = (ulong)base;
    const uint digest = ((((address >> 32) * 31 + address) * 31 + width) * 31 + height) * 31 + pitch + at.x * 0x10001u + at.y * 0x9e3779b1u;
    // A shuffle also fails where some of the sub-group are elsewhere.
    const bool is_uniform = stand_in_shuffle(digest, 0) == digest;
    const bool is_full = get_local_size(0) % 16 == 0;
    const bool has_width = width >= 64 && width <= 1 << 24 && width % 4 == 0;
    const bool has_rows = height > 0 && height <= 1 << 24 && pitch >= width && pitch % 16 == 0;
    if (!(is_uniform && is_full && has_width && has_rows && address % 64 == 0 && at.x * element_bytes % 4 == 0)) asm volatile("trap;");
}

// The two bytes at `at`, which counts such. No other load is volatile, so a mutation can find this one.
static uint stand_in_block_half(STAND_IN_REGION) {
    ushort value = 0;
    if (at.x >= 0 && at.x < width / 2 && at.y >= 0 && at.y < height)
        asm volatile("ld.volatile.global.u16 %0, [%1];" : "=h"(value) : "l"((ulong)base + (ulong)at.y * pitch + 2 * at.x));
    return value;
}

// Two of them, `apart` from each other, as a word.
static uint stand_in_block_word(STAND_IN_REGION, int2 apart) {
    return stand_in_block_half(base, width, height, pitch, at) | stand_in_block_half(base, width, height, pitch, at + apart) << 16;
}

// A work-item gets a column.
static void intel_sub_group_2d_block_read_16b_8r16x1c(STAND_IN_REGION, __private ushort *to) {
    stand_in_check_block(base, width, height, pitch, at, 2);
    ushort8 column = 0;
    _Pragma("unroll 1") for (int row = 0; row < 8; row++)
        column = (ushort8)(column.s1234, column.s567, (ushort)stand_in_block_half(base, width, height, pitch, at + (int2)(stand_in_lane(), row)));
    vstore8(column, 0, to);
}

// Eight words, whose halves follow one another `apart`.
static uint8 stand_in_block_words(STAND_IN_REGION, int2 apart) {
    uint8 words = 0;
    _Pragma("unroll 1") for (int i = 0; i < 8; i++)
        words = (uint8)(words.s1234, words.s567, stand_in_block_word(base, width, height, pitch, at + 2 * i * apart, apart));
    return words;
}

// A work-item gets a column, with two rows in each word.
static void intel_sub_group_2d_block_read_transform_16b_16r16x1c(STAND_IN_REGION, __private uint *to) {
    stand_in_check_block(base, width, height, pitch, at, 2);
    vstore8(stand_in_block_words(base, width, height, pitch, at + (int2)(stand_in_lane(), 0), (int2)(0, 1)), 0, to);
}

// A work-item gets a row.
static void intel_sub_group_2d_block_read_transpose_32b_16r8x1c(STAND_IN_REGION, __private uint *to) {
    stand_in_check_block(base, width, height, pitch, at, 4);
    vstore8(stand_in_block_words(base, width, height, pitch, (int2)(2 * at.x, at.y + stand_in_lane()), (int2)(1, 0)), 0, to);
}

static void intel_sub_group_2d_block_prefetch_16b_8r16x2c(STAND_IN_REGION) { stand_in_check_block(base, width, height, pitch, at, 2); }
