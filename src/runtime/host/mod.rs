//! What the process finds around it: settings, the operating system and the OpenCL devices.

pub(super) mod devices;
pub mod settings;
pub mod stack;
pub(super) mod system;
