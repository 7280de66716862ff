//! A GEMM of small M in the form that `matrix.cl` and `columns.cl` read, or the reason why it has none.

use super::shape::MAX_QUANTIZED_M;
use crate::codegen::{Axis, Element, Expr, Kind, gcd};
use crate::desc::DataType;
use crate::device::Tier;
use crate::error::Result;
use crate::kernels::candidates::decline_unless;
use crate::kernels::gemm::operands::pack::{self, has_rows_along};
use crate::kernels::gemm::operands::{Quantized, has_rows};
use crate::kernels::gemm::{Gemm, quantized};
use crate::kernels::tile::copy::chunk_width;
use crate::kernels::tile::fragment::Mma;
use crate::kernels::{Planner, space};
use crate::unsupported;

pub const TILE_M: i64 = 16;
/// The K of one instruction.
const GRANULE: i64 = 16;
/// With less, a warp has too little of K, and the tiled kernels are as fast.
const MIN_PLAIN_K: i64 = 1024;
/// One work-group would be slower over more than a launch of its own.
const MAX_JOINED_SPLITS: i64 = 16;

#[derive(Clone)]
pub struct Streamed {
    pub gemm: Gemm,
    /// A, which has no zero point, and B.
    pub src: Quantized,
    pub weights: Quantized,
    pub is_k_major: bool,
    pub mma: Mma,
    /// See [`Quantized::group`].
    pub group: i64,
}

/// Whether the kernel can read `weights` as they lie along K, or else along N.
fn is_k_major(planner: &Planner, gemm: &Gemm, weights: &Quantized) -> Result<bool> {
    let lies_along = |axis: Axis| has_rows_along(&weights.element, axis, planner);
    let takes_n_major = weights.is_narrow() && !gemm.is_open();
    match gemm.n[..] {
        _ if lies_along(gemm.k[0]) => Ok(true),
        [n] if takes_n_major && lies_along(n) => Ok(false),
        _ if takes_n_major => Err(unsupported!("the weights do not lie in aligned rows")),
        _ => Err(unsupported!("the weights do not lie in aligned rows along K")),
    }
}

impl Streamed {
    /// Whether `matrix.cl` adds up this many splits itself. An open GEMM has one kernel for any count.
    pub fn joins(&self, splits: i64) -> bool {
        (2..=MAX_JOINED_SPLITS).contains(&splits) && !self.gemm.is_open()
    }

    /// Each has the stores that the one before it has left.
    pub fn strands(planner: &mut Planner, gemms: &[Gemm]) -> Result<Vec<Self>> {
        let mut strands: Vec<Self> = Vec::new();
        for gemm in gemms {
            let stores = strands.last().map_or(&gemm.stores, |last| &last.gemm.stores).clone();
            strands.push(Self::new(planner, Gemm { stores, ..gemm.clone() }, true)?);
        }
        Ok(strands)
    }

    /// Whether the same loads, at other addresses, give the weights of both and their parameters.
    pub fn is_read_like(&self, other: &Self) -> bool {
        let form = |it: &Self| {
            let loads = space::loads(&Expr::nodes([&it.gemm.b]));
            let in_memory = |load: &Element| (!load.slot.is_scalar()).then_some(load.data_type);
            let types: Option<Vec<_>> = loads.iter().map(in_memory).collect();
            let parameters = [&it.weights.zero_point, &it.weights.scale].map(Option::is_some);
            let has_chunks = it.gemm.k[0].extent % chunk_width(it.weights.data_type()) == 0;
            types.filter(|_| it.is_k_major && has_chunks).map(|types| (types, parameters))
        };
        form(self).is_some() && form(self) == form(other)
    }

    /// Packs A where it needs that. It leaves sizes that other kernels suit better, unless it `has_no_rival`.
    pub fn new(planner: &mut Planner, mut gemm: Gemm, has_no_rival: bool) -> Result<Self> {
        let weights = Quantized::of(&gemm.b)
            .ok_or_else(|| unsupported!("the weights are computed, not loaded"))?;
        let (k, m, own) = (gemm.k[0], Axis::volume(&gemm.m), weights.data_type());
        let max_m = if own.bits() <= 8 { MAX_QUANTIZED_M } else { TILE_M };
        decline_unless!(
            m <= max_m || has_no_rival,
            "the short side is {m}, and it takes {max_m} at most with {own} weights"
        );
        let weights = quantized::aligned(planner, &gemm, weights)?;
        let is_k_major = is_k_major(planner, &gemm, &weights)?;

        // Beside narrow weights, a narrow A keeps its scale apart, and is not rounded.
        let narrow_src = Quantized::of(&gemm.a).filter(|src| {
            src.is_narrow()
                && weights.is_narrow()
                && gemm.acc.kind() == Kind::Real
                && src.is_centred_exactly_in(DataType::F16)
                && src.group(k) % GRANULE == 0
        });
        let (values, scale) = match &narrow_src {
            Some(src) => (src.centred(), src.scale.clone()),
            None => (gemm.a.clone(), None),
        };
        let unscaled = Gemm { a: values.clone(), b: weights.element.load(), ..gemm.clone() };
        let wide = match pack::operand_types(&unscaled, planner.precision)? {
            _ if narrow_src.is_some() => DataType::F16,
            [wide, _] => wide,
        };
        decline_unless!(wide.bits() == 16, "it multiplies 16-bit types, and this is {wide}");
        if !weights.is_narrow() {
            decline_unless!(own == wide, "it does not convert {own} to {wide}");
            decline_unless!(
                m == 1 || has_no_rival || k.extent >= MIN_PLAIN_K,
                "K is {}, and it needs at least {MIN_PLAIN_K}",
                k.extent
            );
        }
        let group = weights.group(k);
        decline_unless!(
            group % GRANULE == 0,
            "its quantization groups are {group} long, which is not a multiple of {GRANULE}"
        );
        decline_unless!(
            pack::can_pack(&gemm.a, k),
            "packing the short operand would repeat its elements"
        );
        let mma = Mma::new(planner.target, Tier::Mma, [wide; 2])?;

        // Taking off a zero point takes one infinity from another.
        if weights.zero_point.is_some()
            && narrow_src.as_ref().is_none_or(|it| !it.data_type().is_integer())
        {
            gemm.stores = gemm.stores_proof_against_false_nan();
        }
        // Copies take whole bytes, so the nibbles past an odd K would meet each other.
        let has_whole_bytes = |it: &DataType| it.bits() == 8 || k.extent % 2 == 0 && !k.is_open;
        let converted = narrow_src.map(|src| src.data_type()).filter(has_whole_bytes);
        let converted = converted.filter(|it| it.bits() >= own.bits());
        let values = match has_rows(planner, &values, converted.unwrap_or(wide), k) {
            true => values,
            false => pack::packed(planner, &values, &[k], wide)?,
        };
        (gemm.a, gemm.b) = (values.dequantize(None, scale), weights.value());
        let src = Quantized::of(&gemm.a).expect("a packed operand is a load");
        let group = gcd(group, src.group(k));
        Ok(Self { gemm, src, weights, is_k_major, mma, group })
    }
}
