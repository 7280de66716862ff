#include "harness/execute.hpp"

#include <algorithm>
#include <stdexcept>

#include "harness/repeat.hpp"
#include "harness/stretch.hpp"

namespace {

bool is_sparse(const Tensor &t) {
    return t.layout.kind == Layout::csr || t.layout.kind == Layout::coo;
}

// A library may keep int8 weights in a private format, which only its reorder can fill.
bool is_packed(const Tensor &t) {
    const int arg = t.arg & ~DNNL_ARG_ATTR_POST_OP_DW;
    return arg >= WEIGHTS && arg < BIAS && t.type == s8 && t.layout.kind == Layout::any && t.size();
}

Desc desc_of(const Tensor &t, const Dims &dims, int runtime_mask) {
    const int64_t zeros = is_sparse(t) ? std::count(t.values.begin(), t.values.end(), 0) : 0;
    return make_desc(dims, t.type, t.layout, runtime_mask, t.values.size() - zeros);
}

// The descriptor that a caller would make this argument's memory from.
Desc resolved_desc(const Tensor &t, PdRef pd) {
    if (t.layout.kind != Layout::any) return desc_of(t, t.dims, 0);
    const Md md = argument_md(pd, t.arg);
    if (query_dims(md) != t.dims || query<Type>(md, dnnl_query_data_type) != t.type ||
        query<dnnl_format_kind_t>(md, dnnl_query_format_kind) != dnnl_blocked)
        throw std::runtime_error("`any` did not resolve to a blocked layout of its shape and type");
    return copy_desc(md);
}

Bytes encoded(Type type, const Values &values) {
    Bytes bytes((values.size() * bits(type) + 7) / 8);
    for (size_t i = 0; i < values.size(); ++i) store(type, bytes.data(), i, values[i]);
    return bytes;
}

std::vector<Bytes> sparse_buffers(const Tensor &t) {
    Values values, rows, columns, row_starts{0};
    for (int64_t row = 0; row < t.dims[0]; ++row) {
        for (int64_t column = 0; column < t.dims[1]; ++column) {
            const double value = t.values[row * t.dims[1] + column];
            if (value == 0) continue;
            values.push_back(value);
            rows.push_back(row);
            columns.push_back(column);
        }
        row_starts.push_back(values.size());
    }
    const bool csr = t.layout.kind == Layout::csr;
    return {encoded(t.type, values), encoded(s32, csr ? columns : rows),
            encoded(s32, csr ? row_starts : columns)};
}

// NaN where the type has one. For an integer, a value that few results have.
uint8_t poison(Type type) { return is_integer(type) ? 0x5b : 0xff; }

// A tensor in the library's memory.
struct Bound {
    Tensor *tensor;
    Placement placement;
    Bytes before;
    Guarded storage;
};

Bytes initial_bytes(const Tensor &t, size_t size, const Placement &placement, bool is_infected) {
    for (const Dims *offsets : {&placement.elements, &placement.padding})
        for (int64_t offset : *offsets)
            if (offset < 0 || size_t(offset) * bits(t.type) >= size * 8)
                throw std::runtime_error("an element lies outside the descriptor's size");
    Bytes bytes(size, poison(t.type));
    if (t.values.empty()) return bytes;
    for (size_t i = 0; i < t.values.size(); ++i)
        store(t.type, bytes.data(), placement.elements[i], t.values[i]);
    if (is_infected) return bytes;
    for (int64_t offset : placement.padding) store(t.type, bytes.data(), offset, 0);
    return bytes;
}

void read_output(Tensor &t, const Bound &bound, const Bytes &after) {
    Bytes untouched = bound.before;
    t.got.clear();
    t.offsets = bound.placement.elements;
    for (int64_t offset : bound.placement.elements) {
        t.got.push_back(load(t.type, after.data(), offset));
        copy_element(t.type, untouched.data(), after.data(), offset);
    }
    for (int64_t offset : bound.placement.padding) {
        if (load(t.type, after.data(), offset) != 0)
            throw std::runtime_error("the padding at offset " + std::to_string(offset) + " holds " +
                                     text(load(t.type, after.data(), offset)));
        copy_element(t.type, untouched.data(), after.data(), offset);
    }
    // The spare half of the last byte belongs to no one.
    const size_t count = t.got.size() + bound.placement.padding.size();
    if (bits(t.type) == 4 && count + 1 == 2 * after.size())
        copy_element(t.type, untouched.data(), after.data(), count);
    const auto changed = std::mismatch(after.begin(), after.end(), untouched.begin()).first;
    if (changed != after.end())
        throw std::runtime_error("byte " + std::to_string(changed - after.begin()) +
                                 " was written, in a gap between elements");
}

template <class Body> void about(int arg, Body body) try {
    body();
} catch (const std::runtime_error &error) {
    throw std::runtime_error(arg_name(arg) + ": " + error.what());
}

class Execution {
public:
    Execution(Case &c, const Device &device, PdRef pd)
        : case_(c), device_(device), pd_(pd),
          launch_(pd ? launch_of(device, pd) : c.compile(device)) {}

    void bind(Tensor &t) {
        if (t.shares_with) {
            for (Bound &bound : bound_)
                if (bound.tensor->arg == t.shares_with) {
                    bound.tensor = &t;
                    args_.push_back({t.arg, bound.storage.memory()});
                }
            return;
        }
        if (is_packed(t)) return pack(t);
        const bool is_grouped = t.layout.kind == Layout::grouped;
        const Desc desc = is_grouped ? make_desc(t.dims, t.type, Layout::ordered(t.layout.order))
                                     : resolved_desc(t, pd_);
        const Md md = desc.md.get();
        if (t.layout.kind == Layout::host_scalar || is_sparse(t)) {
            unguarded_.push_back(is_sparse(t) ? make_sparse(device_, md, sparse_buffers(t))
                                              : make_host_scalar(md, encoded(t.type, t.values)));
            args_.push_back({t.arg, unguarded_.back().get()});
            return;
        }
        Placement placement = place(md);
        Bytes bytes = initial_bytes(t, desc.bytes, placement, case_.is_infected);
        Guarded storage = allocate(t.arg, md, bytes, (bits(t.type) + 7) / 8);
        bound_.push_back({&t, std::move(placement), std::move(bytes), std::move(storage)});
        if (is_grouped) add_offsets(t);
    }

    // Memory whose contents are the library's business. It starts as junk unless given.
    std::unique_ptr<Guarded> bind_opaque(int arg, Bytes contents, size_t alignment) {
        if (!pd_) return nullptr;
        const Md md = argument_md(pd_, arg);
        const size_t size = dnnl_memory_desc_get_size(md);
        if (query_dims(md).empty()) return nullptr;
        if (!contents.empty() && contents.size() != size)
            throw std::runtime_error("the workspace's size differs from the forward pass's");
        contents.resize(size, 0xff);
        return std::make_unique<Guarded>(allocate(arg, md, contents, alignment));
    }

    void run(const Guarded *scratchpad) {
        launch(scratchpad);
        for (const Bound &bound : bound_)
            about(bound.tensor->arg, [&] {
                const Bytes after = bound.storage.read();
                if (bound.tensor->is_output)
                    read_output(*bound.tensor, bound, after);
                else if (after != bound.before)
                    throw std::runtime_error("the input was written");
            });
    }

private:
    void launch(const Guarded *scratchpad) {
        std::vector<std::pair<const Tensor *, Stretched>> stretched;
        std::vector<Words> outputs, scratch;
        for (const Bound &bound : bound_) {
            Words words = bound.storage.words();
            if (bound.tensor->stretch.period) {
                const Stretched whole(device_, *bound.tensor, bound.storage);
                for (dnnl_exec_arg_t &arg : args_)
                    if (arg.memory == bound.storage.memory()) arg.memory = whole.memory();
                words = whole.words();
                stretched.emplace_back(bound.tensor, whole);
            }
            if (bound.tensor->is_output) outputs.push_back(words);
        }
        if (scratchpad) scratch.push_back(scratchpad->words());
        if (case_.executions > 1 && device_.kind == dnnl_gpu)
            repeat(device_, case_.executions, outputs, scratch, [&] { launch_(args_); });
        else
            launch_(args_);
        CALL(dnnl_stream_wait, device_.stream);
        for (const auto &pair : stretched)
            if (pair.first->is_output) about(pair.first->arg, [&] { pair.second.collect(); });
    }

    // Makes the tensor that was bound last a grouped one. Its offsets are an input of their own.
    void add_offsets(const Tensor &t) {
        const Guarded &values = bound_.back().storage;
        Tensor &ends = offsets_.emplace_back();
        ends.arg = t.arg;
        const Bytes bytes = encoded(s32, Values(t.layout.ends.begin(), t.layout.ends.end()));
        const Desc flat = make_desc({int64_t(t.layout.ends.size())}, s32, {});
        // As where a caller's array has a leading zero.
        Guarded storage(device_, flat.md.get(), bytes, values.contents().is_usm, sizeof(int32_t));
        const Desc whole = desc_of(t, t.dims, 0);
        unguarded_.push_back(make_grouped(device_, whole.md.get(), values, storage));
        args_.back().memory = unguarded_.back().get();
        bound_.push_back({&ends, {}, bytes, std::move(storage)});
    }

    void pack(Tensor &t) {
        const Desc plain = make_desc(t.dims, t.type, {});
        const Md md = argument_md(pd_, t.arg);
        const Guarded from(device_, plain.md.get(), encoded(t.type, t.values), false, 0);
        Guarded to = allocate(t.arg, md, Bytes(dnnl_memory_desc_get_size(md), poison(t.type)), 1);
        dnnl_primitive_desc_t reorder = nullptr;
        CALL(dnnl_reorder_primitive_desc_create, &reorder, plain.md.get(), device_.engine, md,
             device_.engine, make_packing_attr(case_).get());
        const Pd owner(reorder, dnnl_primitive_desc_destroy);
        launch_of(device_, reorder)({{SRC, from.memory()}, {DST, to.memory()}});
        CALL(dnnl_stream_wait, device_.stream);
        bound_.push_back({&t, {}, to.read(), std::move(to)});
    }

    Guarded allocate(int arg, Md md, const Bytes &contents, size_t alignment) {
        const bool as_usm = device_.storage == StorageKind::mixed
                                ? case_.cycle(arg_name(arg).c_str(), 2) == 0
                                : device_.storage == StorageKind::usm;
        const bool misaligned =
            case_.cycle("misaligned", 6) == 0 && !case_.is_stretched() && !case_.is_aligned;
        // A graph's tensors are pointers.
        Guarded storage(device_, md, contents, as_usm || !pd_, misaligned ? alignment : 0);
        args_.push_back({arg, storage.memory()});
        return storage;
    }

    Case &case_;
    const Device &device_;
    PdRef pd_;
    Launch launch_;
    Arguments args_;
    std::list<Bound> bound_;
    std::list<Tensor> offsets_;
    std::vector<Memory> unguarded_;
};

} // namespace

Pd create_pd(Case &c, const Device &device, PdRef hint, dnnl_status_t &status) {
    const auto attr = make_attr(c);
    std::vector<Desc> descs;
    const auto md = [&](int arg) -> Md {
        const Tensor *tensor = c.find(arg);
        if (tensor)
            descs.push_back(desc_of(*tensor, tensor->declared_dims(), tensor->runtime_mask));
        return tensor ? descs.back().md.get() : nullptr;
    };
    dnnl_primitive_desc_t pd = nullptr;
    status = c.create({&pd, device.engine, attr.get(), hint, c.prop, c.alg, md});
    return status == dnnl_success ? Pd(pd, dnnl_primitive_desc_destroy) : nullptr;
}

std::string implementation_name(PdRef pd) {
    const char *name = nullptr;
    CALL(dnnl_primitive_desc_query, pd, dnnl_query_impl_info_str, 0, &name);
    return name;
}

dnnl_primitive_kind_t primitive_kind(PdRef pd) {
    dnnl_primitive_kind_t kind = dnnl_undefined_primitive;
    CALL(dnnl_primitive_desc_query, pd, dnnl_query_primitive_kind, 0, &kind);
    return kind;
}

Md argument_md(PdRef pd, int arg) {
    Md md = nullptr;
    CALL(dnnl_primitive_desc_query, pd, dnnl_query_exec_arg_md, arg, &md);
    return md;
}

Launch launch_of(const Device &device, PdRef pd) {
    dnnl_primitive_t primitive = nullptr;
    CALL(dnnl_primitive_create, &primitive, pd);
    const std::shared_ptr<dnnl_primitive> owner(primitive, dnnl_primitive_destroy);
    return [&device, owner](const Arguments &args) {
        CALL(dnnl_primitive_execute, owner.get(), device.stream, args.size(), args.data());
    };
}

void execute(Case &c, const Device &device, PdRef pd, Bytes &workspace) {
    Execution execution(c, device, pd);
    for (bool overwriting : {false, true})
        for (Tensor &t : c.tensors)
            if ((t.shares_with != 0) == overwriting) about(t.arg, [&] { execution.bind(t); });
    const auto kept =
        execution.bind_opaque(DNNL_ARG_WORKSPACE, c.forward ? workspace : Bytes(), sizeof(float));
    const auto scratchpad = execution.bind_opaque(DNNL_ARG_SCRATCHPAD, {}, 1);
    execution.run(scratchpad.get());
    if (scratchpad) about(DNNL_ARG_SCRATCHPAD, [&] { scratchpad->read(); });
    if (kept)
        about(DNNL_ARG_WORKSPACE, [&] {
            Bytes after = kept->read();
            if (!c.forward) workspace.swap(after);
        });
}
