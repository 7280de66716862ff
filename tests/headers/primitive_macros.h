/// Or'ed with an argument's id: that argument of post-op `index`.
#define DNNL_ARG_ATTR_MULTIPLE_POST_OP(index) (((index) + 1) * DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE)

/// A dim or a stride that only an execution knows.
#define DNNL_RUNTIME_DIM_VAL INT64_MIN

/// The size of a tensor that has a `DNNL_RUNTIME_DIM_VAL`.
#define DNNL_RUNTIME_SIZE_VAL ((size_t)INT64_MIN)

/// An `int` that only an execution knows.
#define DNNL_RUNTIME_S32_VAL INT32_MIN

/// A `float` that only an execution knows: one particular NaN.
#define DNNL_RUNTIME_F32_VAL (DNNL_RUNTIME_F32_VAL_REP.f)
static const union { unsigned u; float f; } DNNL_RUNTIME_F32_VAL_REP = {0x7fc000d0u};

/// The flags of `dnnl_set_jit_profiling_flags`.
#define DNNL_JIT_PROFILE_NONE 0u
#define DNNL_JIT_PROFILE_VTUNE 1u
#define DNNL_JIT_PROFILE_LINUX_PERFMAP 2u
#define DNNL_JIT_PROFILE_LINUX_JITDUMP 4u
#define DNNL_JIT_PROFILE_LINUX_PERF 6u
#define DNNL_JIT_PROFILE_LINUX_JITDUMP_USE_TSC 8u
