/* Preloaded, it turns each device into what ANYDNN_TEST_FAKE_DEVICE names, to reach other kernels:
     gpu  the default: a CPU runs the kernels that GPUs get
     cpu  Oclgrind runs those that CPUs get */
#include <stdlib.h>
#include <string.h>

#include "spy.h"

__attribute__((constructor)) static void fake_device(void) {
    const char *role = getenv("ANYDNN_TEST_FAKE_DEVICE") ?: "gpu";
    start_spying();
    spy.fake_gpus = strcmp(role, "gpu") == 0 ? ~0u : 0;
    spy.fakes_cpu = strcmp(role, "cpu") == 0;
}
