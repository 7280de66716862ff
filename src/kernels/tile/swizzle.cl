// A tile in local memory has rows of chunks, of 16 bytes each. The swizzle permutes the chunks of
// each row, so that one column of eight rows takes all the banks. TMA and wgmma use the same one.

INLINE uint swizzle(uint offset, const uint row_bytes) {
    return offset ^ offset / MAX(row_bytes, 128) % MIN(row_bytes / 16, 8) * 16;
}

INLINE uint chunk_offset(uint row, uint chunk, const uint row_chunks) {
    return swizzle((row * row_chunks + chunk) * 16, row_chunks * 16);
}
