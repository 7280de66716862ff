//! Finds the parts of a product's stores that have a faster way than element by element.

use super::boxed::has_a_in_registers;
use super::{BLOCK, cost};
use crate::codegen::{Element, Expr, Kind, Node};
use crate::kernels::Planner;
use crate::kernels::contract::Contraction;
use crate::kernels::contract::pack::has_rows_along;
use crate::kernels::sm90::boxes::{Blocks, TensorMap};
use crate::kernels::space;
use crate::plan::Slot;

/// The most values that are kept in local memory for each column.
const MOST_COLUMN_VALUES: usize = 4;

#[derive(Clone)]
pub struct Epilogue {
    /// The columns that are finished at a time: at most a swizzle row of dst.
    pub chunk_n: i64,
    pub dst_bits: i64,
    /// Whether the rows of dst and of the residual run down the tile.
    pub is_turned: bool,
    pub dst: Option<TensorMap>,
    pub residual: Option<(Element, TensorMap)>,
    /// Values that are the same down a column, such as a bias.
    pub columns: Vec<Expr>,
    /// A test that the sum is not NaN, which a chunk passes as a whole far more cheaply.
    pub is_number: Option<Expr>,
    /// The instructions for each result, about.
    pub operations: f64,
}

impl Epilogue {
    pub fn new(planner: &Planner, product: &Contraction, m: &Blocks, n: &Blocks) -> Self {
        let dst = &product.stores[0].element;
        let dst_bits = dst.data_type.bits();
        let chunk_n = (1 << n.volume().ilog2()).min(if dst_bits == 32 { 32 } else { 64 });
        let mut spanned = vec![(n.axes[n.axes.len() - 1], chunk_n)];
        spanned.extend(m.spanned());
        let is_turned = dst_bits == 16
            && !has_a_in_registers(product)
            && matches!(spanned[1..], [(row, BLOCK)] if space::stride(dst, row) == 1);
        if is_turned {
            spanned.reverse();
        }
        let inner = spanned[0].0;
        let map = |element: &Element| {
            let is_whole = element.axes() == dst.axes() && element.checks().next().is_none();
            // The engine writes 16 bytes at a time, which must not reach past the end of a row.
            let fits = is_whole && inner.extent * element.data_type.bits() % 128 == 0;
            let fits = fits && has_rows_along(element, inner, planner);
            TensorMap::new(fits.then_some(element)?, &spanned, &dst.axes(), None)
        };
        let parts = Expr::parts(product.stores.iter().map(|store| &store.value));
        let mut loads = space::loads(&parts).into_iter().filter(|load| load.data_type.bits() == 16);
        let residual = loads.find_map(|load| map(&load).map(|map| (load, map)));
        let residual = residual.filter(|_| space::stride(dst, inner) == 1);

        let is_column_value = |part: &Expr| {
            !part.varies_along(&product.m)
                && space::within(part.axes(), &dst.axes())
                && part.kind() != Kind::Long
                && !space::loads(&Expr::parts([part])).is_empty()
        };
        let users = parts.iter().filter(|part| part.varies_along(&product.m));
        let operations = users
            .clone()
            .filter(|part| space::within(part.axes(), &dst.axes()))
            .map(cost::operations)
            .sum();
        let mut columns = Vec::new();
        for value in users.flat_map(|user| user.node().children()).filter(is_column_value) {
            if !columns.contains(&value) && columns.len() < MOST_COLUMN_VALUES {
                columns.push(value);
            }
        }
        let tests_for_nan = |part: &&Expr| match part.node() {
            Node::Call(function, sides) => {
                function.name == "equals_real" && sides.iter().all(|it| *it == product.dot)
            }
            _ => false,
        };
        let is_number = parts.iter().find(tests_for_nan).cloned();
        // An open product's partial sums have one kernel, for any length of row.
        let is_shared = product.is_open() && matches!(dst.slot, Slot::Scratch { .. });
        let can_stage = product.stores.len() == 1 && (8..=32).contains(&dst_bits) && !is_shared;
        let dst = can_stage.then(|| map(dst)).flatten();
        Self { chunk_n, dst_bits, is_turned, dst, residual, columns, is_number, operations }
    }
}
