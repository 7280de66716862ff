// The C++ API of memory, attributes and primitives. The C headers describe each call.

#ifndef ONEAPI_DNNL_DNNL_HPP
#define ONEAPI_DNNL_DNNL_HPP

#include "oneapi/dnnl/cpp/primitives/contractions.hpp"
#include "oneapi/dnnl/cpp/primitives/convolutions.hpp"
#include "oneapi/dnnl/cpp/primitives/elementwise.hpp"
#include "oneapi/dnnl/cpp/primitives/movement.hpp"
#include "oneapi/dnnl/cpp/primitives/normalizations.hpp"
#include "oneapi/dnnl/cpp/primitives/reductions.hpp"
#include "oneapi/dnnl/cpp/primitives/rnn.hpp"
#include "oneapi/dnnl/cpp/primitives/windows.hpp"
#include "oneapi/dnnl/cpp/service.hpp"

#endif
