// The enums that memory, attributes and primitives share.

#ifndef ONEAPI_DNNL_CPP_TYPES_HPP
#define ONEAPI_DNNL_CPP_TYPES_HPP

#include "oneapi/dnnl/dnnl_common.hpp"

namespace dnnl {

#include "oneapi/dnnl/cpp/enums/types.inc"

DNNL_DEFINE_BITMASK_OPS(normalization_flags)
DNNL_DEFINE_BITMASK_OPS(rnn_flags)

/// Throws unless the size is within the bounds. A negative `max_size` is no bound.
template <typename T>
void validate_container_size(const T &v, const char *error_message, int min_size = 1,
                             int max_size = -1) {
    const auto size = static_cast<long long>(v.size());
    glue::require(size >= min_size && (max_size < 0 || size <= max_size), error_message);
}

} // namespace dnnl

#endif
