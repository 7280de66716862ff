// What every GEMM kernel knows of its problem: dst[m][n] is the sum over k of A[m][k] * B[k][n].

enum { OPERAND_A, OPERAND_B };

// Whether its neighbours in memory lie along K, or else along its own side, M or N.
INLINE bool is_k_major(const uint operand) { return operand == OPERAND_A ? A_K_MAJOR : B_K_MAJOR; }

// Generated, for kernels that take operands as they lie. It loads a vector along the side by a
// vector along K, with zeros past the operand. In `values`, neighbours in memory follow one
// another.
INLINE void load_operand(const Args *args, const uint operand, index_t batch, index_t side, index_t depth, acc_t *values);
// Generated: the epilogue for one vector of a row. It drops what is past dst.
INLINE void store_results(const Args *args, index_t split, index_t batch, index_t row, index_t vector, const acc_t *acc);
