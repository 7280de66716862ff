#include "oneapi/dnnl/dnnl_debug.h"
