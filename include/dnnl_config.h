#include "oneapi/dnnl/dnnl_config.h"
