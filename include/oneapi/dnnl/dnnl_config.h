// How the library was built. It also serves oneDNN's own headers, in place of theirs.

#ifndef ONEAPI_DNNL_DNNL_CONFIG_H
#define ONEAPI_DNNL_DNNL_CONFIG_H

#ifdef __GNUC__
#define DNNL_API __attribute__((visibility("default")))
#define DNNL_DEPRECATED __attribute__((deprecated))
#else
#define DNNL_API
#define DNNL_DEPRECATED
#endif

/// The runtimes that oneDNN can be built for.
#define DNNL_RUNTIME_NONE 0u
#define DNNL_RUNTIME_SEQ 1u
#define DNNL_RUNTIME_OMP 2u
#define DNNL_RUNTIME_TBB 4u
#define DNNL_RUNTIME_THREADPOOL 8u
#define DNNL_RUNTIME_OCL 256u
#define DNNL_RUNTIME_SYCL 512u
#define DNNL_RUNTIME_DPCPP 512u
#define DNNL_RUNTIME_ZE 1024u

/// The makers of GPUs that oneDNN can be built for.
#define DNNL_VENDOR_NONE 0u
#define DNNL_VENDOR_INTEL 1u
#define DNNL_VENDOR_NVIDIA 2u
#define DNNL_VENDOR_AMD 4u
#define DNNL_VENDOR_GENERIC 8u

#define DNNL_CPU_RUNTIME DNNL_RUNTIME_SEQ
#define DNNL_CPU_THREADING_RUNTIME DNNL_RUNTIME_SEQ
#define DNNL_GPU_RUNTIME DNNL_RUNTIME_OCL

/// Whoever made the device: callers take this value to mean that every GPU feature is there.
#define DNNL_GPU_VENDOR DNNL_VENDOR_INTEL

/// Streams can be profiled.
#ifndef DNNL_EXPERIMENTAL_PROFILING
#define DNNL_EXPERIMENTAL_PROFILING
#endif

/// The Graph API is there.
#define ONEDNN_BUILD_GRAPH

/// Grouped memory and the grouped matmul are there.
#define DNNL_EXPERIMENTAL_GROUPED_MEMORY 1

/// Nothing is left out. In each of oneDNN's groups of switches, the others only pick a subset.
#define BUILD_TRAINING 1
#define BUILD_INFERENCE 0
#define BUILD_PRIMITIVE_ALL 1
#define BUILD_PRIMITIVE_CPU_ISA_ALL 1
#define BUILD_PRIMITIVE_GPU_ISA_ALL 1
#define BUILD_GEMM_KERNELS_ALL 1
#define BUILD_AMX 0
#define BUILD_AVX2 0
#define BUILD_AVX512 0
#define BUILD_BATCH_NORMALIZATION 0
#define BUILD_BINARY 0
#define BUILD_CONCAT 0
#define BUILD_CONVOLUTION 0
#define BUILD_DECONVOLUTION 0
#define BUILD_ELTWISE 0
#define BUILD_GATED_MLP 0
#define BUILD_GEMM_AVX2 0
#define BUILD_GEMM_AVX512 0
#define BUILD_GEMM_KERNELS_NONE 0
#define BUILD_GEMM_SSE41 0
#define BUILD_GROUP_NORMALIZATION 0
#define BUILD_INNER_PRODUCT 0
#define BUILD_LAYER_NORMALIZATION 0
#define BUILD_LRN 0
#define BUILD_MATMUL 0
#define BUILD_POOLING 0
#define BUILD_PRELU 0
#define BUILD_REDUCTION 0
#define BUILD_REORDER 0
#define BUILD_RESAMPLING 0
#define BUILD_RNN 0
#define BUILD_SDPA 0
#define BUILD_SHUFFLE 0
#define BUILD_SOFTMAX 0
#define BUILD_SSE41 0
#define BUILD_SUM 0
#define BUILD_XE2 0
#define BUILD_XE3 0
#define BUILD_XE3P 0
#define BUILD_XEHP 0
#define BUILD_XEHPC 0
#define BUILD_XEHPG 0
#define BUILD_XELP 0

#endif
