#include "oneapi/dnnl/dnnl_threadpool.hpp"
