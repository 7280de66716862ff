// Prints all that the C++ API can tell of a value.
#pragma once

#include <iostream>

#include <oneapi/dnnl/dnnl_graph_ocl.hpp>
#include <oneapi/dnnl/dnnl_threadpool.hpp>

using namespace dnnl;

template <class T> typename std::enable_if<std::is_arithmetic<T>::value>::type show(T value) {
    std::cout << ' ' << +value;
}
template <class T> typename std::enable_if<std::is_enum<T>::value>::type show(T value) {
    show(static_cast<int>(value));
}
inline void show(const memory::desc &md);
inline void show(const graph::logical_tensor &tensor);
template <class T> void show(const std::vector<T> &values) {
    std::cout << " [";
    for (const T &value : values) show(value);
    std::cout << " ]";
}
template <class A, class B, class... Rest> void show(const A &a, const B &b, const Rest &...rest) {
    show(a);
    show(b, rest...);
}

inline void show(const memory::desc &md) {
    if (!md) return show(-1);
    show(md.get_dims(), md.get_data_type(), md.get_format_kind(), md.get_strides(), md.get_size());
    show(md.get_padded_dims(), md.get_padded_offsets(), md.get_submemory_offset(), md.is_zero());
    show(md.get_inner_blks(), md.get_inner_idxs(), md.get_num_handles(), md.get_nnz(),
         md.get_sparse_encoding());
}

inline void show(const graph::logical_tensor &tensor) {
    show(tensor.get_id(), tensor.get_data_type(), tensor.get_layout_type(),
         tensor.get_property_type());
    show(tensor.get_dims(), tensor.get_strides(), tensor.get_mem_size());
}

inline void show_pd(const primitive_desc_base &pd) {
    if (!pd) return show(-1);
    show(pd.get_kind(), pd.get_prop_kind(), pd.get_algorithm(), pd.get_flags(), pd.get_axis());
    show(pd.get_strides(), pd.get_dilations(), pd.get_kernel(), pd.get_padding_l(),
         pd.get_padding_r());
    show(pd.get_alpha(), pd.get_beta(), pd.get_epsilon(), pd.get_k(), pd.get_p(), pd.get_factors());
    show(pd.get_local_size(), pd.get_group_size(), pd.get_cell_kind(), pd.get_activation_kind(),
         pd.get_direction());
    for (int i = 0; i < 4; i++) {
        show(pd.src_desc(i), pd.weights_desc(i), pd.dst_desc(i));
        show(pd.diff_src_desc(i), pd.diff_weights_desc(i), pd.diff_dst_desc(i));
    }
    show(pd.workspace_desc(), pd.scratchpad_desc(), pd.get_engine().get_kind(),
         pd.get_cache_blob_id());
    show(pd.get_primitive_attr().get_scratchpad_mode());
}

inline std::ostream &line(const char *text) { return std::cout << '\n' << text << ':'; }

/// Prints values. An exception ends the program, and fails the test.
#define SHOW(...) (line(#__VA_ARGS__), show(__VA_ARGS__))

/// Prints the status that a statement throws.
#define THROWS(...)                                                                                \
    try {                                                                                          \
        __VA_ARGS__;                                                                               \
        line(#__VA_ARGS__) << " did not throw" << std::endl;                                       \
        std::exit(1);                                                                              \
    } catch (const error &thrown) {                                                                \
        line(#__VA_ARGS__) << ' ' << thrown.status;                                                \
    }
