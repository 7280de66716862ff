//! Keys or values as `decode.cl` reads them: loads that are made ahead, and a formula of their bits.

use super::scores::{bind_each, fetch_each, unrounded};
use crate::codegen::{Axis, Element, Expr, Kind, Node, Op, Rewrite, Source};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::attention::tiles::{Tiles, in_vectors};
use crate::kernels::attention::{Attention, loaders};
use crate::kernels::candidates::decline_unless;
use crate::kernels::space::{self, ceil_div, next_power_of_two};
use crate::kernels::tile::{copy, nvidia};
use crate::unsupported;

/// More are loaded where they are used.
pub const MAX_SCALES: usize = 2;
pub const MAX_INDICES: usize = 2;

pub struct Operand {
    formula: Expr,
    along: Axis,
    /// Of the elements that it is made from.
    pub bits: i64,
    /// The elements that a lane loads at once.
    pub width: i64,
    /// Of a row, with its padding.
    pub length: i64,
}

/// An operand's loads that vary with the key, at one vector.
struct Loads {
    vectors: Vec<Element>,
    scales: Vec<Element>,
    indices: Vec<Element>,
}

impl Operand {
    /// `lanes` of them share a row.
    pub fn new(
        planner: &Planner,
        attention: &Attention,
        (operand, along): (&Expr, Axis),
        lanes: i64,
    ) -> Result<Self> {
        let formula = unrounded(operand, attention.operand_type);
        let loads = space::loads(&Expr::nodes([&formula]));
        let widest = loads.iter().filter(|it| it.offset.step(along) == Some(1));
        let bits = widest
            .filter(|it| it.offset.mentions(attention.key))
            .map(|it| it.data_type.bits())
            .max();
        let bits = bits.ok_or_else(|| unsupported!("a key's or value's row is not contiguous"))?;
        let width = next_power_of_two(ceil_div(along.extent, lanes))
            .max(32 / bits)
            .clamp(4, 128 / bits.clamp(8, 32));
        let length = ceil_div(along.extent, lanes * width) * lanes * width;
        let (mut rewrite, vector, within) = in_vectors(Default::default(), along, length, width);
        let Loads { vectors, .. } =
            Loads::of(&rewrite.expr(&formula), attention.key, [vector, within]);
        let is_in_words = |it: &Element| {
            it.vector_words(within, planner.target).is_some()
                && it.has_whole_vectors(within)
                && (vector.extent == 1 || it.offset.step(vector) == Some(width))
        };
        decline_unless!(
            matches!(&vectors[..], [only] if is_in_words(only)),
            "keys or values are not in aligned vectors of {width}"
        );
        Ok(Self { formula, along, bits, width, length })
    }

    pub fn define(&self, source: &mut Source, tiles: &Tiles, name: &str) {
        let vectors = (self.along, self.length, self.width);
        let (value, vector, within) = loaders::padded(tiles, &self.formula, vectors);
        let Loads { vectors, scales, indices } = Loads::of(&value, tiles.key.1, [vector, within]);
        let axes = [tiles.batch, tiles.key, ("vector", vector)];
        let ptx_target = source.target.device.ptx_target();
        source.include(nvidia::BYTES);
        source.include(include_str!("decode_operand.cl"));

        let is_plain =
            value.as_load().is_some_and(|it| it.data_type == tiles.attention.operand_type);
        source.define(&format!("{name}_ARE_PLAIN"), u8::from(is_plain));

        let function = source.function("void fetch_indices").case("operand", name).axes(&axes[..2]);
        function.parameters("uint *indices").body(|it| fetch_each(it, &indices, "indices"));
        let function = source.function("Chunk vector_at").case("operand", name).axes(&axes);
        function.parameters("const uint *indices").body(|formula| {
            bind_each(formula, &indices, "indices");
            copy::return_chunk(
                formula,
                &Rewrite::default().walk(&[within], 0).element(&vectors[0]),
                None,
            );
        });
        let function = source.function("void fetch_scales").case("operand", name).axes(&axes);
        function.parameters("const uint *indices, uint *scales").body(|formula| {
            bind_each(formula, &indices, "indices");
            fetch_each(formula, &scales, "scales");
        });
        let function = source.function("void decode_vector").case("operand", name).axes(&axes);
        let parameters = "const uint *words, const uint *scales, float *values";
        function.vector(within).parameters(parameters).body(|formula| {
            formula.bind_fetched(&vectors[0], "words");
            bind_each(formula, &scales, "scales");
            for load in widened(&value, &vectors[0], ptx_target) {
                formula.bind(&load, format!("widen_{}(words, e)", vectors[0].data_type.name()));
            }
            let value = formula.value(&value);
            formula.each_element(format!("values[e] = {value};"));
        });
    }
}

impl Loads {
    fn of(value: &Expr, key: Axis, [vector, within]: [Axis; 2]) -> Self {
        let varies = |it: &Element, axis: Axis| it.load().varies_along(&[axis]);
        let mut loads = space::loads(&Expr::nodes([value]));
        loads.retain(|it| varies(it, key));
        let gathered = loads.iter().flat_map(|it| Node::Load(it.clone()).children());
        let mut indices = space::loads(&Expr::nodes(&Vec::from_iter(gathered)));
        loads.retain(|it| !indices.contains(it));
        indices
            .retain(|it| it.data_type.bits() <= 32 && !varies(it, vector) && !varies(it, within));
        indices.truncate(MAX_INDICES);
        let (vectors, mut scales): (Vec<_>, Vec<_>) =
            loads.into_iter().partition(|it| varies(it, within));
        scales.retain(|it| it.data_type.bits() <= 32);
        scales.truncate(MAX_SCALES);
        Self { vectors, scales, indices }
    }
}

/// The loads of `element` in `value`, if it has a quick way to a float and is only used as one.
fn widened(value: &Expr, element: &Element, ptx_target: u32) -> Vec<Expr> {
    let is_quick = match element.data_type {
        DataType::S8 | DataType::U8 => true,
        DataType::F8E4m3 => ptx_target >= 89,
        _ => false,
    };
    let (nodes, is_load) = (Expr::nodes([value]), |node: &Expr| node.as_load() == Some(element));
    let takes_real = |node: &Expr| {
        matches!(node.node(), Node::Op(Op::Combine(_) | Op::Sub | Op::Convert, Kind::Real, _))
    };
    let mut readers = nodes.iter().filter(|node| node.node().children().iter().any(is_load));
    let is_widened = is_quick && readers.all(takes_real);
    nodes.iter().filter(|node| is_widened && is_load(node)).cloned().collect()
}
