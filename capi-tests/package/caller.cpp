// Runs a matmul with a ReLU through the C++ headers, and reads the causes of refusals.
#include <cstring>
#include <iostream>

#include <dnnl.hpp>

using namespace dnnl;

static void expect(bool holds, const char *what) {
    if (holds) return;
    std::cerr << "expected " << what << '\n';
    std::exit(1);
}

static memory::desc matrix(memory::dim rows, memory::dim columns) {
    return {{rows, columns}, memory::data_type::f32, memory::format_tag::ab};
}

static void multiplies(const engine &gpu) {
    const float values[] = {1, -2, 3, 4}, want[] = {0, 0, 15, 10};
    const memory src(matrix(2, 2), gpu), dst(matrix(2, 2), gpu);
    void *mapped = src.map_data();
    std::memcpy(mapped, values, sizeof values);
    src.unmap_data(mapped);

    post_ops relu;
    relu.append_eltwise(algorithm::eltwise_relu, 0, 0);
    primitive_attr attr;
    attr.set_post_ops(relu);
    stream queue(gpu);
    matmul(matmul::primitive_desc(gpu, src.get_desc(), src.get_desc(), dst.get_desc(), attr))
        .execute(queue, {{DNNL_ARG_SRC, src}, {DNNL_ARG_WEIGHTS, src}, {DNNL_ARG_DST, dst}});
    queue.wait();

    float *got = dst.map_data<float>();
    expect(std::equal(want, want + 4, got), "the square of the matrix, without its negatives");
    dst.unmap_data(got);
}

static error refusal(const engine &gpu, memory::dim inner) {
    try {
        matmul::primitive_desc(gpu, matrix(2, inner), matrix(5, 2), matrix(2, 2));
    } catch (const error &thrown) {
        return thrown;
    }
    return error(dnnl_success, "");
}

static void explains(const engine &gpu) {
    const error first = refusal(gpu, 37);
    const std::string sentence = anydnn_last_error();
    std::cout << first.what() << '\n';
    expect(first.status == dnnl_invalid_arguments, "the status of a malformed matmul");
    expect(sentence == first.what() && std::strstr(first.what(), "37"), "the library's sentence");
    expect(std::strstr(refusal(gpu, 41).what(), "41"), "the next failure's own sentence");
    expect(sentence == first.what(), "a sentence to outlive its handler and later failures");
}

struct counted {
    static int destroyed;
    static void destructor(int *) { destroyed++; }
};
int counted::destroyed = 0;

static void owns() {
    int object;
    handle<int *, counted> owner(&object), weak(&object, true), copy = owner;
    expect(owner == weak, "handles of one object to be equal");
    weak.reset(nullptr);
    owner.reset(nullptr);
    expect(!owner && counted::destroyed == 0, "a copy to keep the object");
    copy = owner;
    expect(counted::destroyed == 1, "the last owner to destroy the object");
}

int main() {
    const engine gpu(engine::kind::gpu, 0);
    multiplies(gpu);
    explains(gpu);
    owns();
}
