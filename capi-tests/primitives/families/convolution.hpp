#pragma once

#include "families/contractions.hpp"

// Sets `create` to the convolution's call for this pass, or the deconvolution's.
void set_convolution_call(Case &c, Pass pass, const Windows &windows, bool transposed);
