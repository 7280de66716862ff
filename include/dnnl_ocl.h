#include "oneapi/dnnl/dnnl_ocl.h"
