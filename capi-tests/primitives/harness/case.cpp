#include "harness/case.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "oneapi/dnnl/dnnl_debug.h"

namespace {

// SplitMix64: unlike the standard distributions, the same on every platform.
uint64_t next_random(uint64_t &state) {
    uint64_t z = state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

uint64_t mixed(uint64_t seed, const std::string &name, uint64_t number) {
    for (char letter : name) seed = next_random(seed) ^ letter;
    seed = next_random(seed) ^ number;
    return next_random(seed);
}

Dims permutation(int count, uint64_t &state) {
    Dims order(count);
    std::iota(order.begin(), order.end(), 0);
    for (int i = count; i > 1; --i) std::swap(order[i - 1], order[next_random(state) % i]);
    return order;
}

// Four-bit elements pair up along the innermost axis, and every other stride is whole bytes.
Layout paired(const Dims &dims, Layout layout) {
    Dims &order = layout.order;
    if (order.empty()) order = Layout::row_major(dims.size()).order;
    const auto even =
        std::find_if(order.rbegin(), order.rend(), [&](int axis) { return dims[axis] % 2 == 0; });
    if (even != order.rend()) std::rotate(order.rbegin(), even, even + 1);
    for (int64_t &slack : layout.slack) slack = (slack + 3) / 4 * 4;
    return layout;
}

enum Style { plain, channels_last, left_open, permuted, gapped, blocked, window, unrelated };

} // namespace

Dims Tensor::declared_dims() const {
    Dims declared = dims;
    if (stretch.period) declared[stretch.axis] += stretch.period * (stretch.count - 1);
    return declared;
}

void Tensor::assign(const Values &exact) {
    values = exact;
    for (double &value : values) value = round_to(type, value);
}

void Tensor::assign(const Nums &reference) {
    values.clear();
    for (Num number : reference) values.push_back(round_to(type, number.value));
}

Case::Case(const std::string &family, Size size, uint64_t seed, int number)
    : family(family), size(size), number(number), seed_(seed),
      stratum_seed_(mixed(seed, family, int(size))), state_(mixed(stratum_seed_, "", number)),
      shared_layouts_(DNNL_MAX_NDIMS + 1) {
    on_grid = cycle("grid", 2);
    is_empty = size == Size::small && cycle("empty", 16) == 0;
}

int64_t Case::range(int64_t low, int64_t high) {
    return low + int64_t(next_random(state_) % uint64_t(high - low + 1));
}

double Case::uniform(double low, double high) {
    return low + (high - low) * (next_random(state_) >> 11) * 0x1p-53;
}

int Case::cycle(const char *name, int count) const {
    uint64_t state = mixed(stratum_seed_, name, number / count);
    return permutation(count, state)[number % count];
}

void Case::shrink(Dims &dims, int64_t limit) {
    while (volume(dims) > limit) {
        int64_t &longest = *std::max_element(dims.begin(), dims.end());
        longest = (longest + 1) / 2;
    }
}

Dims Case::shape(int min_rank, int max_rank) {
    if (given) return given->dims;
    const int usual_rank = std::min(max_rank, size == Size::small ? 5 : 4);
    const bool deep = size == Size::small && max_rank > usual_rank && cycle("deep", 8) == 0;
    Dims dims(deep ? range(usual_rank + 1, max_rank) : range(min_rank, usual_rank));
    if (size == Size::small) {
        for (int64_t &dim : dims) dim = pick({1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33});
        shrink(dims, 3000);
        if (is_empty) dims[0] = 0;
        return dims;
    }
    for (int64_t &dim : dims) dim = pick({2, 3, 8, 14, 32, 56, 64, 65, 128, 256});
    const int64_t length = cycle("length", {64, 256, 768, 1000, 1024, 4096, 4099, 16384, 50257});
    const int64_t last = dims.size() - 1;
    const int64_t axis = pick<int64_t>({last, last, std::min<int64_t>(1, last), 0});
    dims[axis] = 1;
    shrink(dims, by_size(0, 1 << 17, 1 << 22) / length);
    dims[axis] = length;
    return dims;
}

Dims Case::shape_from(int min_rank) {
    const Dims dims = shape(min_rank, DNNL_MAX_NDIMS);
    is_beyond_upstream |= dims.size() > 5;
    return dims;
}

Dims Case::broadcast(const Dims &dims) {
    const int all = (1 << dims.size()) - 1, last = 1 << (dims.size() - 1);
    return masked(dims, pick({all, all, 0, 2, last, 3, int(range(0, all))}));
}

Layout Case::draw_layout(int style, int rank) {
    if (style == plain) return {};
    if (style == channels_last) return Layout::channels_last(rank);
    if (style == left_open) return one_in(2) ? Layout() : Layout::channels_last(rank);
    if (style == blocked) {
        const auto tags = blocked_tags(rank, pick({8, 16, 256}));
        if (!tags.empty()) {
            Layout layout = Layout::of(Layout::tagged);
            layout.tag = tags[range(0, tags.size() - 1)];
            if (rank == 4 && one_in(2)) layout.tag = pick({dnnl_aBcd8b, dnnl_aBcd16b});
            return layout;
        }
    }
    Layout layout = Layout::ordered(permutation(rank, state_));
    if (style == permuted) return layout;
    if (one_in(2)) std::sort(layout.order.begin(), layout.order.end());
    layout.kind = style == window ? Layout::submemory : Layout::strided;
    layout.slack.resize(rank);
    for (int i = 0; i < 2; ++i) layout.slack[range(0, rank - 1)] = pick({1, 2, 3, 8});
    return layout;
}

Layout Case::layout(int rank, Any any) {
    if (given && rank == int(given->dims.size())) {
        Layout layout = Layout::of(Layout::tagged);
        layout.tag = given->tag;
        return layout;
    }
    int style = size == Size::small
                    ? cycle("layout", {plain, channels_last, left_open, permuted, gapped, blocked,
                                       blocked, window, unrelated, unrelated})
                    : cycle("layout", {plain, channels_last, channels_last, left_open});
    const bool shared = style != unrelated;
    if (!shared) style = range(plain, window);
    if (style == left_open && any && !(size == Size::small && one_in(4)))
        return Layout::of(Layout::any);
    if (!shared) return draw_layout(style, rank);
    auto &layout = shared_layouts_[rank];
    if (!layout) layout = std::make_unique<Layout>(draw_layout(style, rank));
    return *layout;
}

Type Case::float_type() {
    if (given) return given->type;
    return size == Size::small ? cycle("float", {f32, f32, bf16, f16})
                               : cycle("float", {f32, bf16, f16});
}

dnnl_prop_kind_t Case::forward_prop() {
    return is_hint_ ? dnnl_forward_training
                    : cycle("prop", {dnnl_forward_training, dnnl_forward_inference});
}

Tensor &Case::output(int arg, const Dims &dims, Type type, const Layout &layout) {
    Tensor &tensor = tensors.emplace_back();
    tensor.arg = arg;
    tensor.is_output = true;
    tensor.dims = dims;
    tensor.type = type;
    tensor.layout = layout;
    if (!layout.slack.empty() && volume(dims) == 0) tensor.layout = Layout::ordered(layout.order);
    if (bits(type) == 4 && layout.kind <= Layout::submemory) tensor.layout = paired(dims, layout);
    return tensor;
}

Tensor &Case::output(int arg, const Dims &dims, Type type, Any any) {
    return output(arg, dims, type, layout(dims.size(), any));
}

Tensor &Case::input(int arg, const Dims &dims, Type type, const Layout &layout) {
    Tensor &tensor = output(arg, dims, type, layout);
    tensor.is_output = false;
    fill(tensor);
    return tensor;
}

Tensor &Case::input(int arg, const Dims &dims, Type type, Any any) {
    return input(arg, dims, type, layout(dims.size(), any));
}

Tensor &Case::input(const Tensor &of_forward) { return tensors.emplace_back(of_forward); }

void Case::maybe_in_place(Tensor &output, const Tensor &input) {
    if (cycle("in place", 4) != 0 || output.dims != input.dims || output.type != input.type ||
        input.layout.kind == Layout::any || is_hint_)
        return;
    output.layout = input.layout;
    output.shares_with = input.arg;
}

void Case::fill(Tensor &tensor) {
    const double low = lowest(tensor.type), high = highest(tensor.type);
    if (!is_integer(tensor.type)) return fill(tensor, -2, 2);
    const double limit = on_grid ? 4 : 1000;
    fill(tensor, std::max(low, -limit), std::min(high, limit));
}

void Case::fill(Tensor &tensor, double low, double high) {
    const double step = is_integer(tensor.type) ? 1 : on_grid ? 0.25 : 0;
    const int64_t first = step ? std::ceil(low / step) : 0,
                  last = step ? std::floor(high / step) : 0;
    tensor.values.resize(tensor.size());
    for (double &value : tensor.values)
        value = round_to(tensor.type, step ? range(first, last) * step : uniform(low, high));
}

const Dims &Case::parameter(const char *name, Dims values) {
    if (forward) return forward->parameter(name, values);
    for (const Parameter &known : parameters)
        if (known.name == name) return known.values;
    parameters.push_back({name, std::move(values)});
    return parameters.back().values;
}

void Case::note(const char *name, double value) {
    notes += std::string(" ") + name + "=" + text(value);
}

Case &Case::add_forward() {
    forward = std::make_unique<Case>(family, size, seed_, number);
    forward->is_hint_ = true;
    forward->given = given;
    forward->is_empty = is_empty;
    // The backward pass draws the same layouts for its own tensors, and other data.
    for (int rank = 1; rank <= DNNL_MAX_NDIMS; ++rank) {
        layout(rank);
        if (shared_layouts_[rank])
            forward->shared_layouts_[rank] = std::make_unique<Layout>(*shared_layouts_[rank]);
    }
    forward->state_ = next_random(state_);
    return *forward;
}

Tensor *Case::find(int arg) {
    for (Tensor &tensor : tensors)
        if (tensor.arg == arg) return &tensor;
    return nullptr;
}

Tensor &Case::operator[](int arg) {
    Tensor *tensor = find(arg);
    if (!tensor) throw std::logic_error("the case has no " + arg_name(arg));
    return *tensor;
}

bool Case::uses(Type type) const {
    for (const Tensor &tensor : tensors)
        if (tensor.type == type) return true;
    return false;
}

bool Case::is_stretched() const {
    return std::any_of(tensors.begin(), tensors.end(), [](auto &t) { return t.stretch.period; });
}

std::string Case::describe() const {
    std::string result = "   ";
    if (prop) result += std::string(" ") + dnnl_prop_kind2str(prop);
    if (alg) result += std::string(" ") + dnnl_alg_kind2str(alg);
    for (const Case *owner : {this, static_cast<const Case *>(forward.get())}) {
        if (!owner) continue;
        for (const Parameter &p : owner->parameters) result += " " + p.name + "=" + text(p.values);
        result += owner->notes;
    }
    result += attributes.describe();
    for (const Tensor &t : tensors) {
        result += "\n    " + arg_name(t.arg) + ": " + dnnl_dt2str(t.type) + " " +
                  text(t.declared_dims()) + " " + t.layout.name();
        if (t.runtime_mask) result += ", run-time axes mask " + std::to_string(t.runtime_mask);
        if (t.shares_with) result += ", in place of " + arg_name(t.shares_with);
        if (t.stochastic) result += ", stochastic rounding";
        if (!t.is_output && t.values.size() == 1) result += " = " + text(t.values[0]);
    }
    return result;
}

std::string arg_name(int arg) {
    const int post_op = arg / DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE;
    if (post_op)
        return "post-op " + std::to_string(post_op - 1) + " " +
               arg_name(arg % DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE);
    if (arg & DNNL_ARG_ATTR_POST_OP_DW)
        return "depthwise " + arg_name(arg ^ DNNL_ARG_ATTR_POST_OP_DW);
    if (arg & SCALES) return arg_name(arg ^ SCALES) + " scales";
    if (arg & ZERO_POINTS) return arg_name(arg ^ ZERO_POINTS) + " zero points";
    if (arg & DNNL_ARG_MULTIPLE_SRC) return "src " + std::to_string(arg ^ DNNL_ARG_MULTIPLE_SRC);
    switch (arg) {
    case SRC: return "src";
    case DST: return "dst";
    case WEIGHTS: return "weights";
    case BIAS: return "bias";
    case DNNL_ARG_MEAN: return "mean";
    case DNNL_ARG_VARIANCE: return "variance";
    case DNNL_ARG_SCALE: return "scale";
    case DNNL_ARG_SHIFT: return "shift";
    case DNNL_ARG_DIFF_SCALE: return "diff_scale";
    case DNNL_ARG_DIFF_SHIFT: return "diff_shift";
    case DNNL_ARG_WORKSPACE: return "workspace";
    case DNNL_ARG_SCRATCHPAD: return "scratchpad";
    case DNNL_ARG_ATTR_ROUNDING_SEED: return "rounding seed";
    case DNNL_ARG_ATTR_DROPOUT_MASK: return "dropout mask";
    case DNNL_ARG_ATTR_DROPOUT_SEED: return "dropout seed";
    case DNNL_ARG_ATTR_DROPOUT_OFFSET: return "dropout offset";
    case DNNL_ARG_ATTR_DROPOUT_PROBABILITY: return "dropout probability";
    case DNNL_ARG_ATTR_PRECOMPUTED_REDUCTIONS | SRC: return "src reductions";
    }
    if (arg >= DIFF_SRC && arg <= DIFF_BIAS) return "diff_" + arg_name(arg - (DIFF_SRC - SRC));
    for (int first : {WEIGHTS, DST, SRC})
        if (arg > first && arg < first + 4)
            return arg_name(first) + "_" + std::to_string(arg - first);
    return "argument " + std::to_string(arg);
}

bool is_described(int arg) {
    if (arg >= post_op_arg(0, 0)) return arg % post_op_arg(0, 0) <= SRC_2;
    return arg <= DNNL_ARG_DIFF_SHIFT ||
           (arg >= DNNL_ARG_MULTIPLE_SRC && arg < DNNL_ARG_MULTIPLE_DST);
}

Family::Family(const char *name, int small_count, int fast_count, void (*draw)(Case &))
    : name(name), small_count(small_count), fast_count(fast_count), draw(draw) {
    all().push_back(this);
}

Family::Family(const char *name, int fixed_count, void (*draw)(Case &), const char *size)
    : name(name), fixed_size(size), fixed_count(fixed_count), draw(draw) {
    all().push_back(this);
}

int Family::default_count(const std::string &size) const {
    if (fixed_count) return size == fixed_size ? fixed_count : 0;
    if (size == "fast" || size == "large") return fast_count;
    const bool is_primitive = name.find("attention") != 0;
    // A malformed case compiles nothing, so there can be many.
    return size == "small" ? small_count : size == "malformed" && is_primitive ? 200 : 0;
}

std::vector<const Family *> &Family::all() {
    static std::vector<const Family *> families;
    return families;
}

const Family &Family::named(const std::string &name) {
    return **std::find_if(all().begin(), all().end(), [&](auto *it) { return it->name == name; });
}
