//! Loads OpenCL, and owns its handles safely.
