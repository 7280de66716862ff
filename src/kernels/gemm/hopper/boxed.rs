//! A GEMM, cut into the boxes that TMA moves.

use super::cut::{Cut, LINE, ROW_BITS, Slide, Variant};
use super::dequantizer::Dequantizer;
use super::epilogue::Epilogue;
use crate::codegen::{Axis, Expr};
use crate::desc::DataType;
use crate::device::Tier;
use crate::kernels::Planner;
use crate::kernels::gemm::Gemm;
use crate::kernels::gemm::operands::{self, is_k_major, stored};
use crate::kernels::space::{self, ceil_div};
use crate::kernels::tile::fragment::Mma;
use crate::kernels::tile::nvidia::tma::{Blocks, TensorMap};
use crate::kernels::tile::nvidia::wgmma::{self, BLOCK};
use crate::kernels::tile::scheduler::Side;

/// The rows of a box that serves an expert of few tokens.
pub const SHORT_SEGMENT: i64 = 16;
/// Each has two tensor maps, and a warp that writes them.
pub const MAX_PARTS: usize = 3;

/// For one width of column block.
#[derive(Clone)]
pub struct Boxed {
    pub gemm: Gemm,
    pub mma: Mma,
    /// The local memory that its kernel can divide.
    pub pool_bytes: i64,
    pub m: Blocks,
    pub n: Blocks,
    pub k: Blocks,
    pub slide: Option<Slide>,
    pub variant: Variant,
    /// The boxes of B in a K tile.
    pub taps: Axis,
    pub dequantizer: Dequantizer,
    pub a: TensorMap,
    pub b: TensorMap,
    pub twin: Option<TensorMap>,
    pub epilogue: Epilogue,
    /// One for each of the GEMM's later parts, which starts a new column block.
    pub later_parts: Vec<Boxed>,
}

/// The operands' types, if both are fp8. Its instructions keep only 14 bits of a sum.
pub fn fp8_types(gemm: &Gemm) -> Option<[DataType; 2]> {
    let types = [&gemm.a, &gemm.b].map(operands::data_type);
    types.iter().all(|it| matches!(it, DataType::F8E4m3 | DataType::F8E5m2)).then_some(types)
}

/// Whether `a` is tf32, and registers must make it K-major. A block is then two boxes.
fn transposes_a(gemm: &Gemm) -> bool {
    operands::data_type(&gemm.a).bits() == 32 && !is_k_major(&gemm.a, gemm)
}

/// Whether a block's rows reach the accumulators in another order.
fn permutes_rows(gemm: &Gemm, a: &TensorMap) -> bool {
    transposes_a(gemm) || a.has_quads()
}

impl Boxed {
    pub fn new(planner: &Planner, gemm: &Gemm, cut: &Cut, block_n: i64) -> Option<Self> {
        let &Cut { ref m, ref k, slide, taps, recipe, variant } = cut;
        let proofed = (variant == Variant::Overhanging)
            .then(|| Gemm { stores: gemm.stores_proof_against_false_nan(), ..gemm.clone() });
        let gemm = proofed.as_ref().unwrap_or(gemm);
        let n = Blocks::along_last(&gemm.n, block_n);
        let dequantizer = Dequantizer::new(&gemm.entered(), recipe, k.volume());
        let ragged: Vec<Axis> =
            k.spanned().filter(|(axis, size)| axis.extent % size != 0).map(|pair| pair.0).collect();
        let map =
            |operand: &Expr, [side, k]: [&Blocks; 2], slide: Option<Slide>, is_converted: bool| {
                let (inner, outer) = if is_k_major(operand, gemm) { (k, side) } else { (side, k) };
                let mut spanned: Vec<_> = inner.spanned().chain(outer.spanned()).collect();
                if let Some(slide) = slide {
                    *spanned.last_mut()? = (slide.line, slide.lines());
                }
                let is_swizzle_row =
                    inner.volume() * operands::data_type(operand).bits() == ROW_BITS;
                TensorMap::new(
                    stored(operand).filter(|_| is_swizzle_row || is_converted)?,
                    &spanned,
                    &ragged,
                    slide.map(|it| it.tap),
                )?
                // Rows of the next group do no harm, and come sooner than zeros. Its terms would.
                .in_segment(gemm.segments, gemm.segmented_side() == Some(Side::K))
            };
        // Only 16-bit values can be MN-major on their way from local memory to wgmma.
        let is_read_as_it_lies = |it| is_k_major(it, gemm) || operands::data_type(it).bits() == 16;
        let a = match transposes_a(gemm) {
            true => map(&gemm.a, [&Blocks::along_last(&gemm.m, BLOCK / 2), k], None, false)?,
            false if dequantizer.converts => map(&gemm.a, [m, k], None, true)?,
            false => map(&gemm.a, [m, k], slide, false).filter(|_| is_read_as_it_lies(&gemm.a))?,
        };
        let tap = recipe.map(|_| Blocks::along_last(&gemm.k, k.volume() / taps.extent));
        let map_of_b = |b| {
            let map = map(b, [&n, tap.as_ref().unwrap_or(k)], None, false);
            map.filter(|it| is_read_as_it_lies(b) && it.slices.is_none())
        };
        let b = map_of_b(&gemm.b)?;
        let epilogue = Epilogue::new(planner, gemm, [m, &n], permutes_rows(gemm, &a));
        let twin = match &gemm.twin {
            // Twins gain too little to pay for storing pair by pair.
            Some(twin) => Some(
                map_of_b(&twin.b).filter(|it| it.rank() == b.rank() && epilogue.dst.is_some())?,
            ),
            None => None,
        };
        let types = recipe.map_or([&gemm.a, &gemm.b].map(operands::data_type), |it| it.types);
        let later_parts = gemm.later_parts.iter().map(|it| Self::new(planner, it, cut, block_n));
        let boxed = Self {
            gemm: gemm.clone(),
            mma: Mma::new(planner.target, Tier::Hopper, types).ok()?,
            pool_bytes: wgmma::pool_bytes(planner.target),
            m: m.clone(),
            n,
            k: k.clone(),
            slide,
            variant,
            taps,
            dequantizer,
            a,
            b,
            twin,
            epilogue,
            later_parts: later_parts.collect::<Option<_>>()?,
        };
        let is_like_first = |part: &Self| part.form().is_some() && part.form() == boxed.form();
        boxed.later_parts.iter().all(is_like_first).then_some(boxed)
    }

    /// What the parts of one kernel must have in common. None where it can be no such part.
    fn form(&self) -> Option<(usize, usize, i64)> {
        let (epilogue, dst) = (&self.epilogue, self.epilogue.dst.as_ref()?);
        let is_plain = epilogue.residual.is_none()
            && epilogue.other_streams == 0
            && !epilogue.is_transposed
            && epilogue.slices.is_none();
        is_plain.then(|| (self.b.rank(), dst.rank(), epilogue.dst_bits))
    }

    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.later_parts)
    }

    /// The column blocks of all its parts.
    pub fn blocks_n(&self) -> i64 {
        self.parts().map(|part| part.n.count()).sum()
    }

    /// The most values that a part's epilogue keeps for each column.
    pub fn column_values(&self) -> i64 {
        self.parts().map(|part| part.epilogue.columns.len() as i64).fold(0, i64::max)
    }

    /// The most instructions that a part's epilogue has for each result.
    pub fn operations(&self) -> f64 {
        self.parts().map(|part| part.epilogue.operations).fold(0.0, f64::max)
    }

    /// The same boxes, for a GEMM that differs in its stores alone.
    pub fn storing(&self, planner: &Planner, gemm: Gemm) -> Self {
        let epilogue =
            Epilogue::new(planner, &gemm, [&self.m, &self.n], permutes_rows(&self.gemm, &self.a));
        Self { gemm, epilogue, ..self.clone() }
    }

    /// What the kernel's functions are written from. See [`Gemm::entered`].
    pub fn entered(&self) -> Self {
        let Some(segments) = self.gemm.segments else { return self.clone() };
        let mut rewrite = segments.entering();
        let (gemm, epilogue) = (self.gemm.after(&mut rewrite), self.epilogue.after(&mut rewrite));
        let later_parts = self.later_parts.iter().map(Self::entered).collect();
        Self { gemm, epilogue, later_parts, ..self.clone() }
    }

    /// For each operand that is a matrix and K-major, the rows past its last whole block, or those of
    /// a short segment.
    pub fn short_rows(&self) -> [Option<i64>; 2] {
        let gemm = &self.gemm;
        let sides = [(&gemm.a, &self.m, &self.a), (&gemm.b, &self.n, &self.b)];
        let [a, b] = sides.map(|(operand, side, map)| {
            let (&[axis], &[size]) = (&side.axes[..], &side.sizes[..]) else { return None };
            let is_plain = is_k_major(operand, gemm) && map.has_plain_boxes();
            let is_divided = gemm.segments.is_some_and(|it| it.along == axis);
            let rows = if is_divided { SHORT_SEGMENT % size } else { axis.extent % size };
            (is_plain && size > 1).then_some(rows)
        });
        [a.filter(|_| !self.dequantizer.converts), b.filter(|_| gemm.is_one_product())]
    }

    /// How far a box of B reaches along K.
    pub fn tap_k(&self) -> i64 {
        self.k.volume() / if self.slide.is_some() { 1 } else { self.taps.extent }
    }

    /// What a block of `a` takes of a stage, in rows of 128 bytes.
    pub fn box_rows(&self) -> i64 {
        match self.slide {
            Some(slide) => slide.lines() * LINE,
            None => BLOCK * self.k.volume() * operands::data_type(&self.gemm.a).bits() / ROW_BITS,
        }
    }

    /// Whether each K tile or group is summed on its own, and then added to totals in f32.
    pub fn promotes(&self) -> bool {
        let operand = self.mma.instruction.operands[0];
        operand.bits() == 8 && !operand.is_integer() || self.dequantizer.scales_sums()
    }

    pub fn transposes_a(&self) -> bool {
        transposes_a(&self.gemm)
    }

    pub fn has_a_in_registers(&self) -> bool {
        self.transposes_a() || self.dequantizer.converts
    }

    /// Whether results are finished in pairs down a column, and not along a row.
    pub fn pairs_rows(&self) -> bool {
        let are_neighbours = self.has_a_in_registers() && !is_k_major(&self.gemm.a, &self.gemm);
        are_neighbours && !self.is_stored_along_n()
    }

    /// Whether a consumer waits for each K tile's wgmma before it starts the next.
    pub fn waits_each_k_tile(&self) -> bool {
        self.promotes() || self.transposes_a()
    }

    /// Whether results that are neighbours in a row are neighbours in memory.
    pub fn is_stored_along_n(&self) -> bool {
        let Gemm { stores, n, .. } = &self.gemm;
        space::stride(&stores[0].element, n[n.len() - 1]) == 1
    }

    /// The instructions of a tap, each of 32 bytes of K. Those past a short K are left out.
    pub fn slices(&self) -> i64 {
        match self.k.spanned().collect::<Vec<_>>()[..] {
            [(axis, size)] if self.dequantizer.recipe.is_none() => {
                ceil_div(4 * axis.extent, size).min(4)
            }
            _ => 4,
        }
    }
}
