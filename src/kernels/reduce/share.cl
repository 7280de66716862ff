// Work-items fold their values together through `exchange`, in local memory. Each is left with the
// total, and with the same bits of it as the others.

// Unrolled in full, these loops take seconds to compile for a CPU.
#if GPU
#define READS _Pragma("unroll 8")
#else
#define READS _Pragma("unroll 1")
#endif

// One value, among the TEAM neighbours of which this one is `member`. It takes at most two rounds
// of up to FAN, since barriers cost more than reads. An OPEN_TEAM, whose size comes with the launch,
// takes both, since CPUs compile a barrier under a condition badly.
#define FAN 32
#define SHARE_ROUND(T, combine, value, spacing, count)                                              \
    if (OPEN_TEAM || count > 1) {                                                                   \
        __local T *const values = (__local T *)exchange;                                            \
        barrier(CLK_LOCAL_MEM_FENCE);                                                               \
        values[get_local_id(0)] = value;                                                            \
        barrier(CLK_LOCAL_MEM_FENCE);                                                               \
        const uint first = get_local_id(0) - (member & (spacing * count - 1));                      \
        value = values[first];                                                                      \
        READS for (uint i = 1; i < count; i++) value = combine(value, values[first + i * spacing]); \
    }
#define SHARE_IN_ROUNDS(T, combine, value)                       \
    SHARE_ROUND(T, combine, value, 1, (TEAM < FAN ? TEAM : FAN)) \
    SHARE_ROUND(T, combine, value, FAN, (TEAM / FAN))

// NVIDIA's warps exchange 32-bit values without memory or barriers.
#if PTX >= 70
#define SHUFFLE(T, combine, value, count)                                                          \
    UNROLL for (uint distance = 16; distance > 0; distance /= 2) if (distance < (count)) {         \
        union { T number; uint bits; } other = {value};                                            \
        asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(other.bits) : "r"(distance)); \
        value = combine(value, other.number);                                                      \
    }
#define SHARE_ONE(T, combine, value)                                         \
    if (sizeof(T) == 4) {                                                    \
        SHUFFLE(T, combine, value, TEAM < 32 ? TEAM : 32)                    \
        if (TEAM > 32) {                                                     \
            __local T *const values = (__local T *)exchange;                 \
            barrier(CLK_LOCAL_MEM_FENCE);                                    \
            if (member % 32 == 0) values[get_local_id(0) / 32] = value;      \
            barrier(CLK_LOCAL_MEM_FENCE);                                    \
            value = values[team * (TEAM / 32) + (member & (TEAM / 32 - 1))]; \
            SHUFFLE(T, combine, value, TEAM / 32)                            \
        }                                                                    \
    } else {                                                                 \
        SHARE_IN_ROUNDS(T, combine, value)                                   \
    }
#else
#define SHARE_ONE SHARE_IN_ROUNDS
#endif

// A value for each lane, among `ranks` work-items. Their set is number `set` of `sets`, which share
// side by side. Counting through all the sets' lanes, each `joined` neighbours make one total.
#define SHARE_LANES(T, combine, value, rank, ranks, set, sets, joined)                             \
    if (ranks > 1 || joined > 1) {                                                                 \
        __local T(*const values)[LANES][sets] = (__local T(*)[LANES][sets])exchange;               \
        barrier(CLK_LOCAL_MEM_FENCE);                                                              \
        EACH_LANE(LANES) values[rank][lane][set] = value[lane];                                    \
        barrier(CLK_LOCAL_MEM_FENCE);                                                              \
        for (uint first = 0; first < LANES; first += ranks) if (first + rank < LANES) {            \
            const uint lane = first + rank;                                                        \
            T total = values[0][lane][set];                                                        \
            READS for (uint i = 1; i < ranks; i++) total = combine(total, values[i][lane][set]);   \
            values[0][lane][set] = total;                                                          \
        }                                                                                          \
        barrier(CLK_LOCAL_MEM_FENCE);                                                              \
        if (joined > 1) {                                                                          \
            T total = combine##_identity();                                                        \
            const uint first = get_local_id(0) * joined;                                           \
            const bool is_used = first < LANES * sets;                                             \
            READS for (uint i = first; is_used && i < first + joined; i++)                         \
                total = combine(total, values[0][i % LANES][i / LANES]);                           \
            barrier(CLK_LOCAL_MEM_FENCE);                                                          \
            if (is_used) ((__local T *)exchange)[get_local_id(0)] = total;                         \
            barrier(CLK_LOCAL_MEM_FENCE);                                                          \
            EACH_LANE(LANES) value[lane] = ((__local T *)exchange)[(set * LANES + lane) / joined]; \
        } else {                                                                                   \
            EACH_LANE(LANES) value[lane] = values[0][lane][set];                                   \
        }                                                                                          \
    }
