/* Preloaded, it has every device pose as a GPU, so that a CPU runs the kernels that GPUs get. */
#include "spy.h"

__attribute__((constructor)) static void pose(void) {
    start_spying();
    spy.posing_as_gpu = ~0u;
}
