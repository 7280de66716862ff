// Shared ownership of the library's objects, and calls of C functions with C++ arguments.

#ifndef ONEAPI_DNNL_CPP_HANDLE_HPP
#define ONEAPI_DNNL_CPP_HANDLE_HPP

#include <memory>
#include <type_traits>
#include <vector>

#include "oneapi/dnnl/cpp/error.hpp"

namespace dnnl {

/// A specialization has a static `destructor(T)`.
template <typename T> struct handle_traits {};

/// Copies share one object, which the last of them destroys. A weak handle never destroys it.
template <typename T, typename traits = handle_traits<T>> struct handle {
    handle() = default;
    explicit handle(T object, bool weak = false) { reset(object, weak); }

    void reset(T object, bool weak = false) {
        shared_ = weak || !object ? pointer(pointer(), object) : pointer(object, destroy());
    }
    T get(bool allow_empty = false) const {
        glue::require(allow_empty || shared_, "the handle is empty");
        return shared_.get();
    }

    explicit operator T() const { return shared_.get(); }
    explicit operator bool() const { return shared_ != nullptr; }
    bool operator==(const handle &other) const { return shared_ == other.shared_; }
    bool operator!=(const handle &other) const { return shared_ != other.shared_; }

protected:
    bool operator==(const T other) const { return shared_.get() == other; }
    bool operator!=(const T other) const { return shared_.get() != other; }

private:
    struct destroy {
        void operator()(T object) const { traits::destructor(object); }
    };
    using pointer = std::shared_ptr<typename std::remove_pointer<T>::type>;
    pointer shared_;
};

/// Says that `NAME_destroy` destroys a `NAME_t`.
#define ANYDNN_HANDLE_TRAITS(name)                                                                 \
    template <> struct handle_traits<name##_t> {                                                   \
        static dnnl_status_t destructor(name##_t object) { return name##_destroy(object); }        \
    }

namespace glue {

template <typename C, typename T>
typename std::enable_if<std::is_scalar<T>::value, C>::type to_c(T value) {
    return static_cast<C>(value);
}
template <typename C, typename T> C to_c(const std::vector<T> &values) { return values.data(); }
template <typename C, typename T, typename traits> C to_c(const handle<T, traits> &object) {
    return object.get();
}

/// Calls a C function, with each argument as the type of its parameter.
template <typename... Params, typename... Args>
dnnl_status_t status_of(dnnl_status_t (*function)(Params...), const Args &...args) {
    return function(to_c<Params>(args)...);
}

template <typename Function, typename... Args> void call(Function function, const Args &...args) {
    check(status_of(function, args...));
}

/// What a function writes through its first parameter. With `allow_empty`, a failure gives null.
template <typename T, typename... Params, typename... Args>
T make_or_empty(bool allow_empty, dnnl_status_t (*create)(T *, Params...), const Args &...args) {
    T made = T();
    const dnnl_status_t code = status_of(create, &made, args...);
    if (!allow_empty) check(code);
    return code == dnnl_success ? made : T();
}

template <typename T, typename... Params, typename... Args>
T make(dnnl_status_t (*create)(T *, Params...), const Args &...args) {
    return make_or_empty(false, create, args...);
}

/// What a function writes through its last parameter.
template <typename T, typename Function, typename... Args>
T fetch(Function function, const Args &...args) {
    T value = T();
    call(function, args..., &value);
    return value;
}

/// The same, or `absent` where the function has no answer.
template <typename T, typename Function, typename... Args>
T fetch_or(T absent, Function function, const Args &...args) {
    T value = absent;
    return status_of(function, args..., &value) == dnnl_success ? value : absent;
}

/// The array of a function that ends with a count and a buffer, and only counts if that is null.
template <typename T, typename Count, typename Function, typename... Args>
std::vector<T> fetch_all(Function function, const Args &...args) {
    Count count = 0;
    call(function, args..., &count, nullptr);
    std::vector<T> values(static_cast<size_t>(count));
    if (count) call(function, args..., &count, values.data());
    return values;
}

template <typename C, typename Handle>
std::vector<C> handles_of(const std::vector<Handle> &objects) {
    std::vector<C> handles;
    handles.reserve(objects.size());
    for (const Handle &object : objects) handles.push_back(object.get());
    return handles;
}

} // namespace glue
} // namespace dnnl

#endif
