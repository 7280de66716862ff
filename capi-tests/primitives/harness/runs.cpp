#include "harness/runs.hpp"

#include <CL/cl.h>

#include <algorithm>
#include <map>
#include <stdexcept>

namespace {

// It copies b to a, or sets the flag if they differ. A work-item takes one word of several runs.
const char *source = R"(
__kernel void runs(__global uint *a, ulong a_start, ulong a_step, ulong a_pitch,
                   __global uint *b, ulong b_start, ulong b_step, ulong b_pitch,
                   __global uint *flag, ulong flag_start, ulong words, ulong count, int copies) {
    const ulong word = get_global_id(0), line = get_global_id(2);
    a += a_start + line * a_pitch + word, b += b_start + line * b_pitch + word;
    for (ulong run = get_global_id(1); run < count && word < words; run += get_global_size(1))
        if (copies) a[run * a_step] = b[run * b_step];
        else if (a[run * a_step] != b[run * b_step]) flag[flag_start] = 1;
})";
constexpr size_t group_size = 128, max_stripes = 1 << 15;

void check(cl_int status) {
    if (status) throw std::runtime_error("the tests' own OpenCL call gave " + text(status));
}

cl_program build(cl_command_queue queue) {
    cl_context context = nullptr;
    check(clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, nullptr));
    cl_int status = 0;
    const cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, &status);
    check(clBuildProgram(program, 0, nullptr, "", nullptr, nullptr));
    return program;
}

// On NVIDIA, a parameter once set to SVM refuses buffers. So each pattern of them has its kernel.
cl_kernel kernel_for(cl_command_queue queue, const std::vector<bool> &are_usm) {
    static const cl_program program = build(queue);
    static std::map<std::vector<bool>, cl_kernel> kernels;
    cl_kernel &kernel = kernels[are_usm];
    cl_int status = 0;
    if (!kernel) kernel = clCreateKernel(program, "runs", &status);
    check(status);
    return kernel;
}

void enqueue(const Device &device, const Runs &runs, const Spacing &a, const Spacing &b,
             const Region *flag) {
    if (runs.bytes == 0) return;
    static const auto queue = cl_command_queue(device.queue());
    // NVIDIA's driver takes no null buffer.
    const Region &third = flag ? *flag : a.region;
    const cl_kernel kernel = kernel_for(queue, {a.region.is_usm, b.region.is_usm, third.is_usm});
    cl_uint index = 0;
    const auto pass = [&](auto value) {
        check(clSetKernelArg(kernel, index++, sizeof value, &value));
    };
    const auto pass_words = [&](size_t bytes) {
        if (bytes % 4) throw std::logic_error("a run does not lie in whole words");
        pass(cl_ulong(bytes / 4));
    };
    const auto pass_region = [&](const Region &region) {
        if (region.is_usm)
            check(clSetKernelArgSVMPointer(kernel, index++, region.handle));
        else
            pass(region.handle);
        pass_words(region.start);
    };
    for (const Spacing &side : {a, b})
        pass_region(side.region), pass_words(side.step), pass_words(side.pitch);
    pass_region(third);
    pass_words(runs.bytes), pass(cl_ulong(runs.count)), pass(cl_int(!flag));
    const size_t group[] = {group_size, 1, 1},
                 items[] = {(runs.bytes / 4 + group_size - 1) / group_size * group_size,
                            std::min(runs.count, max_stripes), runs.lines};
    check(clEnqueueNDRangeKernel(queue, kernel, 3, nullptr, items, group, 0, nullptr, nullptr));
}

} // namespace

void copy_runs(const Device &device, const Runs &runs, const Spacing &to, const Spacing &from) {
    enqueue(device, runs, to, from, nullptr);
}

Comparison::Comparison(const Device &device)
    : device_(device), flag_(device, make_desc({1}, s32, {}).md.get(), Bytes(4), false, 0) {}

void Comparison::add(const Runs &runs, const Spacing &a, const Spacing &b) {
    const Region flag = flag_.contents();
    enqueue(device_, runs, a, b, &flag);
}

bool Comparison::found_difference() const {
    CALL(dnnl_stream_wait, device_.stream);
    return flag_.read() != Bytes(4);
}
