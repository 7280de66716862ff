//! The largest values of each row, in falling order. See `top_k.cl`.

use super::Planner;
use super::planner::check_terms;
use super::signals::Counts;
use super::space::ceil_div;
use super::tile::{SHARE, nvidia};
use crate::codegen::{Axis, Expr, Launch, Store};
use crate::desc::DataType;
use crate::error::Result;
use crate::plan::Slot;

/// The members of a team and the values that each holds, for ever longer rows. Few kernels then
/// serve all lengths.
const TEAMS: [[i64; 2]; 3] = [[32, 4], [32, 16], [256, 16]];
const MIN_GROUP_SIZE: i64 = 128;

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

#[derive(Clone, Copy)]
struct Teams {
    size: i64,
    held: i64,
    /// Of one row, and the keys that each gives.
    parts: i64,
    listed: i64,
}

#[derive(Clone, Copy)]
enum Pass {
    Whole,
    /// Lists the parts' keys. With counts, the last part to end merges them too.
    Parts(Slot, Option<Counts>),
    Merge(Slot),
}

impl Planner<'_> {
    /// Of equal values, the first ranks higher. NaN ranks highest.
    pub fn top_k(&mut self, ranking: &Ranking) -> Result<()> {
        let &Ranking { row, position, rank, .. } = ranking;
        check_terms(&[row, position, rank])?;
        let mut teams = TEAMS.into_iter().map(|[size, held]| [self.group_size(size), held]);
        let longest = teams.next_back().expect("there are some");
        let [size, held] =
            teams.find(|[size, held]| size * held >= position.extent).unwrap_or(longest);
        let (parts, listed) =
            (ceil_div(position.extent, size * held), rank.extent.min(size * held));
        let teams = Teams { size, held, parts, listed };
        self.scoped(|planner| {
            planner.label = "top_k".into();
            if parts == 1 {
                return launch(planner, ranking, teams, Pass::Whole);
            }
            let lists = planner.scratch(DataType::S64, &[row.extent, parts, listed])?.slot;
            if Counts::are_offered(planner.target) {
                let counts = Counts::new(planner, row.extent)?;
                return launch(planner, ranking, teams, Pass::Parts(lists, Some(counts)));
            }
            launch(planner, ranking, teams, Pass::Parts(lists, None))?;
            launch(planner, ranking, teams, Pass::Merge(lists))
        })
    }
}

fn launch(planner: &mut Planner, ranking: &Ranking, teams: Teams, pass: Pass) -> Result<()> {
    let (&Ranking { row, position, rank, .. }, mut source) = (ranking, planner.source());
    let has_shuffles = Counts::are_offered(planner.target);
    has_shuffles.then(|| source.include(nvidia::WARP));
    source.include(SHARE);
    source.typedef("total_t", "ulong");
    source.constants([
        ("HAS_SHUFFLES", has_shuffles.into()),
        ("OPEN_TEAM", 0),
        ("WIDTH", 1),
        // Each round shares anew.
        ("COLUMNS", 1),
        ("TEAM", teams.size),
        ("HELD", teams.held),
        ("PARTS", (teams.parts > 1).into()),
        ("JOINS_PARTS", matches!(pass, Pass::Parts(_, Some(_))).into()),
        ("MERGES", matches!(pass, Pass::Merge(_)).into()),
    ]);
    source.values = 2 * teams.held;
    if let Pass::Parts(lists, _) | Pass::Merge(lists) = pass {
        source.pointer("part_lists", lists);
    }
    if let Pass::Parts(_, Some(counts)) = pass {
        counts.declare(&mut source);
    }
    source.divisor("parts", teams.parts);
    source.number("rows", row.extent);
    source.number("length", position.extent);
    source.number("k", rank.extent);
    source.number("listed", teams.listed);
    source.reach(row.extent * teams.parts * teams.listed);
    let value_at = source.function("real value_at").axes(&[("row", row), ("position", position)]);
    value_at.body(|formula| formula.returns(&ranking.value));
    let axes = [("row", row), ("rank", rank), ("position", position)];
    source.function("void store_result").axes(&axes).body(|it| it.store(&ranking.stores));

    let group_size = planner.group_size(teams.size.max(MIN_GROUP_SIZE));
    let groups = match pass {
        Pass::Merge(_) => row.extent,
        _ => ceil_div(row.extent * teams.parts, group_size / teams.size),
    };
    let text = include_str!("top_k.cl");
    planner.launch(source, Launch { entry: "top_k", text, groups, group_size })
}
