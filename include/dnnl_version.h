#include "oneapi/dnnl/dnnl_version.h"
