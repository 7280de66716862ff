// A tensor of more than 2^31 elements, where 32-bit offsets wrap.
#include <algorithm>
#include <stdexcept>

#include "harness/execute.hpp"

namespace {

constexpr int64_t rows = (1 << 21) + 1, columns = 1024, last_row = (rows - 1) * columns;
// As f16.
constexpr uint16_t minus_infinity = 0xfc00, one = 0x3c00, one_in_1024 = 0x1400, poison = 0xffff;

Memory allocate(const Device &device, Md md) {
    dnnl_memory_t memory = nullptr;
    const dnnl_status_t status =
        dnnl_memory_create(&memory, md, device.engine, DNNL_MEMORY_ALLOCATE);
    if (status == dnnl_out_of_memory) throw Skip{"the device cannot hold 4 GiB twice"};
    require(status, "dnnl_memory_create");
    return {memory, dnnl_memory_destroy};
}

template <class Use> void with_halves(const Memory &memory, Use use) {
    with_mapped(memory.get(), 0, [&](uint8_t *data) { use(reinterpret_cast<uint16_t *>(data)); });
}

void run(const Device &device, PdRef pd) {
    const Memory src = allocate(device, argument_md(pd, SRC)),
                 dst = allocate(device, argument_md(pd, DST));
    with_halves(src, [](uint16_t *data) {
        std::fill_n(data, last_row + 1, 0);
        std::fill_n(data + last_row + 1, columns - 1, minus_infinity);
    });
    with_halves(dst, [](uint16_t *data) { std::fill_n(data, rows * columns, poison); });
    execute_and_wait(device, pd, {{SRC, src.get()}, {DST, dst.get()}});
    int64_t right = 0;
    with_halves(dst, [&](uint16_t *data) {
        right = std::count(data, data + last_row, one_in_1024) + (data[last_row] == one) +
                std::count(data + last_row + 1, data + rows * columns, 0);
    });
    if (right != rows * columns)
        throw std::runtime_error(std::to_string(rows * columns - right) + " elements are wrong");
}

void draw(Case &c) {
    c.run_unguarded = run;
    c.create = [](const Call &x) {
        const Desc data = make_desc({rows, columns}, f16, {});
        return dnnl_softmax_forward_primitive_desc_create(x.pd, x.engine, dnnl_forward_inference,
                                                          dnnl_softmax_accurate, data.md.get(),
                                                          data.md.get(), 1, nullptr);
    };
}

const Family family("softmax_past_32_bits", 1, draw, "huge");

} // namespace
