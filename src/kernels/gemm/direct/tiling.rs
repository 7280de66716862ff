//! How a nest's tiles are dealt out to work-items.

use super::nest::{LINE_BYTES, Nest};
use crate::kernels::space::ceil_div;

/// A place in the number of a tile or of a step. Each of its `count` values is `distance` further
/// along a loop.
#[derive(Clone, Copy)]
pub struct Digit {
    pub number: usize,
    pub count: i64,
    pub distance: i64,
}

pub struct Tiling {
    /// Along each loop: of a work-item's results, and of one of its steps.
    pub tile: Vec<i64>,
    /// Fastest first.
    pub tiles: Vec<Digit>,
    pub steps: Vec<Digit>,
    /// The work-items that share a tile, and how many such teams a work-group has.
    pub team: i64,
    pub teams: i64,
    /// Whether neighbouring work-items are of one team.
    pub is_along_k: bool,
}

pub fn count(digits: &[Digit]) -> i64 {
    digits.iter().map(|digit| digit.count).product()
}

impl Tiling {
    pub fn new(nest: &Nest, tile: Vec<i64>, group_size: i64, has_teams: bool) -> Self {
        let digits = digits(nest, &tile);
        let (mut tiles, steps): (Vec<_>, Vec<_>) =
            digits.iter().partition(|it| it.number < nest.rank);
        if !has_teams {
            return Self { tile, tiles, steps, team: 1, teams: group_size, is_along_k: false };
        }
        // Taps come right after the contiguous channels, so that one group's teams share loads.
        let is_along_k = digits.first().is_some_and(|digit| digit.number >= nest.rank);
        if is_along_k {
            tiles.sort_by_key(|digit| !nest.is_sliding(digit.number));
        }
        let max_teams = if is_along_k { group_size / 32 } else { group_size / 2 };
        let mut teams = 1;
        for digit in &tiles {
            let is_near = nest.is_sliding(digit.number) || !is_along_k && teams < 8;
            let part = if is_near { largest_divisor(digit.count, max_teams / teams) } else { 1 };
            teams *= part;
            if part < digit.count {
                break;
            }
        }
        let team = group_size / teams;
        let team = if is_along_k && team > 32 { team / 32 * 32 } else { team };
        Self { tile, tiles, steps, team, teams, is_along_k }
    }

    pub fn group_size(&self) -> i64 {
        self.team * self.teams
    }

    /// What tells `items` neighbouring work-items apart, fastest first.
    pub fn among(&self, items: i64) -> Vec<Digit> {
        let (tiles, steps) = ((&self.tiles, self.teams), (&self.steps, self.team));
        let (mut all, mut left) = (Vec::new(), items);
        for (digits, most) in if self.is_along_k { [steps, tiles] } else { [tiles, steps] } {
            let mut wanted = most.min(left);
            left = ceil_div(left, wanted);
            for digit in digits {
                let count = digit.count.min(wanted);
                all.extend((count > 1).then_some(Digit { count, ..*digit }));
                wanted = ceil_div(wanted, count);
            }
        }
        all
    }
}

/// A warp first covers a cache line of the largest tensor. Then come the loops along which
/// work-items share what they load, and then the others in the order of that tensor's memory.
fn digits(nest: &Nest, tile: &[i64]) -> Vec<Digit> {
    let lead = nest.lead();
    let whole = |(number, &distance): (usize, &i64)| Digit {
        number,
        count: ceil_div(nest.axes[number].extent, distance),
        distance,
    };
    let stride = |digit: &Digit| lead.stride(digit.number, digit.distance);
    let mut rest = Vec::from_iter(tile.iter().enumerate().map(whole).filter(|it| it.count > 1));
    rest.sort_by_cached_key(|digit| (stride(digit) == 0, stride(digit)));
    let (mut line, line_bytes) = (Vec::new(), LINE_BYTES.min(lead.run_bytes()));
    for digit in &mut rest {
        let bytes = stride(digit);
        if nest.is_sliding(digit.number) || !(1..line_bytes).contains(&bytes) {
            break;
        }
        let most = line_bytes / bytes;
        let count = match largest_divisor(digit.count, most) {
            part if 2 * part < most && lead.run_bytes() > LINE_BYTES => digit.count,
            part => part,
        };
        line.push(Digit { count, ..*digit });
        *digit = Digit { count: digit.count / count, distance: digit.distance * count, ..*digit };
    }
    let has_channels_last = !line.is_empty();
    rest.sort_by_cached_key(|digit| match (nest.is_sliding(digit.number), stride(digit)) {
        // A loop that is not tiled has its overlaps left for neighbours to share.
        (true, bytes) if has_channels_last => (1, digit.distance, bytes),
        (true, bytes) => (0, 0, bytes),
        (false, 0) if has_channels_last => (0, 0, 0),
        (false, bytes) => (2, 0, bytes),
    });
    line.into_iter().chain(rest).filter(|digit| digit.count > 1).collect()
}

fn largest_divisor(number: i64, most: i64) -> i64 {
    (1..=most.min(number)).rev().find(|divisor| number % divisor == 0).unwrap_or(1)
}
