//! Chooses how the portable GEMM multiplies. See `products.cl`.

use super::Gemm;
use super::operands::pack;
use crate::codegen::{Dequantize, Expr, Node, Op, Source};
use crate::desc::DataType;
use crate::device::{Maker, Target, Tier};
use crate::kernels::Planner;

/// No sum of this many products of bytes leaves 32 bits.
const MAX_SAFE_K: i64 = i32::MAX as i64 / (255 * 255);

#[derive(Clone, Copy, PartialEq)]
pub enum Products {
    /// In the type of the accumulators.
    Plain,
    /// Of integers that fit in 16 bits.
    Short,
    /// Of four bytes by four at once. Each operand's are signed or not.
    Packed([bool; 2]),
}

/// A device's instruction for packed bytes.
#[derive(Clone, Copy, PartialEq)]
enum Dot {
    AnySigns,
    /// Both operands are signed, or neither is.
    EqualSigns,
}

impl Products {
    /// If the device has the instruction, and the operands are bytes as they lie.
    pub fn packed(gemm: &Gemm, planner: &Planner) -> Option<Self> {
        dot(planner.target).filter(|_| gemm.acc_type == DataType::S32)?;
        let types = pack::operand_types(gemm, planner.precision).ok()?;
        Some(Self::Packed(types.map(|it| it == DataType::S8)))
    }

    pub fn unpacked(gemm: &Gemm, target: Target) -> Self {
        // NVIDIA's GPUs have nothing faster than their multiply of 32 bits.
        let pays = gemm.acc_type == DataType::S32 && !target.device.is_nvidia();
        if pays && is_short(&gemm.a) && is_short(&gemm.b) { Self::Short } else { Self::Plain }
    }

    /// How many neighbours along K one value of an operand holds.
    pub fn depth(self) -> i64 {
        if matches!(self, Self::Packed(_)) { 4 } else { 1 }
    }

    pub fn declare(self, source: &mut Source, gemm: &Gemm) {
        let target = source.target;
        let [a, b] = if let Self::Packed(signs) = self { signs } else { [false; 2] };
        let has_any_signs = dot(target) == Some(Dot::AnySigns);
        let flips = a != b && !has_any_signs;
        let is_long = gemm.is_open() || gemm.dims()[2] > MAX_SAFE_K;
        let may_overflow = self.depth() > 1 && is_long;
        let flags = [
            ("PACKED", self.depth() > 1),
            ("SHORT_FACTORS", self == Self::Short),
            ("INTEL_GPU", target.device.is_intel()),
            ("AMD_GPU", matches!(target.device.maker, Maker::Amd { .. })),
            ("HAS_ANY_SIGNS", has_any_signs),
            ("MAY_OVERFLOW", may_overflow),
            ("A_SIGNED", a || flips),
            ("B_SIGNED", b || flips),
            ("A_FLIPPED", flips && !a),
            ("B_FLIPPED", flips && !b),
        ];
        source.constants(flags.map(|(name, flag)| (name, flag.into())));
        source.include(include_str!("products.cl"));
    }
}

fn dot(Target { device, tier, .. }: Target) -> Option<Dot> {
    match device.maker {
        // It has not been timed on the problems that a matrix unit's tier leaves to this kernel.
        Maker::Nvidia { compute_capability } => {
            (compute_capability >= (6, 1) && tier == Tier::Portable).then_some(Dot::AnySigns)
        }
        Maker::Amd { gfx } => match gfx {
            0x906 | 0x908 | 0x90a | 0x940..=0x95f => Some(Dot::EqualSigns),
            0x1011 | 0x1012 | 0x1030..=0x103f => Some(Dot::EqualSigns),
            0x1100..=0x120f => Some(Dot::AnySigns),
            _ => None,
        },
        // Its compiler makes `dp4a` of the products of bytes, even where it lacks the extension.
        Maker::Intel { .. } => Some(Dot::AnySigns),
        Maker::Other => device.has_dot_products.then_some(Dot::AnySigns),
    }
}

/// Whether `operand` is a byte, less a zero point that is a byte too.
fn is_short(operand: &Expr) -> bool {
    match operand.node() {
        Node::Dequantize(Dequantize { value, zero_point, scale: None }) => {
            is_byte(value) && zero_point.iter().all(is_byte)
        }
        _ => is_byte(operand),
    }
}

fn is_byte(value: &Expr) -> bool {
    match value.node() {
        Node::Load(element) => element.data_type.is_integer() && element.data_type.bits() <= 8,
        Node::Index(index) => index.terms().is_empty() && index.constant() == 0,
        Node::Op(Op::Select, _, operands) => operands[1..].iter().all(is_byte),
        _ => false,
    }
}
