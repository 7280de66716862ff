//! Writes the functions that `direct.cl` declares.

use std::collections::HashMap;

use super::cost::{self, split_steps};
use super::nest::Nest;
use super::tiling::{Digit, Tiling, count};
use crate::codegen::{Axis, Bound, Expr, Index, Launch, Rewrite, Source};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::gemm::{Gemm, loaders};
use crate::kernels::space::ceil_div;

/// The most accumulators of a work-item that are in local memory at once.
const MAX_EXCHANGED: i64 = 12;

struct Emitter<'a> {
    gemm: &'a Gemm,
    nest: &'a Nest,
    /// Of a tile's results, and of a step.
    sizes: [&'a [i64]; 2],
    tile: Axis,
    step: Axis,
    /// Along each loop, where the tile or the step starts.
    origin: Vec<Index>,
}

pub fn launch(
    planner: &mut Planner,
    gemm: &Gemm,
    nest: &Nest,
    tiling: &Tiling,
    split: Axis,
) -> Result<()> {
    let [tile, step] = [&tiling.tiles, &tiling.steps].map(|digits| Axis::new(count(digits)));
    let mut origin = vec![Index::default(); nest.axes.len()];
    for (digits, axis) in [(&tiling.tiles, tile), (&tiling.steps, step)] {
        let counts = Vec::from_iter(digits.iter().rev().map(|digit| digit.count));
        for (&Digit { number, distance, .. }, value) in
            digits.iter().rev().zip(Index::from(axis).unravel(&counts))
        {
            origin[number] = origin[number].clone() + value * distance;
        }
    }
    let emitter =
        Emitter { gemm, nest, sizes: tiling.tile.split_at(nest.rank).into(), tile, step, origin };
    let (mut source, results) = (planner.source(), emitter.results());
    source.values = cost::values(nest, &tiling.tile);
    source.typedef("acc_t", loaders::acc_type(gemm));
    source.constants([("RESULTS", results), ("TEAM", tiling.team)]);
    source.number("steps", step.extent);
    source.number("zero", 0);
    emitter.multiply_step(&mut source);
    let groups = ceil_div(tile.extent, tiling.teams);
    if tiling.team == 1 {
        source.define("HAS_ONE_STEP", u8::from(step.extent == 1));
        source.number("tiles", tile.extent);
        emitter.store_tile(&mut source);
    } else {
        source.define("EXCHANGED", ceil_div(results, ceil_div(results, MAX_EXCHANGED)));
        source.define("IS_ALONG_K", u8::from(tiling.is_along_k));
        source.number("split_steps", split_steps(tiling, split.extent));
        source.reach(2 * (step.extent + tiling.team));
        source.divisor("split_groups", groups);
        emitter.store_sum(&mut source, split);
    }
    let (text, groups, group_size) =
        (include_str!("direct.cl"), groups * split.extent, tiling.group_size());
    planner.launch(source, Launch { entry: "gemm_direct", text, groups, group_size })
}

impl Emitter<'_> {
    fn results(&self) -> i64 {
        self.sizes[0].iter().product()
    }

    fn multiply_step(&self, source: &mut Source) {
        let (nest, points) = (self.nest, self.sizes.map(Index::points));
        let (mut known, mut loads) = (HashMap::new(), Vec::new());
        let mut factors = |point: Vec<i64>| {
            [0, 1].map(|side| {
                let operand = &nest.operands[side];
                *known.entry((side, operand.key(&point))).or_insert_with(|| {
                    let loops = self.origin.iter().zip(&point).map(|(from, &by)| from.clone() + by);
                    loads.push(operand.at(&Vec::from_iter(loops)).load());
                    loads.len() - 1
                })
            })
        };
        let mut terms = |k: &Vec<i64>| {
            Vec::from_iter(points[0].iter().map(|result| factors([&result[..], k].concat())))
        };
        let terms: Vec<Vec<[usize; 2]>> = points[1].iter().map(&mut terms).collect();

        let function = source.function("void multiply_step");
        function.axes(&[("tile", self.tile), ("step", self.step)]).parameters("acc_t *acc").body(
            |formula| {
                loads.iter().filter_map(Expr::as_load).for_each(|element| formula.anchor(element));
                let followers = formula.fetch_neighbours(&loads);
                let values = Vec::from_iter(loads.iter().map(|load| formula.value(load)));
                let fetches = loads.iter().zip(&values).filter(|it| !followers.contains(it.0));
                let mixed =
                    Vec::from_iter(fetches.map(|it| format!("as_uint({})", it.1))).join(" ^ ");
                formula.line(format!("if (!have_arrived(args, {mixed})) return;"));
                for (k, terms) in points[1].iter().zip(terms) {
                    // A term past K's end is left out, since zero times an infinity is not zero.
                    let bound = |(it, &by): (usize, &i64)| {
                        Bound::new(self.origin[it].clone() + by, nest.axes[it].extent)
                    };
                    let is_inside =
                        formula.condition(&Vec::from_iter((nest.rank..).zip(k).map(bound)));
                    let add = |(result, [a, b]): (usize, [usize; 2])| {
                        format!("acc[{result}] += (acc_t){} * (acc_t){}; ", values[a], values[b])
                    };
                    let sums: String = terms.into_iter().enumerate().map(add).collect();
                    formula.line(format!("if ({is_inside}) {{ {sums}}}"));
                }
            },
        );
    }

    /// Takes the results' axes to the one of this number within the tile.
    fn at(&self, result: Index) -> Rewrite {
        let places = self.nest.axes.iter().zip(&self.origin).zip(result.unravel(self.sizes[0]));
        places.fold(Rewrite::default(), |rewrite, ((&axis, from), by)| {
            rewrite.walk(&[axis], from.clone() + by)
        })
    }

    fn store_tile(&self, source: &mut Source) {
        let (Gemm { stores, acc, .. }, results) = (self.gemm, self.results());
        let dst = &stores[0].element;
        let moves_as_words = |&within: &Axis| {
            let words = || self.at(within.into()).element(dst).vector_words(within, source.target);
            results % within.extent == 0 && words().is_some_and(|words| words <= 4)
        };
        let within =
            [16, 8, 4, 2].map(Axis::new).into_iter().find(moves_as_words).unwrap_or(Axis::new(1));
        let function = source.function("void store_tile").axes(&[("tile", self.tile)]);
        function.parameters("const acc_t *acc").vector(within).body(|formula| {
            let mut all = Vec::new();
            for first in (0..results).step_by(within.extent as usize) {
                let mut rewrite = self.at(within + first);
                let sum = rewrite.expr(acc);
                formula.bind(&sum, format!("acc[{first} + e]"));
                all.extend(rewrite.stores(stores));
            }
            all.iter().for_each(|store| formula.anchor(&store.element));
            formula.store(&all);
        });
    }

    fn store_sum(&self, source: &mut Source, split: Axis) {
        let result = Axis::new(self.results());
        let mut rewrite = self.at(result.into());
        let axes = [("split", split), ("tile", self.tile), ("result", result)];
        source.function("void store_sum").axes(&axes).parameters("acc_t sum").body(|formula| {
            formula.bind(&rewrite.expr(&self.gemm.acc), "sum");
            formula.store(&rewrite.stores(&self.gemm.stores));
        });
    }
}
