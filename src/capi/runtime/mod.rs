//! The functions of engines, streams, memory and primitives.
