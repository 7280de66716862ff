// What every primitive can do.

#ifndef ONEAPI_DNNL_CPP_PRIMITIVE_HPP
#define ONEAPI_DNNL_CPP_PRIMITIVE_HPP

#include "oneapi/dnnl/cpp/memory.hpp"

namespace dnnl {

ANYDNN_HANDLE_TRAITS(dnnl_primitive);

struct primitive_desc;

namespace glue {

/// With `allow_empty`, an empty memory stands for an absent argument.
inline std::vector<dnnl_exec_arg_t> exec_args(const std::unordered_map<int, memory> &args,
                                              bool allow_empty) {
    std::vector<dnnl_exec_arg_t> listed;
    listed.reserve(args.size());
    for (const auto &arg : args) listed.push_back({arg.first, arg.second.get(allow_empty)});
    return listed;
}

} // namespace glue

/// A problem, compiled for an engine.
struct primitive : handle<dnnl_primitive_t> {
#include "oneapi/dnnl/cpp/enums/primitive.inc"

    using handle::handle;
    primitive() = default;
    primitive(const_dnnl_primitive_desc_t pd) : handle(glue::make(dnnl_primitive_create, pd)) {}
    primitive(const_dnnl_primitive_desc_t pd, const std::vector<uint8_t> &cache_blob)
        : handle(glue::make(dnnl_primitive_create_from_cache_blob, pd, cache_blob.size(),
                            cache_blob)) {}
    inline primitive(const primitive_desc &pd);
    inline primitive(const primitive_desc &pd, const std::vector<uint8_t> &cache_blob);

    const_dnnl_primitive_desc_t get_primitive_desc() const {
        return glue::fetch<const_dnnl_primitive_desc_t>(dnnl_primitive_get_primitive_desc, *this);
    }
    kind get_kind() const {
        return glue::fetch<kind>(dnnl_primitive_desc_query, get_primitive_desc(),
                                 query::primitive_kind, 0);
    }
    std::vector<uint8_t> get_cache_blob() const {
        return glue::fetch_all<uint8_t, size_t>(dnnl_primitive_get_cache_blob, *this);
    }

    /// The keys of `args` are `DNNL_ARG_*`.
    void execute(const stream &astream, const std::unordered_map<int, memory> &args) const {
        glue::call(dnnl_primitive_execute, *this, astream, args.size(),
                   glue::exec_args(args, true));
    }
};

inline dnnl_primitive_kind_t convert_to_c(primitive::kind akind) {
    return static_cast<dnnl_primitive_kind_t>(akind);
}

/// The constructors of a primitive that has its own `primitive_desc`.
#define ANYDNN_PRIMITIVE(name)                                                                     \
    name() = default;                                                                              \
    name(const primitive_desc &pd) : primitive(pd.get()) {}                                        \
    name(const primitive_desc &pd, const std::vector<uint8_t> &cache_blob)                         \
        : primitive(pd.get(), cache_blob) {}

} // namespace dnnl

#endif
