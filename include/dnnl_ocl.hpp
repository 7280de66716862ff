#include "oneapi/dnnl/dnnl_ocl.hpp"
