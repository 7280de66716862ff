/// As a logical tensor's `ndims`: the rank is not known yet.
#define DNNL_GRAPH_UNKNOWN_NDIMS -1

/// As a dim or a stride: it is not known yet.
#define DNNL_GRAPH_UNKNOWN_DIM INT64_MIN
