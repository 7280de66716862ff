//! Engines, streams, storage, programs, their caches, and the executor.
