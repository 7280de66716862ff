// Runs a case in a process of its own, for a library that may crash on it or corrupt its heap.
#pragma once

#include "harness/record.hpp"

// Whether `run` returned true. Only then does what it did to `answer` come back. Prints nothing.
bool succeeds_apart(const std::function<bool()> &run, Answer &answer);
