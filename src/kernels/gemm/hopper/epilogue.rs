//! Finds what in a GEMM's epilogue has a faster way than element by element.

use crate::codegen::{Element, Expr, Kind, Node, Op, Rewrite};
use crate::kernels::Planner;
use crate::kernels::gemm::Gemm;
use crate::kernels::gemm::operands::pack::{has_rows_along, has_slices_along};
use crate::kernels::space;
use crate::kernels::tile::nvidia::slices::{Slices, in_slices};
use crate::kernels::tile::nvidia::tma::{Blocks, TensorMap};
use crate::kernels::tile::nvidia::wgmma::BLOCK;
use crate::plan::Slot;

/// The most values that are kept in local memory for each column.
const MAX_COLUMN_VALUES: usize = 4;

#[derive(Clone)]
pub struct Epilogue {
    /// The columns that are finished at a time: at most a swizzle row of dst.
    pub subtile_n: i64,
    pub dst_bits: i64,
    /// Whether the rows of dst and of the residual run down the tile.
    pub is_transposed: bool,
    /// How their subtiles lie, if they are blocked.
    pub slices: Option<Slices>,
    pub dst: Option<TensorMap>,
    /// With a twin, of a second store.
    pub second_dst: Option<TensorMap>,
    pub residual: Option<(Element, TensorMap)>,
    /// Values that are the same down a column, such as a bias.
    pub columns: Vec<Expr>,
    /// A test that the accumulator is not NaN, which a subtile passes as a whole far more cheaply.
    pub is_number: Option<Expr>,
    /// The instructions for each result, about.
    pub operations: f64,
    /// The tensors in dst's shape that it reads or writes, besides dst and the residual.
    pub other_streams: usize,
}

impl Epilogue {
    pub fn new(planner: &Planner, gemm: &Gemm, [m, n]: [&Blocks; 2], permutes_rows: bool) -> Self {
        let dst = &gemm.stores[0].element;
        let dst_bits = dst.data_type.bits();
        let subtile_n = (1 << n.volume().ilog2()).min(if dst_bits == 32 { 32 } else { 64 });
        let mut spanned = vec![(n.axes[n.axes.len() - 1], subtile_n)];
        spanned.extend(m.spanned());
        let is_transposed = dst_bits == 16
            && !permutes_rows
            && matches!(spanned[1..], [(row, BLOCK)] if space::stride(dst, row) == 1);
        if is_transposed {
            spanned.reverse();
        }
        let inner = spanned[0].0;
        let is_sliced = !is_transposed && m.volume() == BLOCK && in_slices(dst, inner).is_some();
        let map = |element: &Element, is_written: bool| {
            let is_whole = element.axes() == dst.axes() && element.checks().next().is_none();
            // TMA writes 16 bytes at a time, which must not reach past the end of a row.
            let fits = is_whole && inner.extent * element.data_type.bits() % 128 == 0;
            let fits = fits
                && match is_sliced {
                    true => has_slices_along(element, inner, planner),
                    false => has_rows_along(element, inner, planner),
                };
            TensorMap::new(fits.then_some(element)?, &spanned, &dst.axes(), None)?
                .in_segment(gemm.segments, is_written)
        };
        let nodes = space::value_nodes(&gemm.stores);
        let dst_map = map(dst, true);
        let mut loads = space::loads(&nodes).into_iter().filter(|load| load.data_type.bits() == 16);
        let residual = loads.find_map(|load| map(&load, false).map(|map| (load, map)));
        let slices = dst_map.as_ref().and_then(|it| it.slices);
        let residual = residual.filter(|it| {
            space::stride(dst, inner) == 1 && it.1.slices == slices && gemm.twin.is_none()
        });

        // A grouped dst has no axis for its groups.
        let axes = [&dst.axes()[..], &gemm.batch].concat();
        let is_column_value = |node: &Expr| {
            !node.varies_along(&gemm.m)
                && space::within(node.axes(), &axes)
                && node.kind() != Kind::Long
                && !space::loads(&Expr::nodes([node])).is_empty()
        };
        let users = nodes.iter().filter(|node| node.varies_along(&gemm.m));
        let operations =
            users.clone().filter(|node| space::within(node.axes(), &axes)).map(instructions).sum();
        let mut columns = Vec::new();
        for value in users.flat_map(|user| user.node().children()).filter(is_column_value) {
            if !columns.contains(&value) && columns.len() < MAX_COLUMN_VALUES {
                columns.push(value);
            }
        }
        let tests_for_nan =
            |node: &&Expr| node.operands_of(Op::IsNumber).is_some_and(|it| it[0] == gemm.acc);
        let is_number = nodes.iter().find(tests_for_nan).cloned();
        // An open GEMM's splits have one kernel, for any length of row.
        let is_shared = gemm.is_open() && matches!(dst.slot, Slot::Scratch { .. });
        let second = gemm.stores.get(1).map(|it| &it.element).filter(|_| gemm.twin.is_some());
        let second_dst =
            second.filter(|it| it.data_type.bits() == dst_bits).and_then(|it| map(it, true));
        let second_dst = second_dst.filter(|it| it.slices == slices);
        let staged = 1 + usize::from(second_dst.is_some());
        let can_stage = gemm.stores.len() == staged && (8..=32).contains(&dst_bits) && !is_shared;
        let dst = dst_map.filter(|_| can_stage);
        let streams = space::elements(&gemm.stores)
            .iter()
            .filter(|it| it.axes() == gemm.stores[0].element.axes())
            .count();
        let other_streams = streams.saturating_sub(staged + usize::from(residual.is_some()));
        Self {
            other_streams,
            subtile_n,
            dst_bits,
            is_transposed,
            slices,
            dst,
            second_dst,
            residual,
            columns,
            is_number,
            operations,
        }
    }

    /// The tensors that its subtiles go to.
    pub fn outputs(&self) -> i64 {
        1 + i64::from(self.second_dst.is_some())
    }

    /// For stores that `rewrite` has changed.
    pub fn after(&self, rewrite: &mut Rewrite) -> Self {
        Self {
            residual: self.residual.as_ref().map(|it| (rewrite.element(&it.0), it.1.clone())),
            columns: self.columns.iter().map(|value| rewrite.expr(value)).collect(),
            is_number: self.is_number.as_ref().map(|test| rewrite.expr(test)),
            ..self.clone()
        }
    }
}

fn instructions(node: &Expr) -> f64 {
    match node.node() {
        Node::Op(op, ..) => op.instructions(),
        Node::Dequantize(it) => it.parameters().count() as f64,
        Node::Load(_) => 1.0,
        _ => 0.0,
    }
}
