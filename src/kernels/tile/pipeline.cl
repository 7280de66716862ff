// A ring of STAGES buffers in local memory, which are filled ahead of their use. Each producer and
// consumer has a Ring of its own. The phase flips with each lap.

typedef struct {
    local_t base;
    uint stage_bytes, stage, phase;
} Ring;

INLINE Ring ring_at(local_t base, const uint stage_bytes) {
    const Ring ring = {base, stage_bytes, 0, 0};
    return ring;
}

INLINE local_t stage_address(const Ring *ring, uint stage) { return ring->base + stage * ring->stage_bytes; }

INLINE local_t current_stage(const Ring *ring) { return stage_address(ring, ring->stage); }

// By at most one lap.
INLINE void ring_advance(Ring *ring, const uint count) {
    if ((ring->stage += count) >= STAGES) ring->stage -= STAGES, ring->phase ^= 1;
}

INLINE void ring_skip(Ring *ring, uint count) {
    const uint position = ring->stage + count;
    ring->stage = position % STAGES, ring->phase ^= position / STAGES & 1;
}
