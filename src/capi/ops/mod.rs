//! The functions that create each primitive descriptor.
