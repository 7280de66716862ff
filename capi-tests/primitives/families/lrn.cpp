#include "harness/case.hpp"

namespace {

struct Lrn {
    int64_t size;
    float alpha, beta, k;
    bool across_channels;

    // For each element, the elements of its window. An even size reaches as far as the odd one
    // below.
    std::vector<Dims> windows(const Dims &dims) const {
        std::vector<Dims> all;
        for (int64_t element = 0; element < volume(dims); ++element) {
            Dims window{element};
            for (size_t axis = 1; axis < dims.size(); ++axis) {
                if ((axis == 1) != across_channels) continue;
                const int64_t stride = volume(dims, axis + 1), at = element / stride % dims[axis];
                Dims wider;
                for (int64_t step = -(size - 1) / 2; step <= (size - 1) / 2; ++step)
                    for (int64_t other : window)
                        if (at + step >= 0 && at + step < dims[axis])
                            wider.push_back(other + step * stride);
                window = wider;
            }
            all.push_back(window);
        }
        return all;
    }

    Num weight(const Dims &dims) const {
        return Num(alpha) / std::pow(size, across_channels ? 1 : dims.size() - 2);
    }

    // What is raised to the power -beta.
    Nums bases(const Tensor &src, const std::vector<Dims> &windows) const {
        Nums result;
        for (const Dims &window : windows) {
            Sum squares;
            for (int64_t other : window) squares += Num(src.values[other]) * src.values[other];
            result.push_back(k + weight(src.dims) * squares.total());
        }
        return result;
    }
};

Lrn add_forward_pass(Case &c) {
    c.prop = c.forward_prop();
    c.alg = c.cycle("alg", {dnnl_lrn_across_channels, dnnl_lrn_within_channel});
    const bool across = c.alg == dnnl_lrn_across_channels;
    const Lrn lrn{c.pick({1, 2, 3, 4, 5, 5}), c.pick({1e-4f, 0.5f, 2.f}),
                  c.pick({0.75f, 0.75f, 0.5f, 1.3f}), c.pick({1.f, 2.f}), across};
    const Dims &size = c.parameter("local_size", {lrn.size});
    c.note("alpha", lrn.alpha);
    c.note("beta", lrn.beta);
    c.note("k", lrn.k);
    const Dims dims =
        c.size == Size::small ? c.shape(across ? 2 : 3, 5) : Dims{c.by_size(0, 1, 8), 96, 27, 27};
    Tensor &src = c.input(SRC, dims, c.float_type());
    Tensor &dst = c.output(DST, dims, src.type);
    c.reference = [&src, &dst, lrn] {
        dst.want = lrn.bases(src, lrn.windows(src.dims));
        for (size_t i = 0; i < dst.want.size(); ++i)
            dst.want[i] = src.values[i] * pow(dst.want[i], -lrn.beta);
    };
    c.create = [lrn, &size](const Call &x) {
        return dnnl_lrn_forward_primitive_desc_create(x.pd, x.engine, x.prop, x.alg, x.md(SRC),
                                                      x.md(DST), size[0], lrn.alpha, lrn.beta,
                                                      lrn.k, x.attr);
    };
    return lrn;
}

void forward(Case &c) { add_forward_pass(c); }

void backward(Case &c) {
    Case &f = c.add_forward();
    const Lrn lrn = add_forward_pass(f);
    c.alg = f.alg;
    Tensor &src = c.input(f[SRC]);
    Tensor &diff_dst = c.input(DIFF_DST, src.dims, src.type, allow_any);
    Tensor &diff_src = c.output(DIFF_SRC, src.dims, src.type);
    c.reference = [&src, &diff_dst, &diff_src, lrn] {
        const auto windows = lrn.windows(src.dims);
        const Nums bases = lrn.bases(src, windows);
        Nums direct;
        for (size_t i = 0; i < bases.size(); ++i)
            direct.push_back(diff_dst.values[i] * pow(bases[i], -lrn.beta));
        for (size_t i = 0; i < bases.size(); ++i) {
            // Windows are symmetric: an element is in the windows of those in its own.
            Sum shared;
            for (int64_t other : windows[i])
                shared += direct[other] * src.values[other] / bases[other];
            diff_src.want.push_back(direct[i] - 2 * lrn.weight(src.dims) * lrn.beta *
                                                    src.values[i] * shared.total());
        }
    };
    c.create = [lrn, &size = c.parameter("local_size", {})](const Call &x) {
        return dnnl_lrn_backward_primitive_desc_create(x.pd, x.engine, x.alg, x.md(DIFF_SRC),
                                                       x.md(DIFF_DST), x.md(SRC), size[0],
                                                       lrn.alpha, lrn.beta, lrn.k, x.hint, x.attr);
    };
}

const Family families[] = {{"lrn", 8, 2, forward}, {"lrn_backward", 8, 2, backward}};

} // namespace
