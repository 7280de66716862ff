//! Writes the functions of `wgmma.cl` that name every accumulator.

use crate::codegen::Source;
use crate::device::Target;
use crate::kernels::tile::fragment::Mma;

/// The rows of one `wgmma`, and the 16-bit elements of one swizzle row.
pub const BLOCK: i64 = 64;
pub const WARPGROUP: i64 = 128;

/// The local memory that is left once the stages are aligned.
pub fn pool_bytes(target: Target) -> i64 {
    target.max_local_bytes() - 1008
}

/// Where an instruction finds an operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    KMajor,
    /// Only 16-bit types can lie so.
    MnMajor,
    /// Only A can be there.
    Registers,
}

/// Defines `wgmma`, or `wgmma_from_registers`, for this many `columns`.
pub fn define(source: &mut Source, mma: Mma, columns: i64, operands: [Operand; 2]) {
    let name = if operands[0] == Operand::Registers { "wgmma_from_registers" } else { "wgmma" };
    define_as(source, name, mma, columns, operands);
}

/// The same under another name, for a kernel that has two of a kind.
pub fn define_as(
    source: &mut Source,
    function: &str,
    mma: Mma,
    columns: i64,
    [a, b]: [Operand; 2],
) {
    let (data_type, count) = (mma.instruction.operands[0], columns / 2);
    let list = |item: fn(i64) -> String| (0..count).map(item).collect::<Vec<_>>().join(", ");
    let (registers, acc) =
        (list(|i| format!("%{i}")), list(|i| format!("ACC_CONSTRAINT(acc[{i}])")));
    let (a_type, a_text, a_operands, b_number) = match a {
        Operand::Registers => (
            "const uint *",
            format!("{{%{count}, %{}, %{}, %{}}}", count + 1, count + 2, count + 3),
            r#""r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3])"#,
            count + 4,
        ),
        _ => ("ulong ", format!("%{count}"), r#""l"(a)"#, count + 1),
    };
    // Floats have a sign for each operand, and 16-bit ones then say how those in local memory lie.
    let mut options = String::from(if data_type.is_integer() { "" } else { ", 1, 1" });
    for operand in
        [a, b].into_iter().filter(|&it| it != Operand::Registers && data_type.bits() == 16)
    {
        options += if operand == Operand::MnMajor { ", 1" } else { ", 0" };
    }
    let body = format!(
        "asm volatile(\"{{ .reg .pred p; setp.ne.b32 p, %{accumulates}, 0;\\n\"\n\
         \"//@wgmma.mma_async.sync.aligned.m64n{columns}{name} {{{registers}}}, {a_text}, %{b_number}, p{options};\\n}}\"\n\
         : {acc} : {a_operands}, \"l\"(b), \"r\"(accumulates));",
        accumulates = b_number + 1,
        name = mma.instruction.name,
    );
    let head = format!("void {function}(acc_t *acc, {a_type}a, ulong b, uint accumulates)");
    source.add_function(head, None, body);
}
