/* Watches what reaches the OpenCL drivers, by hooking their dispatch tables. Unlike a layer, this
   works under every loader. */
#ifndef SPY_H
#define SPY_H

#include <CL/cl.h>
#include <stdatomic.h>

typedef struct {
    /* Programs created from source, and from a binary. */
    atomic_int sources, binaries;
    /* Kernels enqueued, and those of them on a queue other than `expected_queue`. */
    atomic_int launches, stray_launches;
    /* References taken less references given back, by the test and the library together. */
    atomic_int contexts, queues, buffers, programs, kernels, svm_allocations;

    cl_command_queue expected_queue;
    /* Lies to tell: platform i's devices are GPUs when bit i is set; the driver's version. */
    unsigned posing_as_gpu;
    const char *driver_version;
    /* Added to every kernel's count of parameters. */
    cl_uint extra_parameters;
    /* Each runs ahead of the driver. A status other than CL_SUCCESS fails the call with it. */
    cl_int (*before_build)(void), (*before_launch)(void), (*before_buffer)(size_t size);
} Spy;

extern Spy spy;

/* Call it before the library first uses OpenCL. */
void start_spying(void);

#endif
