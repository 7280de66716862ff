//! The functions of memory descriptors, attributes, post-ops and names.
