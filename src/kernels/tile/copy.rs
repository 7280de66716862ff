//! Tells `copy.cl` where an operand's chunks are.

use crate::codegen::{Axis, Element, Formula, Index, Rewrite, Source};
use crate::desc::DataType;
use crate::kernels::space::ceil_div;

/// The elements in the 16 bytes that one copy moves.
pub fn chunk_width(data_type: DataType) -> i64 {
    128 / data_type.bits()
}

/// Axes laid end to end, with each row of the last one padded to a multiple of `granule`.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub axes: &'a [Axis],
    pub granule: i64,
}

impl Line<'_> {
    pub fn length(self) -> i64 {
        let Some((last, outer)) = self.axes.split_last() else { return 1 };
        Axis::volume(outer) * ceil_div(last.extent, self.granule) * self.granule
    }

    pub fn walk(self, rewrite: Rewrite, position: impl Into<Index>) -> Rewrite {
        let position = position.into();
        match self.axes {
            [outer @ .., last] if !outer.is_empty() && last.extent % self.granule != 0 => {
                let row = self.length() / Axis::volume(outer);
                rewrite.walk(outer, position.clone() / row).walk(&[*last], position % row)
            }
            axes => rewrite.walk(axes, position),
        }
    }
}

/// Defines `operand_chunk` for `operand`, whose rows lie along the second line. Each line comes
/// with how far the kernel goes.
pub fn define_operand(
    source: &mut Source,
    operand: &str,
    element: &Element,
    (batch_axes, batch): (&[Axis], Axis),
    [(outer, rows), (inner, columns)]: [(Line, i64); 2],
) {
    let (width, last) = (chunk_width(element.data_type), inner.axes[inner.axes.len() - 1]);
    let [row, chunk] = [rows, columns / width].map(Axis::new);
    let rewrite = outer.walk(Rewrite::default().walk(batch_axes, batch), row);
    let mut rewrite = inner.walk(rewrite, chunk * width);
    let first = rewrite.element(element);
    let is_ragged = last.extent % width != 0 || last.is_open;
    let left = is_ragged.then(|| rewrite.index(&(Index::from(last.extent) - last)));
    let function = source.function("Chunk operand_chunk").case("operand", operand);
    let function = function.axes(&[("batch", batch), ("row", row), ("chunk", chunk)]);
    function.body(|formula| return_chunk(formula, &first, left));
}

/// Returns the chunk that starts at `first`. If its row may end inside it, `left` elements remain.
pub fn return_chunk(formula: &mut Formula, first: &Element, left: Option<Index>) {
    let (address, is_inside) = (formula.address(first), formula.condition(&first.bounds));
    let width = chunk_width(first.data_type);
    let end = left.map_or("false, 16".into(), |left| {
        let left = formula.index(&left);
        format!("true, (min((index_t){left}, (index_t){width}) * 16 + {width} - 1) / {width}")
    });
    formula.line(format!("const Chunk found = {{{address}, {is_inside}, {end}}};"));
    formula.line("return found;".into());
}
