//! What the library tells of its work: verbose lines, traces, dumps and profiles.

mod decisions;
pub mod dump;
pub(super) mod profile;
pub(super) mod trace;
pub mod verbose;
