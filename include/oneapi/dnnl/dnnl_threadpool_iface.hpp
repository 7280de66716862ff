// What a caller's pool of threads offers. anyDNN calls none of it.

#ifndef ONEAPI_DNNL_DNNL_THREADPOOL_IFACE_HPP
#define ONEAPI_DNNL_DNNL_THREADPOOL_IFACE_HPP

#include <cstdint>
#include <functional>

namespace dnnl {
namespace threadpool_interop {

struct threadpool_iface {
    virtual int get_num_threads() const = 0;
    virtual bool get_in_parallel() const = 0;
    virtual void parallel_for(int n, const std::function<void(int, int)> &fn) = 0;
    virtual uint64_t get_flags() const = 0;
    virtual void wait() = 0;
    virtual ~threadpool_iface() = default;

    /// A flag: `parallel_for` may return before its work is done.
    static constexpr uint64_t ASYNCHRONOUS = 1;
};

} // namespace threadpool_interop
} // namespace dnnl

#endif
