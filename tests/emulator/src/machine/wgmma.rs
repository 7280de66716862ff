//! `wgmma`, of which each warp of a warpgroup computes 16 rows.
//!
//! It reads its operands at its issue and again at its wait, and a row that differs is poison. Until
//! that wait, its accumulators hold tickets, which are poison to arithmetic. A `mov` carries a
//! ticket along, since the assembler would give both names one register.

use std::array;

use super::async_groups::AsyncGroups;
use super::memory::Memory;
use super::mma::{Multiplier, Row};
use super::warp::Warp;
use super::work_group::WorkGroup;
use super::{POISONS, poison_if_changed, swizzle};
use crate::ptx::instruction::{Register, Wgmma, WgmmaOperand};
use crate::ptx::types::Type;
use crate::{Result, ensure};

#[derive(Default)]
pub struct InFlight {
    operations: AsyncGroups<Operation>,
    pub is_fenced: bool,
    issued: u16,
    /// The registers that may hold tickets.
    holders: Vec<Register>,
    /// For each operation in flight that adds to another's results: that other, and once it has
    /// completed, those results.
    handovers: Vec<(u16, Vec<[u32; 32]>)>,
}

impl InFlight {
    pub fn commit(&mut self) {
        self.operations.commit();
    }

    pub fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }
}

struct Operation {
    serial: u16,
    types: [Type; 2],
    a: Operand,
    b: Operand,
    start: Start,
}

/// What the products are added to.
enum Start {
    Values(Vec<[u32; 32]>),
    /// The oldest of the handovers.
    Handover,
}

/// Stands for one accumulator of an operation in flight, in the upper half of a 32-bit register.
#[derive(Clone, Copy, PartialEq)]
struct Ticket {
    serial: u16,
    index: u8,
}

impl Ticket {
    const TAG: u64 = 0x5a;

    fn bits(self, poison: u8) -> u64 {
        let value = u64::from(u32::from_le_bytes([poison; 4]));
        Self::TAG << 56 | u64::from(self.serial) << 40 | u64::from(self.index) << 32 | value
    }

    fn of(bits: u64) -> Option<Self> {
        let ticket = Self { serial: (bits >> 40) as u16, index: (bits >> 32) as u8 };
        POISONS.iter().any(|&poison| ticket.bits(poison) == bits).then_some(ticket)
    }
}

struct Operand {
    source: Source,
    /// As they were at the issue.
    rows: Vec<Row>,
}

enum Source {
    Registers(Vec<Register>),
    Shared { layout: Layout, first_row: u64, rows: u64 },
}

/// A matrix in shared memory, as its descriptor gives it.
struct Layout {
    start: u64,
    leading_bytes: u64,
    stride_bytes: u64,
    /// 16 for no swizzle.
    swizzle_bytes: u64,
    is_mn_major: bool,
}

impl Layout {
    fn decode(descriptor: u64, is_mn_major: bool) -> Result<Self> {
        const FIELDS: u64 = 0xc000_3fff_3fff_3fff;
        let others = descriptor & !FIELDS;
        ensure!(others == 0, "its descriptor has a base offset or reserved bits: {others:#x}");
        let [start, leading_bytes, stride_bytes] =
            [0, 16, 32].map(|at| (descriptor >> at & 0x3fff) << 4);
        let swizzle_bytes = [16, 128, 64, 32][(descriptor >> 62) as usize];
        Ok(Self { start, leading_bytes, stride_bytes, swizzle_bytes, is_mn_major })
    }

    /// The ISA's canonical layouts. A line is a row of M or N, or if those are the major dim, one K.
    /// `chunk` counts 16 bytes along it.
    fn address(&self, line: u64, chunk: u64) -> u64 {
        let span = self.swizzle_bytes;
        let (next_span, next_eight_lines) = match self.is_mn_major && span == 16 {
            true => (self.stride_bytes, self.leading_bytes),
            false => (self.leading_bytes, self.stride_bytes),
        };
        let along = 16 * chunk % span + 16 * chunk / span * next_span;
        swizzle(self.start + line % 8 * span + line / 8 * next_eight_lines + along, span)
    }

    fn read(&self, first_row: u64, count: u64, memory: &mut Memory) -> Result<Vec<Row>> {
        let mut rows = vec![Row::default(); count as usize];
        if self.is_mn_major {
            for (chunk, rows) in (first_row / 8..).zip(rows.chunks_mut(8)) {
                for k in 0..16 {
                    let values = memory.shared(self.address(k, chunk), 16, 16)?.as_chunks::<2>().0;
                    for (row, value) in rows.iter_mut().zip(values) {
                        row.as_chunks_mut().0[k as usize] = *value;
                    }
                }
            }
        } else {
            for (line, row) in (first_row..).zip(&mut rows) {
                for (chunk, bytes) in (0..).zip(row.chunks_mut(16)) {
                    bytes.copy_from_slice(memory.shared(self.address(line, chunk), 16, 16)?);
                }
            }
        }
        Ok(rows)
    }
}

impl Warp {
    pub fn wgmma(&mut self, wgmma: &Wgmma, group: &mut WorkGroup) -> Result<()> {
        ensure!(self.wgmmas.is_fenced, "no wgmma.fence comes before it");
        let accumulators = &wgmma.accumulators;
        let a = self.operand(&wgmma.a, self.number as u64 % 4 * 16, 16, &mut group.memory)?;
        let b = self.operand(&wgmma.b, 0, 2 * accumulators.len() as u64, &mut group.memory)?;
        let start = match self.mask(wgmma.accumulates) {
            0 => Start::Values(vec![[0; 32]; accumulators.len()]),
            u32::MAX => self.start_from(accumulators)?,
            _ => return Err("its lanes disagree on whether it accumulates".into()),
        };
        let serial = self.wgmmas.issued;
        self.wgmmas.issued = serial.wrapping_add(1);
        for (index, &register) in (0..).zip(accumulators) {
            if !self.awaits_wgmma(register) {
                self.wgmmas.holders.push(register);
            }
            self.registers[register] = [Ticket { serial, index }.bits(group.memory.poison); 32];
        }
        self.wgmmas.operations.issue(Operation { serial, types: wgmma.types, a, b, start });
        Ok(())
    }

    pub fn awaits_wgmma(&self, register: Register) -> bool {
        self.ticket(register).is_some()
    }

    /// To be called ahead of a `mov`.
    pub fn follow_accumulator(&mut self, to: Register, from: Register) {
        if self.awaits_wgmma(from) && !self.awaits_wgmma(to) {
            self.wgmmas.holders.push(to);
        }
    }

    pub fn wait_for_wgmmas(&mut self, pending: usize, memory: &mut Memory) -> Result<()> {
        for operation in Vec::from_iter(self.wgmmas.operations.due(pending)) {
            let serial = operation.serial;
            let results = self.complete(operation, memory)?;
            self.wgmmas.holders.retain(|&register| {
                let register = &mut self.registers[register];
                match Ticket::of(register[0]) {
                    Some(ticket) if ticket.serial == serial => {
                        *register = results[ticket.index as usize].map(u64::from);
                        false
                    }
                    other => other.is_some(),
                }
            });
            for handover in self.wgmmas.handovers.iter_mut().filter(|it| it.0 == serial) {
                handover.1.clone_from(&results);
            }
        }
        Ok(())
    }

    fn ticket(&self, register: Register) -> Option<Ticket> {
        Ticket::of(self.registers[register][0])
    }

    fn start_from(&mut self, accumulators: &[Register]) -> Result<Start> {
        let earlier = self.ticket(accumulators[0]).map(|ticket| ticket.serial);
        let is_whole = (0..).zip(accumulators).all(|(index, &register)| {
            self.ticket(register) == earlier.map(|serial| Ticket { serial, index })
        });
        ensure!(is_whole, "some of its accumulators were touched while a wgmma was in flight");
        Ok(match earlier {
            Some(serial) => {
                self.wgmmas.handovers.push((serial, Vec::new()));
                Start::Handover
            }
            None => {
                let values = |&register| array::from_fn(|lane| self.word(register, lane));
                Start::Values(accumulators.iter().map(values).collect())
            }
        })
    }

    fn operand(
        &self,
        operand: &WgmmaOperand,
        first_row: u64,
        rows: u64,
        memory: &mut Memory,
    ) -> Result<Operand> {
        let source = match *operand {
            WgmmaOperand::Registers(ref registers) => Source::Registers(registers.clone()),
            WgmmaOperand::Shared { descriptor, is_mn_major } => {
                let layout = Layout::decode(self.uniform(descriptor, u32::MAX)?, is_mn_major)?;
                Source::Shared { layout, first_row, rows }
            }
        };
        Ok(Operand { rows: self.read(&source, memory)?, source })
    }

    fn read(&self, source: &Source, memory: &mut Memory) -> Result<Vec<Row>> {
        match source {
            Source::Registers(registers) => Ok(self.fragment::<16>(registers).to_vec()),
            Source::Shared { layout, first_row, rows } => layout.read(*first_row, *rows, memory),
        }
    }

    fn complete(&mut self, operation: Operation, memory: &mut Memory) -> Result<Vec<[u32; 32]>> {
        let Operation { types, mut a, mut b, start, .. } = operation;
        for Operand { source, rows } in [&mut a, &mut b] {
            for (early, late) in rows.iter_mut().zip(self.read(source, memory)?) {
                poison_if_changed(early, &late, memory.poison);
            }
        }
        let mut results = match start {
            Start::Values(values) => values,
            Start::Handover => self.wgmmas.handovers.remove(0).1,
        };
        ensure!(2 * results.len() == b.rows.len(), "it adds to a wgmma of another shape");
        let multiplier = Multiplier::new(&a.rows, types);
        for (b, accumulators) in b.rows.chunks(8).zip(results.as_chunks_mut().0) {
            multiplier.accumulate(b, accumulators);
        }
        Ok(results)
    }
}
