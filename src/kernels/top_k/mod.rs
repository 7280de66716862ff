//! The largest values of each row, in falling order. See `top_k.cl`.

use super::Planner;
use super::planner::check_terms;
use super::signals::Counts;
use super::space::{ceil_div, next_power_of_two};
use super::tile::{SHARE, nvidia};
use crate::codegen::{Axis, Expr, Launch, Source, Store};
use crate::desc::DataType;
use crate::error::Result;
use crate::plan::Slot;

/// The members of a team and the values that each holds, for ever longer rows. Few kernels then
/// serve all lengths.
const TEAMS: [[i64; 2]; 3] = [[32, 4], [32, 16], [256, 16]];
const MIN_GROUP_SIZE: i64 = 128;
const KEY_BYTES: i64 = 8;

pub struct Ranking {
    pub row: Axis,
    pub position: Axis,
    /// As long as the results of a row, and no longer than `position`.
    pub rank: Axis,
    /// At `row` and `position`.
    pub value: Expr,
    /// Made for each `row` and `rank`, with the `position` of the value that has this rank.
    pub stores: Vec<Store>,
}

/// How a ranking is divided among teams.
struct Teams<'r> {
    ranking: &'r Ranking,
    size: i64,
    held: i64,
    /// Of one row.
    parts: i64,
    /// The keys that each part gives, and where they are if a row has several.
    listed: i64,
    lists: Option<Slot>,
}

#[derive(Clone, Copy)]
enum Pass {
    /// With counts, the last part of a row to end merges its lists too.
    Parts(Option<Counts>),
    Merge,
}

impl Planner<'_> {
    /// Of equal values, the first ranks higher. NaN ranks highest.
    pub fn top_k(&mut self, ranking: &Ranking) -> Result<()> {
        check_terms(&[ranking.row, ranking.position, ranking.rank])?;
        self.scoped(|planner| {
            planner.label = "top_k".into();
            let teams = Teams::new(planner, ranking)?;
            let has_long_lists = teams.parts * teams.listed > teams.size * teams.held;
            let joins = teams.parts > 1 && !has_long_lists && Counts::are_offered(planner.target);
            let counts = joins.then(|| Counts::new(planner, ranking.row.extent)).transpose()?;
            teams.launch(planner, Pass::Parts(counts))?;
            match teams.parts {
                _ if has_long_lists => teams.merge_long_lists(planner),
                2.. if !joins => teams.launch(planner, Pass::Merge),
                _ => Ok(()),
            }
        })
    }
}

impl<'r> Teams<'r> {
    fn new(planner: &mut Planner, ranking: &'r Ranking) -> Result<Self> {
        let length = ranking.position.extent;
        let fitting = TEAMS.into_iter().find(|[size, held]| size * held >= length);
        let [size, held] = fitting.unwrap_or(TEAMS[TEAMS.len() - 1]);
        let size = planner.group_size(size);
        // Local memory must have room for every key, and for some counts.
        let room = planner.target.max_local_bytes() / (KEY_BYTES * size.max(MIN_GROUP_SIZE)) - 1;
        let held = room.clamp(1, held);
        let (parts, listed) = (ceil_div(length, size * held), ranking.rank.extent.min(size * held));
        let dims = [ranking.row.extent, listed, parts];
        let lists = (parts > 1).then(|| planner.scratch(DataType::S64, &dims)).transpose()?;
        Ok(Self { ranking, size, held, parts, listed, lists: lists.map(|it| it.slot) })
    }

    /// A source that has `keys.cl`.
    fn source<'a>(&self, planner: &Planner<'a>) -> Source<'a> {
        let (&Ranking { row, position, rank, ref stores, .. }, mut source) =
            (self.ranking, planner.source());
        source.include(include_str!("keys.cl"));
        self.lists.into_iter().for_each(|lists| source.pointer("part_lists", lists));
        source.divisor("parts", self.parts);
        source.divisor("row_keys", self.parts * self.listed);
        source.number("rows", row.extent);
        source.number("listed", self.listed);
        source.reach(row.extent * self.parts * self.listed);
        let axes = [("row", row), ("rank", rank), ("position", position)];
        source.function("void store_result").axes(&axes).body(|formula| formula.store(stores));
        source
    }

    fn launch(&self, planner: &mut Planner, pass: Pass) -> Result<()> {
        let (&Ranking { row, position, rank, .. }, mut source) =
            (self.ranking, self.source(planner));
        let has_shuffles = Counts::are_offered(planner.target);
        has_shuffles.then(|| source.include(nvidia::WARP));
        source.include(SHARE);
        source.typedef("total_t", "ulong");
        source.constants([
            ("HAS_SHUFFLES", has_shuffles.into()),
            ("OPEN_TEAM", 0),
            ("WIDTH", 1),
            ("COLUMNS", 0),
            ("TEAM", self.size),
            ("HELD", self.held),
            ("BUNCH", self.size / next_power_of_two(rank.extent)),
            ("PARTS", (self.parts > 1).into()),
            ("JOINS_PARTS", matches!(pass, Pass::Parts(Some(_))).into()),
            ("MERGES", matches!(pass, Pass::Merge).into()),
        ]);
        source.values = 2 * self.held;
        if let Pass::Parts(Some(counts)) = pass {
            counts.declare(&mut source);
        }
        source.number("length", position.extent);
        let value_at =
            source.function("real value_at").axes(&[("row", row), ("position", position)]);
        value_at.body(|formula| formula.returns(&self.ranking.value));

        // A row of several parts has the whole work-group.
        let group_size = match self.parts {
            1 => planner.group_size(self.size.max(MIN_GROUP_SIZE)),
            _ => self.size,
        };
        let groups = match pass {
            Pass::Parts(_) => ceil_div(row.extent * self.parts, group_size / self.size),
            Pass::Merge => row.extent,
        };
        let text = include_str!("top_k.cl");
        planner.launch(source, Launch { entry: "top_k", text, groups, group_size })
    }

    fn merge_long_lists(&self, planner: &mut Planner) -> Result<()> {
        let (mut source, group_size) = (self.source(planner), planner.group_size(MIN_GROUP_SIZE));
        source.number("k", self.ranking.rank.extent);
        let groups = ceil_div(self.ranking.row.extent * self.parts * self.listed, group_size);
        let text = include_str!("long_lists.cl");
        planner.launch(source, Launch { entry: "long_lists", text, groups, group_size })
    }
}
