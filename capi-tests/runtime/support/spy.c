#include "spy.h"

#include <string.h>

#include "check.h"
#include "layer.h"

Spy spy;

static Layer below;

/* The first parameters of a hook are named a, b, c and so on. */
#define NAMES_1 a
#define NAMES_2 a, b
#define NAMES_3 a, b, c
#define NAMES_4 a, b, c, d
#define NAMES_5 a, b, c, d, e
#define NAMES_6 a, b, c, d, e, f
#define NAMES_8 a, b, c, d, e, f, g, h
#define NAMES_9 a, b, c, d, e, f, g, h, i

typedef cl_command_queue Queue;
typedef const cl_event *Waits;

/* Functions that return a status: the name, what a success changes, and the parameters. */
#define CALLS(X)                                                                                   \
    X(clGetPlatformInfo, , 5, cl_platform_id a, cl_uint b, size_t c, void *d, size_t *e)           \
    X(clGetDeviceIDs, , 5, cl_platform_id a, cl_bitfield b, cl_uint c, cl_device_id *d,            \
      cl_uint *e)                                                                                  \
    QUERY(X, clGetDeviceInfo, cl_device_id)                                                        \
    QUERY(X, clGetContextInfo, cl_context)                                                         \
    QUERY(X, clGetCommandQueueInfo, Queue)                                                         \
    QUERY(X, clGetMemObjectInfo, cl_mem)                                                           \
    QUERY(X, clGetProgramInfo, cl_program)                                                         \
    QUERY(X, clGetKernelInfo, cl_kernel)                                                           \
    QUERY(X, clGetEventInfo, cl_event)                                                             \
    QUERY(X, clGetEventProfilingInfo, cl_event)                                                    \
    QUERY_OF(X, clGetProgramBuildInfo, cl_program, cl_device_id)                                   \
    QUERY_OF(X, clGetKernelWorkGroupInfo, cl_kernel, cl_device_id)                                 \
    QUERY_OF(X, clGetKernelArgInfo, cl_kernel, cl_uint)                                            \
    X(clRetainDevice, , 1, cl_device_id a)                                                         \
    X(clSetKernelArg, , 4, cl_kernel a, cl_uint b, size_t c, const void *d)                        \
    X(clSetKernelArgSVMPointer, , 3, cl_kernel a, cl_uint b, const void *c)                        \
    X(clFlush, , 1, Queue a)                                                                       \
    X(clFinish, , 1, Queue a)                                                                      \
    X(clEnqueueMarkerWithWaitList, EVENT(d), 4, Queue a, cl_uint b, Waits c, cl_event *d)          \
    X(clEnqueueBarrierWithWaitList, EVENT(d), 4, Queue a, cl_uint b, Waits c, cl_event *d)         \
    X(clEnqueueUnmapMemObject, EVENT(f);                                                           \
      spy.maps--, 6, Queue a, cl_mem b, void *c, cl_uint d, Waits e, cl_event *f)                  \
    TRANSFER(X, clEnqueueReadBuffer, void)                                                         \
    TRANSFER(X, clEnqueueWriteBuffer, const void)                                                  \
    X(clEnqueueCopyBuffer, EVENT(i), 9, Queue a, cl_mem b, cl_mem c, size_t d, size_t e, size_t f, \
      cl_uint g, Waits h, cl_event *i)                                                             \
    COPY(X, clEnqueueSVMMemcpy)                                                                    \
    FILL(X, clEnqueueSVMMemFill)

/* Functions that make an object: its type, then as above. The last parameter is left out. */
#define MAKERS(X)                                                                                  \
    X(cl_program, clCreateProgramWithSource, spy.sources++;                                        \
      spy.programs++, 4, cl_context a, cl_uint b, const char **c, const size_t *d)                 \
    X(cl_program, clCreateProgramWithBinary, spy.binaries++;                                       \
      spy.programs++, 6, cl_context a, cl_uint b, const cl_device_id *c, const size_t *d,          \
      const unsigned char **e, cl_int *f)                                                          \
    X(cl_kernel, clCreateKernel, spy.kernels++, 2, cl_program a, const char *b)                    \
    X(Queue, clCreateCommandQueue, spy.queues++, 3, cl_context a, cl_device_id b, cl_bitfield c)   \
    X(Queue, clCreateCommandQueueWithProperties, spy.queues++, 3, cl_context a, cl_device_id b,    \
      const cl_queue_properties *c)                                                                \
    X(cl_event, clCreateUserEvent, spy.events++, 1, cl_context a)                                  \
    X(void *, clEnqueueMapBuffer, EVENT(i); spy.maps++, 9, Queue a, cl_mem b, cl_bool c,           \
                                            cl_bitfield d, size_t e, size_t f, cl_uint g, Waits h, \
                                            cl_event * i)

#define COUNTED(X)                                                                                 \
    X(Context, cl_context, contexts)                                                               \
    X(CommandQueue, Queue, queues)                                                                 \
    X(MemObject, cl_mem, buffers)                                                                  \
    X(Program, cl_program, programs)                                                               \
    X(Kernel, cl_kernel, kernels)                                                                  \
    X(Event, cl_event, events)

/* Intel's USM, whose functions are asked for by name. */
#define USM_CALLS(X)                                                                               \
    QUERY_OF(X, clGetMemAllocInfoINTEL, cl_context, const void *)                                  \
    X(clSetKernelArgMemPointerINTEL, , 3, cl_kernel a, cl_uint b, const void *c)                   \
    COPY(X, clEnqueueMemcpyINTEL)                                                                  \
    FILL(X, clEnqueueMemFillINTEL)
#define USM_MAKERS(X)                                                                              \
    X(void *, clHostMemAllocINTEL, spy.svm_allocations++, 4, cl_context a, const cl_ulong *b,      \
      size_t c, cl_uint d)                                                                         \
    ALLOCATOR(X, clDeviceMemAllocINTEL)                                                            \
    ALLOCATOR(X, clSharedMemAllocINTEL)

#define EVENT(wanted) spy.events += wanted != NULL
#define TRANSFERRED(wanted, size)                                                                  \
    EVENT(wanted);                                                                                 \
    if (size > spy.largest_transfer) spy.largest_transfer = size
#define QUERY(X, name, type) X(name, , 5, type a, cl_uint b, size_t c, void *d, size_t *e)
#define QUERY_OF(X, name, type, part)                                                              \
    X(name, , 6, type a, part b, cl_uint c, size_t d, void *e, size_t *f)
#define TRANSFER(X, name, host)                                                                    \
    X(name, EVENT(i), 9, Queue a, cl_mem b, cl_bool c, size_t d, size_t e, host *f, cl_uint g,     \
      Waits h, cl_event *i)
#define COPY(X, name)                                                                              \
    X(name, TRANSFERRED(h, e), 8, Queue a, cl_bool b, void *c, const void *d, size_t e, cl_uint f, \
      Waits g, cl_event *h)
#define FILL(X, name)                                                                              \
    X(name, TRANSFERRED(h, e), 8, Queue a, void *b, const void *c, size_t d, size_t e, cl_uint f,  \
      Waits g, cl_event *h)
#define ALLOCATOR(X, name)                                                                         \
    X(void *, name, spy.svm_allocations++, 5, cl_context a, cl_device_id b, const cl_ulong *c,     \
      size_t d, cl_uint e)

static cl_int intercept(const char *name) {
    return spy.before_call ? spy.before_call(name) : CL_SUCCESS;
}

#define CALL_HOOK(real, name, change, count, ...)                                                  \
    static cl_int hook_##name(__VA_ARGS__) {                                                       \
        cl_int status = intercept(#name) ?: real(NAMES_##count);                                   \
        if (status == CL_SUCCESS) {                                                                \
            change;                                                                                \
        }                                                                                          \
        return status;                                                                             \
    }
#define MAKER_HOOK(real, type, name, change, count, ...)                                           \
    static type hook_##name(__VA_ARGS__, cl_int *status) {                                         \
        type made = fails(intercept(#name), status) ? NULL : real(NAMES_##count, status);          \
        if (made) {                                                                                \
            change;                                                                                \
        }                                                                                          \
        return made;                                                                               \
    }

static bool fails(cl_int failure, cl_int *status) {
    if (status) *status = failure;
    return failure != CL_SUCCESS;
}

#define DEFINE_CALL(name, ...) CALL_HOOK(BELOW(a).name, name, __VA_ARGS__)
#define DEFINE_MAKER(type, name, ...) MAKER_HOOK(BELOW(a).name, type, name, __VA_ARGS__)
#define DEFINE_COUNTED(Kind, type, counter)                                                        \
    DEFINE_CALL(clRetain##Kind, spy.counter++, 1, type a)                                          \
    static cl_int hook_clRelease##Kind(type a) {                                                   \
        spy.counter--;                                                                             \
        return BELOW(a).clRelease##Kind(a);                                                        \
    }
CALLS(DEFINE_CALL)
MAKERS(DEFINE_MAKER)
COUNTED(DEFINE_COUNTED)

#define REAL_USM(name) ((__typeof__(&hook_##name))real_##name)
#define DEFINE_USM_CALL(name, ...)                                                                 \
    static void *real_##name;                                                                      \
    CALL_HOOK(REAL_USM(name), name, __VA_ARGS__)
#define DEFINE_USM_MAKER(type, name, ...)                                                          \
    static void *real_##name;                                                                      \
    MAKER_HOOK(REAL_USM(name), type, name, __VA_ARGS__)
USM_CALLS(DEFINE_USM_CALL)
USM_MAKERS(DEFINE_USM_MAKER)

static void note_free(void) {
    if (spy.before_free) spy.before_free();
    spy.svm_allocations--;
}

static void *real_clMemBlockingFreeINTEL;

static cl_int hook_clMemBlockingFreeINTEL(cl_context context, void *pointer) {
    note_free();
    return REAL_USM(clMemBlockingFreeINTEL)(context, pointer);
}

/* NVIDIA's own makes a buffer that clCreateBuffer never sees. */
static void *real_clCreateBufferNV;

static cl_mem hook_clCreateBufferNV(cl_context context, cl_bitfield flags, cl_bitfield location,
                                    size_t size, void *host, cl_int *status) {
    if (fails(intercept("clCreateBufferNV"), status)) return NULL;
    cl_mem made = REAL_USM(clCreateBufferNV)(context, flags, location, size, host, status);
    spy.buffers += made != NULL;
    return made;
}

#define SWAP_CALL(function, ...)                                                                   \
    if (real && !strcmp(name, #function)) return real_##function = real, hook_##function;
#define SWAP_MAKER(type, ...) SWAP_CALL(__VA_ARGS__)

static void *hook_clGetExtensionFunctionAddressForPlatform(cl_platform_id platform,
                                                           const char *name) {
    void *real = BELOW(platform).clGetExtensionFunctionAddressForPlatform(platform, name);
    USM_CALLS(SWAP_CALL)
    USM_MAKERS(SWAP_MAKER)
    SWAP_CALL(clMemBlockingFreeINTEL)
    SWAP_CALL(clCreateBufferNV)
    return real;
}

static void *hook_clSVMAlloc(cl_context context, cl_bitfield flags, size_t size, cl_uint align) {
    if (intercept("clSVMAlloc")) return NULL;
    void *pointer = BELOW(context).clSVMAlloc(context, flags, size, align);
    spy.svm_allocations += pointer != NULL;
    return pointer;
}

static void hook_clSVMFree(cl_context context, void *pointer) {
    note_free();
    BELOW(context).clSVMFree(context, pointer);
}

static cl_context hook_clCreateContext(const cl_context_properties *properties, cl_uint count,
                                       const cl_device_id *devices,
                                       void (*notify)(const char *, const void *, size_t, void *),
                                       void *data, cl_int *status) {
    if (fails(intercept("clCreateContext"), status)) return NULL;
    spy.contexts++;
    static cl_context kept;
    if (!kept) {
        cl_context made =
            BELOW(devices[0]).clCreateContext(properties, count, devices, notify, data, status);
        if (!spy.reuses_context) return made;
        kept = made;
    }
    if (status) *status = CL_SUCCESS;
    BELOW(kept).clRetainContext(kept);
    return kept;
}

static cl_mem hook_clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                                  cl_int *status) {
    cl_int failure = spy.before_buffer ? spy.before_buffer(size) : intercept("clCreateBuffer");
    if (fails(failure, status)) return NULL;
    spy.buffers++;
    return BELOW(context).clCreateBuffer(context, flags, size, host, status);
}

static cl_int hook_clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                                  const char *options, void (*notify)(cl_program, void *),
                                  void *data) {
    spy.exact_builds += options && strstr(options, "-cl-fp32-correctly-rounded-divide-sqrt");
    cl_int status = spy.before_build ? spy.before_build() : intercept("clBuildProgram");
    return status ?: BELOW(program).clBuildProgram(program, count, devices, options, notify, data);
}

static cl_int hook_clEnqueueNDRangeKernel(Queue queue, cl_kernel kernel, cl_uint rank,
                                          const size_t *offset, const size_t *items,
                                          const size_t *group, cl_uint count, Waits after,
                                          cl_event *done) {
    spy.launches++;
    spy.stray_launches += queue != spy.expected_queue;
    cl_int status = spy.before_launch ? spy.before_launch() : intercept("clEnqueueNDRangeKernel");
    status = status
                 ?: BELOW(queue).clEnqueueNDRangeKernel(queue, kernel, rank, offset, items, group,
                                                        count, after, done);
    if (status == CL_SUCCESS) EVENT(done);
    return status;
}

static cl_int hook_clWaitForEvents(cl_uint count, Waits events) {
    return intercept("clWaitForEvents") ?: BELOW(events[0]).clWaitForEvents(count, events);
}

#define INSTALL_CALL(name, ...) HOOK(name);
#define INSTALL_MAKER(type, name, ...) HOOK(name);
#define INSTALL_COUNTED(Kind, ...) HOOK(clRetain##Kind), HOOK(clRelease##Kind);

static void install(cl_icd_dispatch *table) {
    CALLS(INSTALL_CALL)
    MAKERS(INSTALL_MAKER)
    COUNTED(INSTALL_COUNTED)
    HOOK(clGetExtensionFunctionAddressForPlatform);
    HOOK(clSVMAlloc);
    HOOK(clSVMFree);
    HOOK(clCreateContext);
    HOOK(clCreateBuffer);
    HOOK(clBuildProgram);
    HOOK(clEnqueueNDRangeKernel);
    HOOK(clWaitForEvents);
}

void start_spying(void) {
    start_lying();
    add_layer(below, install);
}

void check_held(const char *file, int line, int contexts, int queues) {
    const struct {
        const char *name;
        int held, wanted;
    } kinds[] = {
        {"contexts", spy.contexts, contexts},
        {"queues", spy.queues, queues},
        {"buffers", spy.buffers, 0},
        {"pointers", spy.svm_allocations, 0},
        {"programs", spy.programs, 0},
        {"kernels", spy.kernels, 0},
        {"events", spy.events, 0},
        {"maps", spy.maps, 0},
    };
    for (size_t i = 0; i < COUNT(kinds); i++) {
        check_equal(file, line, kinds[i].name, kinds[i].held, kinds[i].wanted);
    }
}
