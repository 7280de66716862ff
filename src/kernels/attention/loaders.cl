// Generated, for kernels that take operands as they lie: one vector as f32, with zeros past its
// row.
INLINE void load_query(const Args *args, const uint gemm, index_t batch, index_t row, index_t vector, float *values);
INLINE void load_key(const Args *args, const uint gemm, index_t batch, index_t key, index_t vector, float *values);
INLINE void load_value(const Args *args, index_t batch, index_t key, index_t vector, float *values);

// The GEMMs' depths, with their padding. The second is zero unless a gradient has it.
enum { DEPTH = FIRST_DEPTH + SECOND_DEPTH };

INLINE uint depth_of(const uint gemm) { return gemm ? SECOND_DEPTH : FIRST_DEPTH; }
