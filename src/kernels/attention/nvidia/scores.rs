//! What `inputs.cl` and `weights.cl` declare.

use crate::codegen::{Axis, Combine, Element, Expr, Formula, Node, Op, Rewrite, Source};
use crate::desc::{DataType, EltwiseAlgorithm};
use crate::error::Result;
use crate::kernels::attention::Attention;
use crate::kernels::attention::chunks::in_chunks;
use crate::kernels::attention::tiles::Tiles;
use crate::kernels::candidates::decline_unless;
use crate::kernels::tile::copy::{self, chunk_width};
use crate::kernels::tile::nvidia;
use crate::kernels::{Planner, space};

const MAX_ROW_INPUTS: usize = 4;
/// Those of two keys are one load from local memory.
const MAX_KEY_INPUTS: usize = 2;
/// With fewer rows, a mask is little beside the keys, and a cache that grows keeps one kernel.
const MIN_ROWS_TO_STAGE: i64 = 32;

/// The outputs' scores, and the inputs that are fetched for them.
#[derive(Clone)]
pub struct Scores {
    /// For any key, and for one inside a row's range.
    formulas: [Vec<Expr>; 2],
    of_rows: Vec<Element>,
    of_keys: Vec<Element>,
    mask: Option<Element>,
}

impl Scores {
    pub fn new(planner: &Planner, attention: &Attention) -> Result<Self> {
        let (rows, key) = (attention.rows(), attention.key);
        decline_unless!(key.extent <= 1 << 30, "it takes 2^30 keys at most");
        let formulas =
            [attention.scores(), attention.scores_in_range()].map(|it| quickened(attention, &it));
        // A softmax applies a plain scale itself.
        let is_unused = attention.softmax.is_some() && attention.scale().is_some();
        let mut loads = space::loads(&Expr::nodes(&formulas[1]));
        loads.retain(|it| !is_unused && !it.slot.is_scalar() && it.data_type.bits() <= 32);
        let along = |of_rows: Option<bool>, of_keys: bool| {
            let rows = &rows;
            loads
                .iter()
                .filter(move |it| {
                    let varies = |axes: &[Axis]| it.load().varies_along(axes);
                    varies(&[key]) == of_keys && of_rows.is_none_or(|wanted| varies(rows) == wanted)
                })
                .cloned()
        };
        let is_staged = |it: &Element| {
            Axis::volume(&rows) >= MIN_ROWS_TO_STAGE
                && it.data_type.bits() >= 8
                && in_chunks(planner, &it.load(), key, it.data_type).is_some()
        };
        Ok(Self {
            of_rows: along(None, false).take(MAX_ROW_INPUTS).collect(),
            of_keys: along(Some(false), true).take(MAX_KEY_INPUTS).collect(),
            mask: along(Some(true), true).find(is_staged),
            formulas,
        })
    }

    /// For a kernel that has no asynchronous copies, or no room for them.
    pub fn without_mask(&self) -> Self {
        Self { mask: None, ..self.clone() }
    }

    pub fn mask_bits(&self) -> i64 {
        self.mask.as_ref().map_or(0, |mask| mask.data_type.bits())
    }

    /// The local memory of a warp that has `rows` rows.
    pub fn bytes(&self, rows: i64, block: i64) -> i64 {
        block * (4 * self.of_keys.len() as i64 + rows * self.mask_bits() / 8)
    }

    /// The registers of a fragment of rows.
    pub fn row_registers(&self) -> i64 {
        2 * self.of_rows.len() as i64
    }

    pub fn declare(&self, source: &mut Source, tiles: &Tiles) {
        let Tiles { attention, batch, row, key, .. } = *tiles;
        let has_begin = attention.key_range.as_ref().is_some_and(|range| range.has_begin);
        [nvidia::ROWS, include_str!("inputs.cl"), include_str!("weights.cl")]
            .into_iter()
            .for_each(|file| source.include(file));
        source.constants([
            ("GEMMS", attention.gemms.len() as i64),
            ("OUTPUTS", attention.outputs.len() as i64),
            ("HAS_KEY_BEGIN", has_begin.into()),
            ("ROW_INPUTS", self.of_rows.len() as i64),
            ("KEY_INPUTS", self.of_keys.len() as i64),
            ("MASK_BITS", self.mask_bits()),
        ]);
        let mut rewrite = tiles.by_key();
        let mut walked = |all: &[Element]| Vec::from_iter(all.iter().map(|it| rewrite.element(it)));
        let inputs = [&self.of_rows[..], &self.of_keys, self.mask.as_slice()].map(&mut walked);
        let fetches = [("void fetch_row_inputs", row), ("void fetch_key_inputs", key)];
        for ((name, counter), elements) in fetches.into_iter().zip(&inputs) {
            let function = source.function(name).axes(&[batch, counter]).parameters("uint *bits");
            function.body(|formula| fetch_each(formula, elements, "bits"));
        }
        let bits = "const uint *of_row, const uint *of_key, const uint *of_mask";
        for (is_in_range, scores) in self.formulas.iter().enumerate() {
            let function = source.function("float2 fetched_score").case("is_in_range", is_in_range);
            let function = function.axes(&[batch, row, key]);
            function.parameters(&format!("float raw, float second_raw, {bits}")).body(|formula| {
                for (elements, name) in inputs.iter().zip(["of_row", "of_key", "of_mask"]) {
                    bind_each(formula, elements, name);
                }
                tiles.bind_raw_scores(formula, &mut rewrite);
                let values =
                    Vec::from_iter(scores.iter().map(|it| formula.value(&rewrite.expr(it))));
                formula.line(format!("return (float2)({});", values.join(", ")));
            });
        }
        if let Some(mask) = &self.mask {
            let width = chunk_width(mask.data_type);
            let chunk = Axis::new((key.1.extent + 2 * tiles.shape.block) / width);
            let first = tiles.by_row().walk(&[attention.key], chunk * width).element(mask);
            let function =
                source.function("Chunk mask_chunk").axes(&[batch, row, ("chunk", chunk)]);
            function.body(|formula| copy::return_chunk(formula, &first, None));
        }
    }
}

/// Loads the bits of each of `elements` into a word of the array `words`.
pub fn fetch_each(formula: &mut Formula, elements: &[Element], words: &str) {
    for (number, element) in elements.iter().enumerate() {
        formula.fetch(element, &format!("({words} + {number})"));
    }
}

/// Has `formula` read what [`fetch_each`] loaded.
pub fn bind_each(formula: &mut Formula, elements: &[Element], words: &str) {
    for (number, element) in elements.iter().enumerate() {
        formula.bind_fetched(element, format!("({words} + {number})"));
    }
}

/// A kernel rounds the operands of its products to their type itself.
pub fn unrounded(operand: &Expr, to: DataType) -> Expr {
    operand.operands_of(Op::Round(to)).map_or(operand, |it| &it[0]).real()
}

/// `scores` in fewer instructions: with a softmax's own `exp` and reciprocal of a scale, and with no guard
/// on a weight that nothing masks.
fn quickened(attention: &Attention, scores: &[Expr]) -> Vec<Expr> {
    let data_type = attention.operand_type;
    let mut rewrite = Rewrite::default();
    for node in Expr::nodes(scores) {
        let quick = match node.node() {
            Node::Op(Op::Eltwise(EltwiseAlgorithm::Exp), _, it) => rewrite.expr(&it[0]).exp(),
            Node::Op(Op::Div, _, it) if attention.is_uniform(&it[1]) => {
                rewrite.expr(&it[0]) * (Expr::from(1.0) / rewrite.expr(&it[1]))
            }
            Node::Op(Op::Select, _, it) if is_idle_guard(attention, it) => rewrite.expr(&it[2]),
            _ => continue,
        };
        rewrite = rewrite.replace(&node, quick);
    }
    let weight = |score: &Expr| match attention.softmax {
        Some(_) => score.clone(),
        None => unrounded(score, data_type),
    };
    scores.iter().map(|score| rewrite.expr(&weight(score))).collect()
}

/// Whether a choice only keeps a product with a weight of zero at zero, where no mask gives that weight.
fn is_idle_guard(attention: &Attention, choice: &[Expr]) -> bool {
    let is_zero = |expr: &Expr| matches!(expr.node(), Node::Real(0.0));
    let (Some([weight, zero]), Some(factors)) =
        (choice[0].operands_of(Op::Equal), choice[2].operands_of(Op::Combine(Combine::Product)))
    else {
        return false;
    };
    is_zero(zero)
        && is_zero(&choice[1])
        && factors.contains(weight)
        && attention.is_masked(weight).is_none()
}
