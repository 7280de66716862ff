//! What a device can do, as plain data: a plan can be made for one that is not present.

mod architecture;
mod description;
mod maker;
mod matrix;
mod registers;
mod target;
mod tier;

pub use architecture::Architecture;
pub use description::Device;
pub use maker::Maker;
pub use matrix::{Backend, Instruction, Layout, MatrixUnit, Mode};
pub use target::Target;
pub use tier::Tier;
