// Problems that upstream oneDNN 3.13.4 accepts and gets wrong.
#pragma once

#include "harness/malformed.hpp"

// What its CPU reference implementation may do with this case, or null if nothing is known.
// Such a case still runs there: only if it goes wrong are its results left out of the record.
const char *upstream_fault(Case &c);
// The same for a case that it cannot even create without a crash.
const char *upstream_crash(Case &c);
// The check that it lacks, if that is why it accepted this malformed problem.
const char *upstream_oversight(const Case &c, const Corruption &change);
