//! `cp.async`. Its target is poison from its issue until its wait.

use super::lanes_of;
use super::memory::{Memory, check_alignment};
use super::warp::Warp;
use super::work_group::WorkGroup;
use crate::ptx::instruction::{CpAsync, CpAsyncSource};
use crate::{Result, ensure};

pub struct Copy {
    to: u64,
    size: usize,
    data: [u8; 16],
}

impl Copy {
    pub fn complete(self, memory: &mut Memory) -> Result<()> {
        memory.shared(self.to, self.size, self.size)?.copy_from_slice(&self.data[..self.size]);
        Ok(())
    }
}

impl Warp {
    pub fn cp_async(&mut self, copy: &CpAsync, active: u32, group: &mut WorkGroup) -> Result<()> {
        let (size, poison) = (copy.bytes, group.memory.poison);
        for lane in lanes_of(active) {
            let (to, from) = (self.address(copy.to, lane), self.address(copy.from, lane));
            let read = match copy.source {
                CpAsyncSource::Bytes(count) => self.word(count, lane) as usize,
                CpAsyncSource::IgnoredIf(it) => {
                    if (self.word(it.register, lane) & 1 != 0) == it.is_negated { size } else { 0 }
                }
            };
            ensure!(read <= size, "it reads {read} bytes for a copy of {size}");
            let mut data = [0; 16];
            if read > 0 {
                check_alignment(from, size)?;
                data[..read].copy_from_slice(group.memory.global.bytes(from, read)?);
            }
            group.memory.shared(to, size, size)?.fill(poison);
            self.cp_asyncs[lane].issue(Copy { to, size, data });
        }
        Ok(())
    }
}
