//! The C types and constants of the ABI, from which the headers are generated.
