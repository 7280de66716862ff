#pragma once

#include "families/contractions.hpp"

void set_matmul_call(Case &c);
