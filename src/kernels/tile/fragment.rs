//! Gives a kernel a matrix unit: its back end, and its layouts as functions.

use super::{PIPELINE, nvidia};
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

    /// Multiply-adds for each cycle, where every product first reads local memory. The share of the
    /// unit's rate is a guess.
    pub fn rate_from_local_memory(self) -> f64 {
        0.25 * self.unit.multiply_adds / self.instruction.slowdown
    }

    /// With it come the copies of tiles, and where those are asynchronous, a ring of `stages` stages.
    pub fn declare(self, source: &mut Source, stages: i64) {
        let (Self { unit, instruction }, [m, n, k_bytes]) = (self, self.unit.fragment);
        let [a, b] = instruction.operands;
        let (acc_type, constraint) = match a {
            DataType::F64 => ("double", "+d"),
            _ if a.is_integer() => ("int", "+r"),
            _ => ("float", "+f"),
        };
        source.typedef("acc_t", acc_type);
        source.constants([
            ("STAGES", stages),
            ("FRAGMENT_M", m),
            ("FRAGMENT_N", n),
            ("FRAGMENT_K_BYTES", k_bytes),
            ("FRAGMENT_WORDS", unit.fragment_words),
            ("INSTRUCTION_K_BYTES", instruction.k_bytes),
            ("OPERAND_BYTES", a.bits() / 8),
            ("IS_TF32", (a == DataType::F32).into()),
            ("IS_BF16", (a == DataType::Bf16).into()),
            ("IS_A_UNSIGNED", (a == DataType::U8).into()),
            ("IS_B_UNSIGNED", (b == DataType::U8).into()),
        ]);
        declare_layout(source, unit.accumulators);
        if source.target.device.is_nvidia() {
            source.define("MMA_INSTRUCTION", format!("{:?}", instruction.name));
            source.define("ACC_CONSTRAINT", format!("{constraint:?}"));
            source.include(nvidia::WARP);
        } else {
            source.define("MMA_INSTRUCTION", instruction.name);
            source.define("LANES", unit.lanes);
            source.include(include_str!("warp.cl"));
        }
        match unit.backend {
            Backend::Wgmma => source.build = Build::HopperPtx,
            Backend::Xmx => source.sub_group_size = Some(unit.lanes),
            _ => {}
        }
        let copies = if unit.copies_asynchronously() { ASYNC_COPIES } else { REGISTER_COPIES };
        [SHARED, copies, files(unit.backend)].concat().iter().for_each(|file| source.include(file));
    }
}

const SHARED: &[&str] =
    &[include_str!("swizzle.cl"), include_str!("chunk.cl"), include_str!("fragment.cl")];
const ASYNC_COPIES: &[&str] =
    &[include_str!("copy.cl"), PIPELINE, include_str!("nvidia/cp_async.cl")];
const REGISTER_COPIES: &[&str] = &[include_str!("register_copy.cl")];

fn files(backend: Backend) -> &'static [&'static str] {
    match backend {
        Backend::Wgmma => &[include_str!("nvidia/wgmma.cl")],
        Backend::MmaSync => &[include_str!("nvidia/mma_sync.cl")],
        Backend::Turing => &[include_str!("nvidia/turing.cl")],
        Backend::Xmx => &[include_str!("intel/xmx.cl")],
        Backend::Mfma => &[include_str!("amd/fragments.cl"), include_str!("amd/mfma.cl")],
        Backend::Wmma => &[include_str!("amd/fragments.cl"), include_str!("amd/wmma.cl")],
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
