//! Gives a kernel a matrix unit: its back end, and its layouts as functions.

use super::nvidia;
use crate::codegen::Source;
use crate::desc::DataType;
use crate::device::{Backend, Instruction, Layout, MatrixUnit, Mode, Target, Tier};
use crate::error::Result;
use crate::plan::Build;
use crate::unsupported;

/// A unit, and its instruction for one pair of types.
#[derive(Clone, Copy)]
pub struct Mma {
    pub unit: &'static MatrixUnit,
    pub instruction: &'static Instruction,
}

impl Mma {
    /// Declines if the unit of `tier` has no instruction for `operands`.
    pub fn new(target: Target, tier: Tier, operands: [DataType; 2]) -> Result<Self> {
        let find = |unit: &'static MatrixUnit| {
            Some(Self { unit, instruction: unit.instruction(operands)? })
        };
        let [a, b] = operands;
        let found = target.matrix_unit(tier).and_then(find);
        found.ok_or_else(|| unsupported!("its matrix unit does not multiply {a} by {b}"))
    }

    /// With it come the ring, of `stages` stages, and the copies of tiles.
    pub fn declare(self, source: &mut Source, stages: i64) {
        let (operand, [m, n, k_bytes]) = (self.instruction.operands[0], self.unit.fragment);
        let (acc_type, constraint) = match operand {
            DataType::F64 => ("double", "+d"),
            _ if operand.is_integer() => ("int", "+r"),
            _ => ("float", "+f"),
        };
        source.typedef("acc_t", acc_type);
        source.constants([
            ("STAGES", stages),
            ("FRAGMENT_M", m),
            ("FRAGMENT_N", n),
            ("FRAGMENT_K_BYTES", k_bytes),
            ("OPERAND_BYTES", operand.bits() / 8),
            ("IS_TF32", (operand == DataType::F32).into()),
            ("IS_BF16", (operand == DataType::Bf16).into()),
        ]);
        declare_layout(source, self.unit.accumulators);
        let (warp, instructions) = match self.unit.backend {
            Backend::MmaSync => {
                source.define("MMA_INSTRUCTION", format!("{:?}", self.instruction.name));
                (nvidia::WARP, [nvidia::CP_ASYNC, nvidia::MMA_SYNC])
            }
            Backend::Wgmma => {
                source.build = Build::HopperPtx;
                (nvidia::WARP, [nvidia::CP_ASYNC, nvidia::WGMMA])
            }
        };
        source.define("ACC_CONSTRAINT", format!("{constraint:?}"));
        let shared = [
            include_str!("swizzle.cl"),
            include_str!("copy.cl"),
            include_str!("pipeline.cl"),
            include_str!("fragment.cl"),
        ];
        [warp].into_iter().chain(shared).chain(instructions).for_each(|file| source.include(file));
    }
}

fn declare_layout(source: &mut Source, layout: Layout) {
    // How many neighbours, of lanes or of values, share a row.
    let in_row = |modes: &[Mode]| match modes[0] {
        Mode::Columns { count, .. } => count,
        Mode::Rows { .. } => 1,
    };
    let are_adjacent = matches!(layout.values[0], Mode::Columns { stride: 1, .. });
    source.define("ROW_LANES", in_row(layout.lanes));
    source.define("ACC_NEIGHBOURS", if are_adjacent { in_row(layout.values) } else { 1 });
    for (name, wants_rows) in [("row", true), ("column", false)] {
        let digits =
            [digits("lane", layout.lanes, wants_rows), digits("i", layout.values, wants_rows)];
        let head = format!("uint accumulator_{name}(uint lane, uint i)");
        source.add_function(head, None, format!("return 0{};", digits.concat()));
    }
}

/// The terms that `number` adds to a row, or to a column.
fn digits(number: &str, modes: &[Mode], wants_rows: bool) -> String {
    let (mut text, mut below) = (String::new(), 1);
    for (position, &mode) in modes.iter().enumerate() {
        let (Mode::Rows { count, stride } | Mode::Columns { count, stride }) = mode;
        let wrap = if position + 1 < modes.len() { format!(" % {count}") } else { String::new() };
        if matches!(mode, Mode::Rows { .. }) == wants_rows {
            text += &format!(" + {number} / {below}{wrap} * {stride}");
        }
        below *= count;
    }
    text
}
