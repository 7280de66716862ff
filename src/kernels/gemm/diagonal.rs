//! The gradient of narrow groups' weights, as the diagonal blocks of that of wide groups. Tensor
//! cores make the blocks that are dropped in less time than they would take over near-empty tiles.

use super::Gemm;
use super::operands::groups::{group_of, joinable};
use super::operands::pack;
use crate::codegen::{Axis, Index, Rewrite};
use crate::error::Result;
use crate::kernels::candidates::{Candidates, decline_unless};
use crate::kernels::space;
use crate::unsupported;

pub fn offer<'p>(gemm: &'p Gemm, candidates: &mut Candidates<'p>) -> Result<()> {
    let (group, channels, count) = narrow_groups(gemm)
        .ok_or_else(|| unsupported!("M and N are not the channels of narrow groups"))?;
    pack::operand_types(gemm, candidates.planner().precision)?;
    decline_unless!(!gemm.is_open() && gemm.segments.is_none(), "its dims come at run time");
    let wide_group = Axis::new(group.extent / count);
    let wide = channels.map(|channel| Axis::new(count * channel.extent));
    let [a, b] = [0, 1].map(|side| {
        let (narrow, wide) = (channels[side], wide[side]);
        let rewrite = Rewrite::default().walk(&[group], wide_group * count + wide / narrow.extent);
        rewrite.walk(&[narrow], wide % narrow.extent).expr([&gemm.a, &gemm.b][side])
    });
    let taps = |side: &[Axis]| space::without(side, &channels);
    let batch = [space::without(&gemm.batch, &[group]), vec![wide_group]].concat();
    let axes = [batch, taps(&gemm.m), vec![wide[0]], taps(&gemm.n), vec![wide[1]]].concat();
    candidates.offer_steps("diagonal", |planner| {
        let blocks = planner.temporary(gemm.acc_type, &axes)?;
        planner.dispatch(vec![blocks.store(a.dot(b, &gemm.k))])?;
        let own = |side: usize| group % count * channels[side].extent + Index::from(channels[side]);
        let diagonal = Rewrite::default().walk(&[wide_group], group / count);
        let block = diagonal.walk(&[wide[0]], own(0)).walk(&[wide[1]], own(1)).element(&blocks);
        planner.dispatch(Rewrite::default().replace(&gemm.acc, block.load()).stores(&gemm.stores))
    })
}

/// The axis of the groups, those of a group's channels in M and in N, and how many groups to join.
fn narrow_groups(gemm: &Gemm) -> Option<(Axis, [Axis; 2], i64)> {
    let (group, in_m) = group_of(&gemm.a, &gemm.batch, &gemm.m)?;
    let (_, in_n) = group_of(&gemm.b, &[group], &gemm.n)?;
    Some((group, [in_m, in_n], joinable(group, [in_m, in_n])?))
}
