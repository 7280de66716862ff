//! What the main loop does to quantized operands, for `dequantize.cl`.

use super::recipe::Recipe;
use crate::codegen::{Axis, Expr, Rewrite, Source, gcd};
use crate::desc::DataType::{self, *};
use crate::kernels::gemm::Gemm;
use crate::kernels::gemm::operands::{Quantized, is_k_major};
use crate::kernels::gemm::quantized::tables::{Entries, RUN_LENGTH};
use crate::kernels::space;

const MAX_PERIOD: i64 = 8;
/// The work-items that fill the tables, and the entries and bits that one can hold.
const FILLERS: i64 = 64;
const OWN_ENTRIES: i64 = 16;
const OWN_BITS: i64 = 512;
const BARRIER_BYTES: i64 = 32;

#[derive(Clone, Default)]
pub struct Dequantizer {
    pub recipe: Option<Recipe>,
    /// Whether A passes through registers, to become what the instruction takes.
    pub converts: bool,
    /// What multiplies A's values, and what is taken from them first.
    scale: Option<Expr>,
    zero_point: Option<Expr>,
    /// Whether that is done in f32, since the instruction's type would round them.
    is_in_f32: bool,
    /// Whether 4-bit integers are left in the high halves of their bytes.
    is_sixteenfold: bool,
    /// What multiplies the sum of each group, from A and from B.
    factors: [Option<Expr>; 2],
    /// The length of a group within a K tile.
    pub group_k: i64,
    pub k_tile_groups: i64,
    stored_type: DataType,
}

/// The tables of a tile that has `rows` and `columns`.
pub struct Tables {
    pub entries: Entries,
    /// Whether each has a factor, as its last word.
    pub has_factors: [bool; 2],
    /// The K tiles that they hold.
    pub period: i64,
    /// Of both sets.
    pub bytes: i64,
    /// The runs of one filler, for each K tile.
    pub runs: f64,
}

impl Dequantizer {
    /// For a GEMM that `recipe` has prepared. With none, it does nothing.
    pub fn new(gemm: &Gemm, recipe: Option<Recipe>, tile_k: i64) -> Self {
        let (Some(recipe), Some(a), Some(b)) =
            (recipe, Quantized::of(&gemm.a), Quantized::of(&gemm.b))
        else {
            return Self { group_k: tile_k, k_tile_groups: 1, ..Self::default() };
        };
        let (wide, group_k) = (recipe.types[0], gcd(recipe.group(gemm), tile_k));
        let (scale, factor) = match recipe.scales_values[0] {
            true => (a.scale.clone(), None),
            false => (None, a.scale.clone()),
        };
        let is_rounded = !a.is_centred_exactly_in(wide) || scale.is_some() && !a.has_scale_in(wide);
        let has_factor = factor.is_some() || b.scale.is_some();
        Self {
            recipe: Some(recipe),
            converts: a.data_type() != wide || !is_k_major(&gemm.a, gemm),
            is_in_f32: wide.bits() == 16 && is_rounded,
            is_sixteenfold: wide.bits() == 8
                && a.data_type().bits() == 4
                && a.zero_point.is_none()
                && has_factor,
            stored_type: a.data_type(),
            scale,
            zero_point: a.zero_point,
            factors: [factor, b.scale],
            group_k,
            k_tile_groups: tile_k / group_k,
        }
    }

    /// Whether each group is summed on its own, and then scaled.
    pub fn scales_sums(&self) -> bool {
        self.factors.iter().any(Option::is_some)
    }

    /// The instructions for each of A's registers, about.
    pub fn operations(&self, is_k_major: bool) -> f64 {
        let Some(Recipe { types: [wide, _], .. }) = self.recipe.filter(|_| self.converts) else {
            return 0.0;
        };
        let loading = if is_k_major { 2.0 } else { 1.0 };
        let converting = match (self.stored_type, wide) {
            (own, _) if own == wide => 0.0,
            (S4 | U4, S8 | U8) if self.is_sixteenfold => 2.0,
            (S4 | U4, S8 | U8) => 5.0,
            (F8E4m3 | F8E5m2, F16) => 0.5,
            (F4E2m1 | F4E3m0 | F8E4m3 | F8E5m2, _) => 4.0,
            (S8 | U8, Bf16) => 3.5,
            _ => 2.0,
        };
        let applying = self.scale.iter().chain(&self.zero_point).count() as f64;
        loading + converting + if self.is_in_f32 { 3.0 + 2.0 * applying } else { applying }
    }

    pub fn tables(&self, gemm: &Gemm, [rows, columns]: [i64; 2]) -> Tables {
        let mut factors = self.factors.clone();
        // A factor that is the same across the tile joins the other, and costs nothing more.
        for (side, axes, size) in [(1, &gemm.n, columns), (0, &gemm.m, rows)] {
            let gains = factors[1].is_some();
            if let Some(steady) = factors[side].take_if(|it| gains && is_steady(it, axes, size)) {
                let other = &mut factors[1 - side];
                *other = Some(other.iter().fold(steady, |product, own| product * own));
                break;
            }
        }
        if let Some(factor) = factors.iter_mut().flatten().next().filter(|_| self.is_sixteenfold) {
            *factor = &*factor * (1.0 / 16.0);
        }
        let has_factors = factors.each_ref().map(Option::is_some);
        let [of_rows, of_columns] = factors;
        let entries = [self.words().chain(of_rows).collect(), Vec::from_iter(of_columns)];

        let sizes = [(&entries[0], rows), (&entries[1], columns)].map(|(words, places)| {
            (words.len() as i64, if words.is_empty() { 0 } else { self.k_tile_groups * places })
        });
        let tables = if entries.iter().any(Vec::is_empty) { 1 } else { 2 };
        let held = |words: &[Expr]| {
            let loads = space::loads(&Expr::nodes(words));
            let bits: i64 = loads.iter().map(|it| it.data_type.bits()).sum();
            FILLERS * OWN_ENTRIES.min(OWN_BITS / bits.max(1)) / tables
        };
        let [a, b] = [0, 1].map(|side| held(&entries[side]) / sizes[side].1.max(1));
        // A shorter one would have no runs along K.
        let shortest = space::ceil_div(RUN_LENGTH, self.k_tile_groups);
        let period = 1 << a.min(b).clamp(shortest, MAX_PERIOD).ilog2();
        let set_bytes: i64 = sizes.iter().map(|(words, count)| 4 * period * words * count).sum();
        let bytes = if set_bytes > 0 { 2 * set_bytes + BARRIER_BYTES } else { 0 };
        let own = sizes.map(|size| space::ceil_div(period * size.1, RUN_LENGTH * FILLERS));
        let runs = (own[0] + own[1]) as f64 / period as f64;
        Tables { entries, has_factors, period, bytes, runs }
    }

    /// The zero point and the scale, as the conversion takes them.
    fn words(&self) -> impl Iterator<Item = Expr> {
        let wide = self.recipe.map_or(F32, |recipe| recipe.types[0]);
        let word = |value: Expr| match self.is_in_f32 {
            true => value.real(),
            false => value.real().encoded(wide) * 0x1_0001,
        };
        let zero_point = self.zero_point.as_ref().map(|it| match wide.bits() {
            8 => -it * 0x0101_0101,
            _ => word(-it.real()),
        });
        zero_point.into_iter().chain(self.scale.clone().map(word))
    }

    pub fn define(&self, source: &mut Source, tables: &Tables) {
        source.constants([
            ("CONVERTS_A", self.converts.into()),
            ("HAS_SCALES", self.scale.is_some().into()),
            ("HAS_ZERO_POINTS", self.zero_point.is_some().into()),
            ("DEQUANTIZES_IN_F32", self.is_in_f32.into()),
            ("IS_SIXTEENFOLD", self.is_sixteenfold.into()),
            ("HAS_ROW_FACTORS", tables.has_factors[0].into()),
            ("K_TILE_GROUPS", self.k_tile_groups),
            ("PERIOD", tables.period),
        ]);
    }
}

/// Whether `factor` is the same along each `size` places of `axes`.
fn is_steady(factor: &Expr, axes: &[Axis], size: i64) -> bool {
    let [tile, within] = [space::ceil_div(Axis::volume(axes), size), size].map(Axis::new);
    let walked = Rewrite::default().walk(axes, tile * size + within).expr(factor);
    space::loads(&Expr::nodes([&walked])).iter().all(|it| !it.offset.mentions(within))
}
