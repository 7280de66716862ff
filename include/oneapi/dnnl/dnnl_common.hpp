// The C++ API's errors, handles, engines and streams.

#ifndef ONEAPI_DNNL_DNNL_COMMON_HPP
#define ONEAPI_DNNL_DNNL_COMMON_HPP

// Callers count on getting these from here.
#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "oneapi/dnnl/cpp/handle.hpp"

#define ANYDNN_BITWISE(flags, op)                                                                  \
    inline flags operator op(flags a, flags b) {                                                   \
        return static_cast<flags>(static_cast<unsigned>(a) op static_cast<unsigned>(b));           \
    }                                                                                              \
    inline flags &operator op## = (flags & a, flags b) { return a = a op b; }

/// Gives an enum of flags its bitwise operators.
#define DNNL_DEFINE_BITMASK_OPS(flags)                                                             \
    ANYDNN_BITWISE(flags, |)                                                                       \
    ANYDNN_BITWISE(flags, &)                                                                       \
    ANYDNN_BITWISE(flags, ^)                                                                       \
    inline flags operator~(flags a) { return static_cast<flags>(~static_cast<unsigned>(a)); }

namespace dnnl {

#include "oneapi/dnnl/cpp/enums/common.inc"

ANYDNN_HANDLE_TRAITS(dnnl_engine);
ANYDNN_HANDLE_TRAITS(dnnl_stream);

/// A device, with a context on it.
struct engine : handle<dnnl_engine_t> {
#include "oneapi/dnnl/cpp/enums/engine.inc"

    using handle::handle;
    engine() = default;
    engine(kind akind, size_t index) : handle(glue::make(dnnl_engine_create, akind, index)) {}

    static size_t get_count(kind akind) {
        return dnnl_engine_get_count(static_cast<dnnl_engine_kind_t>(akind));
    }
    kind get_kind() const {
        return kind(glue::fetch<dnnl_engine_kind_t>(dnnl_engine_get_kind, *this));
    }
};

inline dnnl_engine_kind_t convert_to_c(engine::kind akind) {
    return static_cast<dnnl_engine_kind_t>(akind);
}

namespace glue {

/// The engine that a function lends through its last parameter.
template <typename Function, typename... Args>
engine lent_engine(Function function, const Args &...args) {
    return engine(fetch<dnnl_engine_t>(function, args...), true);
}

} // namespace glue

/// A queue of an engine's work.
struct stream : handle<dnnl_stream_t> {
#include "oneapi/dnnl/cpp/enums/stream.inc"

    using handle::handle;
    stream() = default;
    explicit stream(const engine &aengine, flags aflags = flags::default_flags)
        : handle(glue::make(dnnl_stream_create, aengine, aflags)) {}

    engine get_engine() const { return glue::lent_engine(dnnl_stream_get_engine, *this); }
    stream &wait() {
        glue::call(dnnl_stream_wait, *this);
        return *this;
    }
};

DNNL_DEFINE_BITMASK_OPS(stream::flags)

} // namespace dnnl

namespace oneapi {
namespace dnnl = ::dnnl;
}

#endif
