// How a failed call becomes an exception.

#ifndef ONEAPI_DNNL_CPP_ERROR_HPP
#define ONEAPI_DNNL_CPP_ERROR_HPP

#include <cstdio>
#include <exception>
#include <mutex>
#include <string>
#include <unordered_set>

#include "anydnn.h"

#ifndef DNNL_ENABLE_EXCEPTIONS
#if defined(__cpp_exceptions) || defined(__EXCEPTIONS)
#define DNNL_ENABLE_EXCEPTIONS 1
#else
#define DNNL_ENABLE_EXCEPTIONS 0
#endif
#endif

#define DNNL_TRAP() __builtin_trap()

#if DNNL_ENABLE_EXCEPTIONS
#define DNNL_THROW_ERROR(status, message) throw ::dnnl::error(status, message)
#else
#define DNNL_THROW_ERROR(status, message)                                                          \
    ((void)(status), std::fprintf(stderr, "%s\n", message), DNNL_TRAP())
#endif

namespace dnnl {

/// Owns nothing, so that it has one layout in programs that mix these headers with oneDNN's.
struct error : std::exception {
    dnnl_status_t status;
    const char *message;

    error(dnnl_status_t code, const char *text) : status(code), message(text) {}
    const char *what() const noexcept override { return message; }

    /// Throws if a C call failed, with the library's sentence after `context`.
    static void wrap_c_api(dnnl_status_t code, const char *context);
};

/// What these headers share. It is no part of the API.
namespace glue {

/// A copy that lasts as long as the program, since callers keep `what()` past their handler.
inline const char *lasting(const std::string &sentence) {
    struct store {
        std::mutex lock;
        std::unordered_set<std::string> sentences;
    };
    static store &kept = *new store; // Never destroyed: a destructor may fail a call at exit.
    const size_t most = 10000;
    std::lock_guard<std::mutex> guard(kept.lock);
    if (kept.sentences.size() == most && !kept.sentences.count(sentence))
        return "a call failed: anydnn_last_error() has the cause";
    return kept.sentences.insert(sentence).first->c_str();
}

inline void check(dnnl_status_t code) {
    if (code != dnnl_success) DNNL_THROW_ERROR(code, lasting(anydnn_last_error()));
}

/// For what the library cannot see, such as the length of a vector.
inline void require(bool holds, const char *otherwise) {
    if (!holds) DNNL_THROW_ERROR(dnnl_invalid_arguments, otherwise);
}

} // namespace glue

inline void error::wrap_c_api(dnnl_status_t code, const char *context) {
    if (code == dnnl_success) return;
    DNNL_THROW_ERROR(code, glue::lasting(std::string(context) + ": " + anydnn_last_error()));
}

} // namespace dnnl

#endif
