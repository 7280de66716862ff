//! Joins a convolution's narrow groups into wide ones, whose weights are zero off the diagonal.
//! Tensor cores multiply the zeros in less time than they would take over half-empty tiles.

use super::pack;
use crate::codegen::{Axis, Expr, Index, Rewrite};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::gemm::Gemm;
use crate::kernels::space;

/// The channels that fill a tile's side.
const WIDE_GROUP: i64 = 64;

/// The same GEMM over fewer groups, if `b` is the weights of narrow ones.
pub fn joined(planner: &mut Planner, gemm: &Gemm, weights_type: DataType) -> Result<Option<Gemm>> {
    let Some(([group, input, output], count)) = narrow_groups(gemm) else { return Ok(None) };
    let wide_group = Axis::new(group.extent / count);
    let [wide_input, wide_output] = [input, output].map(|axis| Axis::new(count * axis.extent));
    let join = |narrow: Axis, wide: Axis| {
        let place = wide_group * count + wide / narrow.extent;
        Rewrite::default().walk(&[group], place).walk(&[narrow], wide % narrow.extent)
    };
    let (mut inputs, mut outputs) = (join(input, wide_input), join(output, wide_output));

    let own_input = Index::from(wide_input) - wide_output / output.extent * input.extent;
    let weight = Rewrite::default().walk(&[input], wide_input % input.extent).expr(&gemm.b);
    let weight = outputs.element(weight.as_load().expect("a rewritten load is a load"));
    let k = [space::without(&gemm.k, &[input]), vec![wide_input]].concat();
    let b =
        pack::packed(planner, &weight.guarded(own_input, input.extent).load(), &k, weights_type)?;

    let mut stores = outputs.stores(&gemm.stores_proof_against_false_nan());
    stores.iter_mut().for_each(|store| store.element = store.element.placed_anew());
    let a = inputs.expr(&gemm.a);
    Ok(Some(Gemm {
        stores,
        acc: outputs.expr(&gemm.acc),
        a: a.as_load().map_or(a.clone(), |it| it.placed_anew().load()),
        b,
        batch: [space::without(&gemm.batch, &[group]), vec![wide_group]].concat(),
        n: vec![wide_output],
        k,
        ..gemm.clone()
    }))
}

/// The axes of the groups and of one's input and output channels, and how many groups to join.
fn narrow_groups(gemm: &Gemm) -> Option<([Axis; 3], i64)> {
    let (&[output], Some(_)) = (&gemm.n[..], gemm.b.as_load()) else { return None };
    let (group, input) = group_of(&gemm.a, &gemm.batch, &gemm.k)?;
    Some(([group, input, output], joinable(group, [input, output])?))
}

/// One of `groups` and one of `channels` that together run along a dim of `operand`.
pub fn group_of(operand: &Expr, groups: &[Axis], channels: &[Axis]) -> Option<(Axis, Axis)> {
    let dims = operand.as_load()?.dim_indices();
    let mut pairs = groups.iter().flat_map(|&g| channels.iter().map(move |&c| (g, c)));
    pairs.find(|&(g, c)| dims.contains(&(g * c.extent + c)))
}

/// How many groups of these channels make a wide one, if several do.
pub fn joinable(group: Axis, channels: [Axis; 2]) -> Option<i64> {
    let max = WIDE_GROUP / channels[0].extent.max(channels[1].extent);
    (2..=max).rev().find(|count| group.extent % count == 0)
}
