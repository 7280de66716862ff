#include "oneapi/dnnl/dnnl_threadpool.h"
