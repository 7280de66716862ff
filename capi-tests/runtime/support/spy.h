/* A layer that counts what reaches the OpenCL drivers, fails calls on request, and tells lies. */
#ifndef SPY_H
#define SPY_H

#include <CL/cl.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    /* Programs created from source, and from a binary. */
    atomic_int sources, binaries;
    /* Builds that asked for correctly rounded division. */
    atomic_int exact_builds;
    /* Kernels enqueued, and those of them on a queue other than `expected_queue`. */
    atomic_int launches, stray_launches;
    /* The bytes of the largest copy or fill of USM or SVM. */
    atomic_size_t largest_transfer;
    /* References taken less references given back, by the test and the library together. */
    atomic_int contexts, queues, buffers, programs, kernels, events, maps;
    /* Of SVM, or of Intel's USM. */
    atomic_int svm_allocations;

    cl_command_queue expected_queue;
    /* Lies to tell: platform i's devices are GPUs when bit i is set; the driver's version. */
    unsigned fake_gpus;
    const char *driver_version;
    /* Every device is a CPU. */
    bool fakes_cpu;
    /* No device offers correctly rounded division. */
    bool lacks_exact_division;
    /* Every device has pointers as NVIDIA's do: coarse-grained SVM, and clCreateBufferNV. */
    bool fakes_nvidias_memory;
    /* A map of a buffer gives other memory than the buffer's own, of up to 4 KiB. */
    bool maps_a_copy;
    /* Every new context is the first one again, since a GPU takes a fifth of a second for each. */
    bool reuses_context;
    /* Added to every kernel's count of parameters. */
    cl_uint extra_parameters;
    /* Unless 0, no kernel takes a larger work-group. Added to every kernel's local memory. */
    size_t kernel_group_limit, extra_local_bytes;
    /* Each runs ahead of the driver. A status other than CL_SUCCESS fails the call with it. */
    cl_int (*before_build)(void), (*before_launch)(void), (*before_buffer)(size_t size);
    /* The same for every other call that the library makes, but for those that give things back. */
    cl_int (*before_call)(const char *name);
    /* Runs before SVM or USM is freed. */
    void (*before_free)(void);
} Spy;

extern Spy spy;

/* Call it before the library first uses OpenCL. */
void start_spying(void);
/* The part of that which only lies. */
void start_lying(void);

/* Once the primitive cache is emptied, nothing of OpenCL's is held, but for this many references to
   contexts and to queues. */
#define ONLY_HELD(contexts, queues)                                                                \
    (empty_primitive_cache(), check_held(__FILE__, __LINE__, contexts, queues))
void check_held(const char *file, int line, int contexts, int queues);

#endif
