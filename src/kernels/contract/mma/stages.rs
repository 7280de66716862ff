//! The macros that `stages.cl` and `multiply.cl` call.

use crate::codegen::{Axis, Element, Index, Rewrite, Source};
use crate::desc::DataType;
use crate::kernels::space::ceil_div;

/// The elements in the 16 bytes that one copy moves.
pub fn chunk(data_type: DataType) -> i64 {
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

/// Gives a kernel `warp.cl` and `multiply.cl`, for factors of these types.
pub fn declare_multiply(source: &mut Source, [a, b]: [DataType; 2]) {
    source.include(include_str!("../../warp.cl"));
    source.include(include_str!("multiply.cl"));
    let instruction = match a.bits() {
        8 => format!("m16n8k32.row.col.s32.{}.{}.s32", a.name(), b.name()),
        16 => format!("m16n8k16.row.col.f32.{0}.{0}.f32", a.name()),
        _ => "m16n8k8.row.col.f32.tf32.tf32.f32".to_string(),
    };
    let (c_type, constraint) = if a.is_integer() { ("int", "+r") } else { ("float", "+f") };
    source.define("SHAPE_AND_TYPES", format!("\"{instruction}\""));
    source.define("sum_t", c_type);
    source.define("sum2_t", format!("{c_type}2"));
    source.define("SUM_OPERAND(sum)", format!("\"{constraint}\"(sum)"));
}

/// Gives a kernel `stages.cl` and `name(batch, row, chunk, to)`, which copies one chunk of
/// `element`. Its rows lie along the second line. Each line comes with how far the kernel goes.
pub fn define_copy(
    source: &mut Source,
    name: &str,
    element: &Element,
    (batch_axes, batch): (&[Axis], Axis),
    [(outer, rows), (inner, columns)]: [(Line, i64); 2],
) {
    source.include(include_str!("stages.cl"));
    let (lanes, last) = (chunk(element.data_type), inner.axes[inner.axes.len() - 1]);
    let [row, number] = [rows, columns / lanes].map(Axis::new);
    let rewrite = outer.walk(Rewrite::default().walk(batch_axes, batch), row);
    let mut rewrite = inner.walk(rewrite, number * lanes);
    let first = rewrite.element(element);
    let axes = [("batch", batch), ("row", row), ("chunk", number)];
    source.formula(name, &axes, &["to"], None, |formula| {
        let (from, is_inside) = (formula.address(&first), formula.condition(&first.bounds));
        if last.extent % lanes == 0 && !last.is_open {
            return formula.line(format!("copy_chunk(to, {from}, {is_inside});"));
        }
        let left = formula.index(&rewrite.index(&(Index::from(last.extent) - last)));
        let bytes =
            format!("(min((index_t){left}, (index_t){lanes}) * 16 + {lanes} - 1) / {lanes}");
        formula.line(format!("copy_bytes(to, {from}, {is_inside} ? {bytes} : 0);"));
    });
}
