/* Intel's USM functions, as `anydnn run` has a program find them. Where the driver has its own, the
   first cases run on those, which shows that they ask what the extension promises. */
#include <CL/cl_ext.h>
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

#include "spy.h"
#include "work.h"

static Gpu gpu;

static void *function(const char *name) {
    cl_platform_id platform;
    CL(clGetDeviceInfo(gpu.device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    return anydnn_ocl_get_extension_function_address(platform, name);
}

#define USM(name) ((__typeof__(&cl##name##INTEL))function("cl" #name "INTEL"))

/* As such programs start: with OpenCL, and no engine. */
static void set_up(void) {
    gpu.device = first_device();
    if (!function("clDeviceMemAllocINTEL")) check_skip("the device has no SVM");
    gpu.context = new_context(gpu.device);
    gpu.queue = new_queue(gpu.context, 0);
}

static void set_up_without_intels(void) {
    start_spying();
    spy.fakes_nvidias_memory = true;
    set_up();
}

static void open_engine(void) {
    OK(dnnl_ocl_interop_engine_create(&gpu.engine, gpu.device, gpu.context));
    OK(dnnl_ocl_interop_stream_create(&gpu.stream, gpu.engine, gpu.queue));
}

static void *allocate(cl_uint type, size_t size, cl_uint alignment) {
    cl_int status = 1;
    void *pointer =
        type == CL_MEM_TYPE_HOST_INTEL
            ? USM(HostMemAlloc)(gpu.context, NULL, size, alignment, &status)
            : (type == CL_MEM_TYPE_DEVICE_INTEL ? USM(DeviceMemAlloc) : USM(SharedMemAlloc))(
                  gpu.context, gpu.device, NULL, size, alignment, &status);
    CL(status);
    return pointer;
}

static uintptr_t info(const void *pointer, cl_uint what) {
    uintptr_t value = 0;
    size_t size = what == CL_MEM_ALLOC_TYPE_INTEL ? sizeof(cl_uint) : sizeof value;
    CL(USM(GetMemAllocInfo)(gpu.context, pointer, what, size, &value, NULL));
    return value;
}

#define FOR_EACH_TYPE(type)                                                                        \
    for (cl_uint type = CL_MEM_TYPE_HOST_INTEL;                                                    \
         type <= CL_MEM_TYPE_SHARED_INTEL && (check_row("type %#x", type), true); type++)

TEST(the_device_lists_the_extension_once_and_its_capabilities) {
    set_up();
    char list[16384], own[16384];
    size_t size, written;
    CL(anydnn_ocl_get_device_info(gpu.device, CL_DEVICE_EXTENSIONS, 0, NULL, &size));
    EQUAL(anydnn_ocl_get_device_info(gpu.device, CL_DEVICE_EXTENSIONS, size - 1, list, NULL),
          CL_INVALID_VALUE);
    CL(anydnn_ocl_get_device_info(gpu.device, CL_DEVICE_EXTENSIONS, size, list, &written));
    CHECK(written == size && strlen(list) + 1 == size);
    const char *name = "cl_intel_unified_shared_memory", *found = strstr(list, name);
    CHECK(found && !strstr(found + 1, "cl_intel_unified_shared_memory "));
    CL(clGetDeviceInfo(gpu.device, CL_DEVICE_EXTENSIONS, sizeof own, own, NULL));
    for (char *word = strtok(own, " "); word; word = strtok(NULL, " ")) CHECK(strstr(list, word));

    for (cl_uint what = CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL;
         what <= CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL; what++) {
        cl_bitfield bits;
        CL(anydnn_ocl_get_device_info(gpu.device, what, sizeof bits, &bits, NULL));
        CHECK(bits & CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL);
    }
    CL(anydnn_ocl_get_device_info(gpu.device, CL_DEVICE_NAME, sizeof list, list, NULL));
    CL(clGetDeviceInfo(gpu.device, CL_DEVICE_NAME, sizeof own, own, NULL));
    CHECK(!strcmp(list, own));
    EQUAL(anydnn_ocl_get_device_info(NULL, CL_DEVICE_EXTENSIONS, 0, NULL, &size),
          CL_INVALID_DEVICE);
    CHECK(!function("clNoSuchFunctionINTEL"));
    if (has_intel_usm(gpu.device)) {
        CHECK(function("clMemFreeINTEL") == extension_function(gpu.device, "clMemFreeINTEL"));
    }
}

TEST(an_allocation_is_described_from_first_byte_to_last) {
    set_up();
    EQUAL(info(&gpu, CL_MEM_ALLOC_TYPE_INTEL), CL_MEM_TYPE_UNKNOWN_INTEL);
    FOR_EACH_TYPE(type) {
        char *pointer = allocate(type, 1000, 64);
        EQUAL((uintptr_t)pointer % 64, 0);
        EQUAL(info(pointer + 999, CL_MEM_ALLOC_TYPE_INTEL), type);
        EQUAL(info(pointer + 999, CL_MEM_ALLOC_BASE_PTR_INTEL), (uintptr_t)pointer);
        EQUAL(info(pointer, CL_MEM_ALLOC_SIZE_INTEL), 1000);
        EQUAL(info(pointer, CL_MEM_ALLOC_DEVICE_INTEL),
              type == CL_MEM_TYPE_HOST_INTEL ? 0 : (uintptr_t)gpu.device);
        CL(USM(MemBlockingFree)(gpu.context, pointer));
        EQUAL(info(pointer, CL_MEM_ALLOC_TYPE_INTEL), CL_MEM_TYPE_UNKNOWN_INTEL);
    }
    open_engine();
    char *own = handle_of(new_memory(&gpu, VECTOR(8), LIBRARY_USM));
    EQUAL(info(own + 31, CL_MEM_ALLOC_TYPE_INTEL), CL_MEM_TYPE_DEVICE_INTEL);
    EQUAL(info(own + 31, CL_MEM_ALLOC_BASE_PTR_INTEL), (uintptr_t)own);
}

TEST(an_engine_knows_the_pointers_from_before_its_start_to_after_its_end) {
    set_up();
    float values[] = {1, 2, 3, 4};
    FOR_EACH_TYPE(type) {
        float *pointer = allocate(type, sizeof values, 0), read[4];
        CL(USM(EnqueueMemcpy)(gpu.queue, CL_FALSE, pointer, values, sizeof values, 0, NULL, NULL));
        open_engine();
        anydnn_usm_kind_t kind;
        OK(anydnn_usm_get_pointer_kind(gpu.engine, pointer + 3, &kind));
        EQUAL(kind, anydnn_usm_host + type - CL_MEM_TYPE_HOST_INTEL);
        REFUSED(IA, anydnn_usm_memcpy(gpu.stream, read, pointer + 1, sizeof read), "only 12");
        dnnl_memory_t memory = usm_memory(&gpu, VECTOR(4), pointer);
        dnnl_primitive_t linear = new_primitive(linear_pd(gpu.engine, VECTOR(4), 2));
        RUN(linear, gpu.stream, SRC_DST(memory, memory));
        OK(dnnl_primitive_destroy(linear));
        OK(dnnl_memory_destroy(memory));
        close_gpu(&gpu);
        CL(USM(EnqueueMemcpy)(gpu.queue, CL_TRUE, read, pointer, sizeof read, 0, NULL, NULL));
        CHECK(read[0] == 3 && read[3] == 9);
        CHECK(type == CL_MEM_TYPE_DEVICE_INTEL || pointer[3] == 9);
        CL(USM(MemFree)(gpu.context, pointer));
    }
}

static cl_kernel own_kernel(void) {
    const char *source = "kernel void next(global char *text) { text[get_global_id(0)]++; }";
    cl_program program = clCreateProgramWithSource(gpu.context, 1, &source, NULL, NULL);
    CL(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    return clCreateKernel(program, "next", NULL);
}

static void launch(cl_kernel kernel, const cl_event *gate, cl_event *end) {
    CL(anydnn_ocl_enqueue_kernel(gpu.queue, kernel, 1, NULL, &(size_t){2}, NULL, !!gate, gate, end));
}

TEST(a_programs_own_kernel_and_commands_follow_their_events) {
    set_up();
    cl_kernel kernel = own_kernel();
    FOR_EACH_TYPE(type) {
        char *text = allocate(type, 8, 0), read[9] = {0};
        cl_event gate = closed_gate(gpu.context), end;
        CL(USM(EnqueueMemset)(gpu.queue, text, '.', 8, 1, &gate, NULL));
        CL(USM(EnqueueMemFill)(gpu.queue, text + 2, "ab", 2, 4, 0, NULL, NULL));
        CL(USM(SetKernelArgMemPointer)(kernel, 0, text + 3));
        launch(kernel, NULL, NULL);
        CL(USM(EnqueueMemcpy)(gpu.queue, CL_FALSE, read, text, 8, 0, NULL, &end));
        check_held_back(gpu.queue);
        open_gate(gate);
        CL(clWaitForEvents(1, &end));
        CHECKF(!strcmp(read, "..acbb.."), "it reads %s", read);
        CL(USM(MemBlockingFree)(gpu.context, text));
    }
}

TEST(our_allocations_keep_any_alignment_and_leave_nothing_behind) {
    set_up_without_intels();
    FOR_EACH_TYPE(type) {
        char *pointer = allocate(type, 100, 1 << 16);
        cl_event end;
        EQUAL((uintptr_t)pointer % (1 << 16), 0);
        EQUAL(info(pointer + 100, CL_MEM_ALLOC_TYPE_INTEL), CL_MEM_TYPE_UNKNOWN_INTEL);
        CL(USM(EnqueueMemset)(gpu.queue, pointer, 1, 100, 0, NULL, NULL));
        CL(USM(EnqueueMigrateMem)(gpu.queue, pointer, 100, 0, 0, NULL, &end));
        CL(USM(EnqueueMemAdvise)(gpu.queue, pointer, 100, 0, 1, &end, NULL));
        CL(clReleaseEvent(end));
        CL(USM(MemFree)(gpu.context, pointer));
    }
    ONLY_HELD(1, 1);
}

static atomic_bool is_open;

static void *open_later(void *gate) {
    usleep(100000);
    is_open = true;
    open_gate(gate);
    return NULL;
}

static void check_gate_is_open(void) { CHECK(is_open); }

TEST(our_free_waits_for_a_queued_copy_or_kernel) {
    set_up_without_intels();
    spy.before_free = check_gate_is_open;
    cl_kernel kernel = own_kernel();
    enum { COPY, KERNEL, KERNEL_WITH_EVENT };
    for (int user = COPY; user <= KERNEL_WITH_EVENT; user++) {
        char *pointer = allocate(CL_MEM_TYPE_DEVICE_INTEL, 8, 0), read[8];
        cl_event gate = closed_gate(gpu.context), end;
        pthread_t opener;
        is_open = false;
        CL(USM(SetKernelArgMemPointer)(kernel, 0, pointer + 1));
        if (user == COPY) {
            CL(USM(EnqueueMemcpy)(gpu.queue, CL_FALSE, read, pointer + 1, 7, 1, &gate, NULL));
        } else {
            launch(kernel, &gate, user == KERNEL_WITH_EVENT ? &end : NULL);
        }
        pthread_create(&opener, NULL, open_later, gate);
        CL(USM(MemBlockingFree)(gpu.context, pointer));
        EQUAL(spy.svm_allocations, 0);
        pthread_join(opener, NULL);
        if (user == KERNEL_WITH_EVENT) CL(clReleaseEvent(end));
    }
}

TEST(our_functions_give_the_extensions_statuses) {
    set_up_without_intels();
    cl_int status;
#define FAILS(wanted, call) (status = 0, CHECK(!call), EQUAL(status, wanted))
    FAILS(CL_INVALID_CONTEXT, USM(HostMemAlloc)(NULL, NULL, 8, 0, &status));
    FAILS(CL_INVALID_DEVICE, USM(DeviceMemAlloc)(gpu.context, NULL, NULL, 8, 0, &status));
    FAILS(CL_INVALID_BUFFER_SIZE, USM(HostMemAlloc)(gpu.context, NULL, 0, 0, &status));
    FAILS(CL_INVALID_VALUE, USM(HostMemAlloc)(gpu.context, NULL, 8, 3, &status));
    FAILS(CL_OUT_OF_RESOURCES, USM(HostMemAlloc)(gpu.context, NULL, SIZE_MAX, 4096, &status));
    char *pointer = USM(SharedMemAlloc)(gpu.context, NULL, NULL, 16, 0, NULL);
    CHECK(pointer);
    EQUAL(USM(EnqueueMemcpy)(gpu.queue, CL_TRUE, pointer, pointer + 4, 8, 0, NULL, NULL),
          CL_MEM_COPY_OVERLAP);
    EQUAL(USM(EnqueueMemcpy)(gpu.queue, CL_TRUE, NULL, pointer, 8, 0, NULL, NULL), CL_INVALID_VALUE);
    EQUAL(USM(EnqueueMemset)(NULL, pointer, 0, 8, 0, NULL, NULL), CL_INVALID_COMMAND_QUEUE);
    EQUAL(USM(EnqueueMemset)(gpu.queue, pointer, 0, 8, 1, NULL, NULL), CL_INVALID_EVENT_WAIT_LIST);
    EQUAL(USM(EnqueueMemFill)(gpu.queue, pointer, "abc", 3, 6, 0, NULL, NULL), CL_INVALID_VALUE);
    EQUAL(USM(GetMemAllocInfo)(gpu.context, pointer, 0, 0, NULL, NULL), CL_INVALID_VALUE);
    EQUAL(USM(MemFree)(gpu.context, pointer + 1), CL_INVALID_VALUE);
    CL(USM(MemFree)(gpu.context, NULL));
    CL(USM(MemFree)(gpu.context, pointer));
    EQUAL(USM(MemFree)(gpu.context, pointer), CL_INVALID_VALUE);
}
