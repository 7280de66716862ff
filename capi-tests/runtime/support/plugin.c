/* A host program's plugin, which brings the library in with it. */
#include "work.h"

void plugin_run(void) {
    Gpu gpu = open_gpu(dnnl_stream_in_order);
    discard_output(); /* A stand-in device is announced. */
    check_workload(&gpu, &workloads[LONG_SUM]);
    /* Leaves the thread a sentence, to be freed when it ends. */
    OK(dnnl_set_verbose(0));
    leave_other_error();
    OK(dnnl_stream_destroy(gpu.stream));
    OK(dnnl_engine_destroy(gpu.engine));
}
