//! The ways to multiply quantized weights as memory holds them. They become A, which `wgmma` can take
//! from registers.

use crate::codegen::{Axis, Expr, Kind, gcd};
use crate::desc::DataType::{self, *};
use crate::error::Result;
use crate::kernels::gemm::Gemm;
use crate::kernels::gemm::operands::{self, Quantized, pack};
use crate::kernels::gemm::quantized;
use crate::kernels::{Planner, Precision};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Recipe {
    /// Of A and B, as the instruction takes them.
    pub types: [DataType; 2],
    /// Whether each one's scale multiplies its values. If not, it multiplies the sum of each group.
    pub scales_values: [bool; 2],
}

/// The GEMM with its narrow weights as A, if TMA can load them.
pub fn oriented(planner: &mut Planner, gemm: &Gemm) -> Result<Option<Gemm>> {
    let Some(gemm) = quantized::with_weights_as_a(gemm) else { return Ok(None) };
    let weights = Quantized::of(&gemm.a).expect("weights are loaded");
    let weights = quantized::aligned(planner, &gemm, weights)?;
    let element = &weights.element;
    let has_rows = |axes: &[Axis]| pack::has_rows_along(element, axes[0], planner);
    let has_boxes = element.checks().next().is_none() && (has_rows(&gemm.k) || has_rows(&gemm.m));
    Ok(has_boxes.then(|| Gemm { a: weights.value(), ..gemm }))
}

impl Recipe {
    /// For a GEMM that [`oriented`] gave. Plain bytes that the instruction takes need none.
    pub fn all(planner: &Planner, gemm: &Gemm) -> Vec<Self> {
        let [Some(weights), Some(src)] = [&gemm.a, &gemm.b].map(Quantized::of) else {
            return Vec::new();
        };
        let mut all = Vec::from_iter(Self::in_bytes(planner, &weights, &src));
        let is_plain = gemm.a.as_load().and(gemm.b.as_load()).is_some();
        if is_plain && all.first().is_some_and(|it| it.types[0] == weights.data_type()) {
            return Vec::new();
        }
        if gemm.acc.kind() == Kind::Real {
            all.extend(Self::in_pairs(planner, &weights, &src));
        }
        all.retain(|recipe| recipe.group(gemm) % (256 / recipe.types[0].bits()) == 0);
        all
    }

    fn in_bytes(planner: &Planner, weights: &Quantized, src: &Quantized) -> Option<Self> {
        let types = [weights, src].map(|it| match (it.data_type(), it.centred_range()) {
            (own @ (F8E4m3 | F8E5m2), _) if it.zero_point.is_none() => {
                planner.allows_short_accumulators.then_some(own)
            }
            (_, Some([0..=255, 0..=255])) => Some(U8),
            (_, Some([-128..0, 0..=127])) => Some(S8),
            _ => None,
        });
        let types = [types[0]?, types[1]?];
        let is_one_kind = types[0].is_integer() == types[1].is_integer();
        is_one_kind.then_some(Self { types, scales_values: [false; 2] })
    }

    /// In a 16-bit type. A scale multiplies values where that is exact, or may be rounded.
    fn in_pairs(planner: &Planner, weights: &Quantized, src: &Quantized) -> Vec<Self> {
        let Some(wide) = pair_type(weights, src, planner.precision) else {
            return Vec::new();
        };
        let may_round = planner.precision.rounds_to() == Some(wide);
        let can_scale = |it: &Quantized| may_round || it.is_exact_in(wide);
        let recipe = |scales_weights| Self {
            types: [wide; 2],
            scales_values: [scales_weights, can_scale(src)],
        };
        // To scale values by way of f32 may take longer than to scale sums.
        let is_quick = can_scale(weights) && weights.has_scale_in(wide);
        let can_scale_sums = weights.is_centred_exactly_in(wide) && weights.scale.is_some();
        let ways = [(true, can_scale(weights)), (false, can_scale_sums && !is_quick)];
        let takes_src = can_scale(src) || src.is_centred_exactly_in(wide);
        Vec::from_iter(ways.into_iter().filter(|way| way.1 && takes_src).map(|way| recipe(way.0)))
    }

    /// For the transposed GEMM, where neither operand is converted.
    pub fn swapped(mut self) -> Self {
        self.types.reverse();
        self.scales_values.reverse();
        self
    }

    /// How many neighbours along K share all that the main loop applies, or 0 if they all do.
    pub fn group(self, gemm: &Gemm) -> i64 {
        let group = |operand| Quantized::of(operand).map_or(0, |it| it.group(gemm.k[0]));
        gcd(group(&gemm.a), if self.scales_values[1] { 0 } else { group(&gemm.b) })
    }

    /// The GEMM with B in aligned rows of its instruction's type, and with at most a scale.
    pub fn prepared(self, planner: &mut Planner, gemm: &Gemm) -> Result<Gemm> {
        let src = Quantized::of(&gemm.b).expect("a recipe's operands are loaded");
        let (values, scale): (Expr, _) = match self.scales_values[1] {
            true => (gemm.b.clone(), None),
            false => (src.centred(), src.scale),
        };
        let values = match operands::has_rows(planner, &values, self.types[1], gemm.k[0]) {
            true => values,
            false => pack::packed(planner, &values, &gemm.k, self.types[1])?,
        };
        // A short last group dequantizes the zeros past K too. They may overflow, and meet B's.
        let (k, weights) = (gemm.k[0], Quantized::of(&gemm.a).expect("so are its weights"));
        let is_short = weights.scale.is_some() && k.extent % weights.group(k).max(1) != 0;
        let stores = match self.scales_values[0] && is_short {
            true => gemm.stores_proof_against_false_nan(),
            false => gemm.stores.clone(),
        };
        Ok(Gemm { stores, b: values.dequantize(None, scale), ..gemm.clone() })
    }
}

/// The 16-bit type that needs the least work to multiply `weights` by `src` in, if there is one.
fn pair_type(weights: &Quantized, src: &Quantized, precision: Precision) -> Option<DataType> {
    let is_exact_in = |wide| weights.is_exact_in(wide) && src.is_exact_in(wide);
    match (src.data_type(), precision) {
        (own @ (F16 | Bf16), _) => Some(own),
        (_, Precision::Bf16) => Some(Bf16),
        (_, Precision::F16) => Some(F16),
        _ if !src.is_narrow() => None,
        // Bytes become f16 in fewer instructions.
        _ if is_exact_in(Bf16) && !is_exact_in(F16) => Some(Bf16),
        _ => Some(F16),
    }
}
