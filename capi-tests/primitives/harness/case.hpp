// A case: one problem, its data, how to create it and what it must compute.
// A file in families/ draws cases of one primitive and needs only this header.
#pragma once

#include <functional>
#include <initializer_list>
#include <list>
#include <optional>

#include "harness/attributes.hpp"
#include "harness/layout.hpp"
#include "reference/num.hpp"

enum class Size {
    small, // every type, layout and attribute, on awkward shapes
    fast,  // what the fast kernels take, at sizes that a CPU runs quickly
    large, // the same at a GPU's sizes
};

// The library is told that `axis` is longer: its first `period` positions come `count` times.
struct Stretch {
    int axis = 0;
    int64_t period = 0, count = 1;
};

// An execution argument. Its elements are kept in row-major order, whatever its layout.
struct Tensor {
    int arg = 0;
    bool is_output = false;
    Dims dims;
    Type type = f32;
    Layout layout;
    int runtime_mask = 0; // axes that the primitive's descriptor leaves open
    int shares_with = 0;  // the input that this output overwrites
    bool stochastic = false;
    Stretch stretch;

    Values values; // an input's; for an output, what it holds at first (none: poison)
    Nums want;     // an output's reference, before attributes apply
    Values got;    // an output's result from the last execution
    Dims offsets;  // where each element of that lay, which decides its random bits

    int rank() const { return dims.size(); }
    int64_t size() const { return volume(dims); }
    Dims declared_dims() const;
    // Rounds `exact` to the tensor's type.
    void assign(const Values &exact);
    void assign(const Nums &reference);
};

// What a family needs to call its `dnnl_*_primitive_desc_create`.
struct Call {
    dnnl_primitive_desc_t *pd;
    dnnl_engine_t engine;
    const_dnnl_primitive_attr_t attr;
    const_dnnl_primitive_desc_t hint;
    dnnl_prop_kind_t prop;
    dnnl_alg_kind_t alg;
    std::function<Md(int arg)> md; // null for a tensor that the case lacks
};

struct Parameter {
    std::string name;
    Dims values;
};

// Thrown to skip a case.
struct Skip {
    std::string reason;
};

// What a case is told to use where it would draw: src's dims, and the data's layout and type.
struct Given {
    Dims dims;
    dnnl_format_tag_t tag;
    Type type;
};

struct Device;
using Arguments = std::vector<dnnl_exec_arg_t>;
// Enqueues one execution.
using Launch = std::function<void(const Arguments &)>;

enum Any : bool { no_any, allow_any };

class Case {
public:
    Case(const std::string &family, Size size, uint64_t seed, int number);
    Case(const Case &) = delete;

    const std::string family;
    const Size size;
    const int number;
    dnnl_prop_kind_t prop = dnnl_prop_kind_undef;
    dnnl_alg_kind_t alg = dnnl_alg_kind_undef;
    std::list<Tensor> tensors;
    std::list<Parameter> parameters;
    Attributes attributes;
    std::function<dnnl_status_t(const Call &)> create;
    // In place of `create`, for a graph's partition.
    std::function<Launch(const Device &)> compile;
    // Sets `want` of each output from the inputs' current values.
    std::function<void()> reference;
    // A backward case's forward pass: its hint, the maker of its workspace, and the function
    // whose finite differences check `reference`.
    std::unique_ptr<Case> forward;

    // Data lies on a coarse grid, so that sums are exact and ties occur. Otherwise it fills the
    // mantissa, which shows a loss of precision.
    bool on_grid;
    bool is_empty; // a batch axis is to be 0
    // No argument is misaligned, which would pass over the kernel that the case is for.
    bool is_aligned = false;
    // Inputs hold NaN or infinities, and so does all that a kernel must not use.
    bool is_infected = false;
    // Inputs that meet zeros which a kernel may skip: padding, absent entries, or a flat slope.
    std::vector<int> meet_zeros;
    // One of those is infected, so what is not finite by the reference may yet be.
    bool may_stay_finite = false;
    // A sum is too long for the general tier, which gives it to one work-item.
    bool has_vast_sum = false;
    // Only anyDNN's documentation promises it, and upstream oneDNN may call it malformed.
    bool is_beyond_upstream = false;
    // How upstream oneDNN gets this case wrong; upstream_faults.cpp has the general rules.
    const char *upstream_fault = nullptr;
    // It has an f64 tensor, but no document promises f64 arithmetic.
    bool computes_in_f32 = false;
    // `reference` gives dst with the attributes applied.
    bool want_is_final = false;
    int executions = 1; // on a GPU engine; all must give the same bits
    std::string notes;
    std::optional<Given> given;

    // Random choices.
    int64_t range(int64_t low, int64_t high); // inclusive
    double uniform(double low, double high);
    bool one_in(int n) { return range(1, n) == 1; }
    template <class T> T pick(std::initializer_list<T> options) {
        return options.begin()[range(0, options.size() - 1)];
    }
    // Stratified choices: each `count` cases in a row take every option once, in an order that
    // depends on `name`. A name gives the same answer all through a case.
    int cycle(const char *name, int count) const;
    template <class T> T cycle(const char *name, std::initializer_list<T> options) const {
        return options.begin()[cycle(name, int(options.size()))];
    }
    template <class T> T by_size(T small, T fast, T large) const {
        return size == Size::small ? small : size == Size::fast ? fast : large;
    }

    // A shape for a memory-bound primitive. Past `small`, one axis is long.
    Dims shape(int min_rank, int max_rank);
    // The same, for a primitive to which oneDNN gives at most five axes.
    Dims shape_from(int min_rank);
    // Halves the longest axes until the volume is at most `limit`.
    static void shrink(Dims &dims, int64_t limit);
    // `dims` with some axes 1.
    Dims broadcast(const Dims &dims);
    // A layout in the case's style. Tensors of one rank mostly share it.
    Layout layout(int rank, Any any = no_any);
    Type float_type();
    dnnl_prop_kind_t forward_prop();

    // Inputs come filled. A four-bit tensor needs an axis of even extent.
    Tensor &input(int arg, const Dims &dims, Type type, Any any = no_any);
    Tensor &input(int arg, const Dims &dims, Type type, const Layout &layout);
    Tensor &input(const Tensor &of_forward);
    Tensor &output(int arg, const Dims &dims, Type type, Any any = allow_any);
    Tensor &output(int arg, const Dims &dims, Type type, const Layout &layout);
    // In some cases, makes `output` overwrite `input`.
    void maybe_in_place(Tensor &output, const Tensor &input);
    void fill(Tensor &tensor);
    void fill(Tensor &tensor, double low, double high);

    // Integers of the create call. Read them through the returned reference, since the
    // malformed variants of a case alter them. A backward pass shares its forward pass's.
    const Dims &parameter(const char *name, Dims values);
    void note(const char *name, double value);

    Case &add_forward();
    bool is_forward_of_backward() const { return is_hint_; }
    Tensor *find(int arg);
    Tensor &operator[](int arg);
    bool uses(Type type) const;
    bool is_stretched() const;
    std::string describe() const;

private:
    Layout draw_layout(int style, int rank);

    uint64_t seed_, stratum_seed_, state_;
    bool is_hint_ = false;
    std::vector<std::unique_ptr<Layout>> shared_layouts_;
};

std::string arg_name(int arg);
// Whether the caller gives this argument's descriptor, to the create call or a binary post-op.
bool is_described(int arg);

// Defining one of these registers it.
struct Family {
    // The counts are those of a default run; `large` takes the count of `fast`.
    Family(const char *name, int small_count, int fast_count, void (*draw)(Case &));
    // Cases with exact values, which `draw` tells apart by their number.
    Family(const char *name, int fixed_count, void (*draw)(Case &), const char *size = "fixed");
    static std::vector<const Family *> &all();
    static const Family &named(const std::string &name);
    int default_count(const std::string &size) const;

    std::string name, fixed_size;
    int small_count = 0, fast_count = 0, fixed_count = 0;
    void (*draw)(Case &);
};

constexpr int SRC = DNNL_ARG_SRC, SRC_1 = DNNL_ARG_SRC_1, SRC_2 = DNNL_ARG_SRC_2,
              DST = DNNL_ARG_DST, WEIGHTS = DNNL_ARG_WEIGHTS, BIAS = DNNL_ARG_BIAS,
              DIFF_SRC = DNNL_ARG_DIFF_SRC, DIFF_DST = DNNL_ARG_DIFF_DST,
              DIFF_WEIGHTS = DNNL_ARG_DIFF_WEIGHTS, DIFF_BIAS = DNNL_ARG_DIFF_BIAS,
              SCALES = DNNL_ARG_ATTR_SCALES, ZERO_POINTS = DNNL_ARG_ATTR_ZERO_POINTS;
