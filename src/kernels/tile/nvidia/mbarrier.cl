// A ring between a producer and consumers that run side by side. Each stage has two mbarriers:
// `full` opens when its data has arrived, and `empty` when all consumers have released it.

INLINE void mbarrier_init(local_t barrier, uint arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

INLINE void mbarrier_arrive(local_t barrier) { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory"); }

// It then stays shut until TMA has brought `bytes` more.
INLINE void mbarrier_expect(local_t barrier, uint bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// Returns once it has opened for the lap of this `phase`.
INLINE void mbarrier_wait(local_t barrier, uint phase) {
    uint is_open;
    do asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
           : "=r"(is_open) : "r"(barrier), "r"(phase) : "memory");
    while (!is_open);
}

typedef struct {
    Ring ring;
    local_t barriers;
} Pipeline;

enum { BARRIER_BYTES = 2 * 8 * STAGES };

INLINE local_t full_barrier(const Pipeline *pipeline, uint stage) { return pipeline->barriers + 8 * stage; }
INLINE local_t empty_barrier(const Pipeline *pipeline, uint stage) { return pipeline->barriers + 8 * STAGES + 8 * stage; }

// In the first lap, the stage is free at once.
INLINE void producer_acquire(const Pipeline *pipeline) {
    mbarrier_wait(empty_barrier(pipeline, pipeline->ring.stage), pipeline->ring.phase ^ 1);
}

INLINE void consumer_wait(const Pipeline *pipeline) {
    mbarrier_wait(full_barrier(pipeline, pipeline->ring.stage), pipeline->ring.phase);
}

// Each warp of a consumer arrives once.
INLINE void consumer_release(const Pipeline *pipeline, uint stage) {
    if (lane_id() == 0) mbarrier_arrive(empty_barrier(pipeline, stage));
}
