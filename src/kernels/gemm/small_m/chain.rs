//! Sizes `chain.cl`. All links share one tile, and each has its own count of splits.

use std::rc::Rc;

use super::layout::{self, Layout};
use super::streamed::{Streamed, TILE_M};
use super::tile::Tile;
use super::{epilogue, lead};
use crate::codegen::{Axis, Expr, Launch, Rewrite, Source, gcd};
use crate::desc::DataType;
use crate::device::{Device, Target, Tier};
use crate::error::Result;
use crate::kernels::candidates::{Candidate, Candidates, Kernel, decline_unless};
use crate::kernels::cost::Cycles;
use crate::kernels::gemm::quantized::tables::{self, Section};
use crate::kernels::gemm::{Gemm, Siblings};
use crate::kernels::signals::{Counts, declare_flags};
use crate::kernels::tile::copy::chunk_width;
use crate::kernels::tile::scheduler::Schedule;
use crate::kernels::{Planner, space};
use crate::plan::Slot;

/// A layer of a transformer has four.
const MAX_LINKS: usize = 4;
/// Of the time that a link's first weights take, what passes while it waits for the link before it.
const HIDDEN_SHARE: f64 = 0.6;
/// Of 16 KiB each, the stages of two work-groups that fill an H100's local memory.
const DEEP_RING: i64 = 7;

const KERNELS: [Kernel<Vec<Rc<Siblings>>>; 1] = [Kernel {
    name: "small_m:mma",
    tier: Tier::Mma,
    offer: |links, candidates| offer(links, candidates),
}];

/// Makes `links` in turn, in one launch. Returns false if no kernel takes them.
pub fn plan_chain(planner: &mut Planner, links: Vec<Rc<Siblings>>) -> Result<bool> {
    planner.select(&KERNELS, &links)
}

/// The strands of each part.
type Link = Vec<Vec<Streamed>>;

struct Chain<'p> {
    siblings: &'p [Rc<Siblings>],
    links: Rc<Vec<Link>>,
    tile: Tile,
    schedules: Vec<Schedule>,
}

fn written(siblings: &[Rc<Siblings>]) -> Vec<Slot> {
    siblings.iter().flat_map(|link| link.stores()).map(|store| store.element.slot).collect()
}

fn offer<'p>(siblings: &'p [Rc<Siblings>], candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, mut planner) = (candidates.target(), candidates.planner());
    decline_unless!(Counts::are_offered(target), "it joins products on NVIDIA's GPUs");
    decline_unless!(
        siblings.len() <= MAX_LINKS
            && siblings.iter().all(|it| it.m.extent == siblings[0].m.extent),
        "it chains {MAX_LINKS} products at most, of as many rows each"
    );
    let mut link =
        |it: &Siblings| it.parts.iter().map(|part| Streamed::strands(&mut planner, part)).collect();
    let links: Rc<Vec<Link>> = Rc::new(siblings.iter().map(|it| link(it)).collect::<Result<_>>()?);
    let (first, strands) = (&links[0][0][0], || links.iter().flatten().flatten());
    decline_unless!(first.mma.unit.copies_asynchronously(), "it joins products from Ampere on");
    // Those keep the compute units busy, which a launch of their own fills more evenly.
    decline_unless!(
        links.len() == 1 || !first.weights.is_narrow(),
        "it does not chain quantized products"
    );
    decline_unless!(planner.plan.steps.is_empty(), "an operand does not lie in aligned rows");
    decline_unless!(
        strands().all(|strand| strand.is_read_like(first)),
        "the products' weights are not all of one type and quantization, and in whole chunks along K"
    );
    let (weights, written) =
        (space::loads(&Expr::nodes(strands().map(|it| &it.gemm.b))), written(siblings));
    decline_unless!(
        weights.iter().all(|it| !written.contains(&it.slot)),
        "it would make its own weights"
    );
    for tile in tiles(siblings, &links, target) {
        let costed =
            (0..links.len()).map(|number| best_schedule(&links, number, tile, target.device));
        let costed: Option<(Vec<Cycles>, Vec<Schedule>)> = costed.collect();
        if let Some((cycles, schedules)) = costed {
            let chain = Chain { siblings, links: links.clone(), tile, schedules };
            candidates.offer(&planner, cycles.iter().sum(), chain);
        }
    }
    Ok(())
}

fn tiles(siblings: &[Rc<Siblings>], links: &[Link], target: Target) -> Vec<Tile> {
    let whole = standing_for(links, links[0][0][0].gemm.clone());
    let mut tiles = Tile::all(&whole, target);
    let leads = || siblings.iter().filter_map(|it| it.lead.as_ref());
    tiles.retain(|tile| leads().all(|it| it.fits(tile.group_size(&whole))));
    if links.len() == 1 || target.tier != Tier::Hopper {
        return tiles;
    }
    // Narrow tiles end a link more evenly. Hopper's cache can afford their further reads of A.
    tiles.retain(|tile| tile.fragments_n == 1);
    // But A then takes half of each stage, so long links get more stages.
    let is_long =
        |tile: &Tile| siblings.iter().all(|it| it.k.extent > 2 * DEEP_RING * tile.k(&whole));
    let has_room = |tile: &Tile| tile.m > 1 && (tile.warps(), tile.warp_chunks) == (4, 8);
    match tiles.iter().find(|tile| has_room(tile) && is_long(tile)) {
        Some(&tile) => vec![Tile { stages: DEEP_RING, ..tile }],
        None => tiles,
    }
}

/// `gemm`, as the kernel reads any of the links' own.
fn standing_for(links: &[Link], gemm: Gemm) -> Streamed {
    let group = links.iter().flatten().flatten().map(|strand| strand.group).fold(0, gcd);
    Streamed { gemm, group, ..links[0][0][0].clone() }
}

fn best_schedule(
    links: &[Link],
    number: usize,
    tile: Tile,
    device: &Device,
) -> Option<(Cycles, Schedule)> {
    let tiles: i64 = links[number].iter().map(|part| layout::tiles(part, tile.n())).sum();
    let whole = Gemm { n: vec![Axis::new(tiles * tile.n())], ..links[number][0][0].gemm.clone() };
    let whole = standing_for(links, whole);
    let cycles = |schedule: &Schedule| {
        let early = device.memory_cycles(tile.first_bytes(&whole, schedule, device) as f64);
        tile.cycles(&whole, schedule, device) - if number > 0 { HIDDEN_SHARE * early } else { 0.0 }
    };
    let schedules = tile.schedules(&whole, device).into_iter();
    let schedules = schedules.filter(|it| it.split.extent == 1 || whole.joins(it.split.extent));
    let schedule = schedules.min_by(|a, b| cycles(a).total_cmp(&cycles(b)))?;
    Some((cycles(&schedule), schedule))
}

impl Candidate for Chain<'_> {
    fn name(&self) -> String {
        let splits: String =
            self.schedules.iter().map(|it| format!("/{}", it.split.extent)).collect();
        format!("{}:chain{splits}", self.tile.name())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let (mut source, tile, written) = (planner.source(), self.tile, written(self.siblings));
        let mut parts = Vec::new();
        for (number, (link, siblings)) in self.links.iter().zip(self.siblings).enumerate() {
            let waits = number > 0 || siblings.lead.is_some();
            parts.extend(link.iter().map(|part| (&part[..], waits.then(|| written.clone()))));
        }
        let layout = Layout::new(&parts, tile.n());
        let whole = standing_for(&self.links, layout.gemm.clone());
        let (schedule, group_size) = (tile.schedule(&whole, 1), tile.group_size(&whole));
        tile.declare(&mut source, &whole, &schedule);
        let groups = self.define_links(planner, &mut source)?;
        source.number("wave", tile.wave(&whole, planner.target.device));
        layout.define(&mut source, tile.n());
        let walk = tile.table_walk(&whole, &schedule, [(tile.m, 1), (tile.n(), schedule.tiles_n)]);
        tables::declare_sections(
            &mut source,
            &layout.gemm,
            [Section::whole(&[]), layout.sections()],
            &walk,
        );
        epilogue::declare(&mut source, [tile.m, tile.n(), group_size], &layout.endings);
        let leads = Vec::from_iter(self.siblings.iter().map(|it| it.lead.as_ref()));
        lead::declare(&mut source, &leads, group_size, &written);
        let text = include_str!("chain.cl");
        planner.launch(source, Launch { entry: "small_m_chain", text, groups, group_size })
    }
}

impl Chain<'_> {
    /// Defines `link_at`, and the scratch in which work-groups meet. Gives the count of those.
    fn define_links(&self, planner: &mut Planner, source: &mut Source) -> Result<i64> {
        let (count, width) =
            (self.links.len() as i64, chunk_width(self.links[0][0][0].weights.data_type()));
        // Each link has a count, and after those each tile that is split.
        let (mut groups, mut tiles, mut counts, mut sums, mut earlier) = (0, 0, count, 0, 0);
        for (number, (link, schedule)) in self.siblings.iter().zip(&self.schedules).enumerate() {
            let (lead_rows, splits) =
                (link.lead.as_ref().map_or(0, |it| it.rows()), schedule.split.extent);
            let first = Rewrite::default().walk(&[link.m, link.k], 0).element(&link.src);
            let pitch = link.src.offset.factor(link.m) * 2;
            source.reach(pitch * TILE_M + 4 * link.k.extent);
            let of_rows = [groups, lead_rows, pitch, link.k.extent / width];
            let of_tiles =
                [tiles, schedule.tiles_n, schedule.k_tiles, splits, schedule.split_k_tiles()];
            let fields =
                of_rows.into_iter().chain(of_tiles).chain([counts, sums, earlier]).enumerate();
            source.function("Link link_at").case("link", number).body(|formula| {
                let src = formula.address(&first);
                let fields = Vec::from_iter(
                    fields.map(|(field, it)| formula.number(("link", number, field), it)),
                );
                formula.line(format!(
                    "const Link found = {{{src}, {number}, {}}}; return found;",
                    fields.join(", ")
                ));
            });
            (groups, tiles, earlier) =
                (groups + lead_rows + schedule.tiles(), tiles + schedule.tiles_n, schedule.tiles_n);
            if splits > 1 {
                (counts, sums) = (counts + schedule.tiles_n, sums + schedule.tiles());
            }
        }
        Counts::new(planner, counts)?.declare(source);
        declare_flags(planner, source, count * TILE_M)?;
        source.constants([
            ("LINKS", count),
            ("LINK_FLAGS", TILE_M),
            ("JOINS_SPLITS", (sums > 0).into()),
        ]);
        source.number("rows", self.siblings[0].m.extent);
        if sums > 0 {
            source.pointer(
                "split_sums",
                planner.scratch(DataType::F32, &[sums, self.tile.m, self.tile.n()])?.slot,
            );
        }
        Ok(groups)
    }
}
