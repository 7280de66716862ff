//! Products whose stores combine a few gates of each channel. See `gated.cl`.

use super::choice::Choice;
use super::{BLOCK, cost, emit};
use crate::codegen::{Axis, Expr, Launch, Rewrite, Source, Store};
use crate::desc::DataType;
use crate::device::Device;
use crate::error::Result;
use crate::kernels::contract::mma::stages::{self, Line, chunk};
use crate::kernels::contract::{Contraction, Grid, cheapest, operands, pack};
use crate::kernels::space::{self, Runs, ceil_div};
use crate::kernels::{Planner, sm90};

/// The channels of a tile.
const WIDTHS: [i64; 3] = [8, 16, 32];
const STAGES: i64 = 8;
/// As many as the narrowest tile has cells.
const COPIERS: i64 = BLOCK * WIDTHS[0];
/// For a row of 128 bytes from the cache: to one compute unit, and to any of them.
const OWN_ROW_CYCLES: f64 = 2.6;
const ANY_ROW_CYCLES: f64 = 0.02;
/// For a tile's first rows to arrive, and for its cell in each column.
const START_CYCLES: f64 = 2000.0;
const COLUMN_CYCLES: f64 = 20.0;

/// A product that the kernel can make.
struct Gated<'a> {
    product: &'a Contraction,
    /// The gate's axis and the channel's.
    n: [Axis; 2],
    k: Axis,
    /// What stands for each gate's sum in `stores`.
    sums: &'a [Expr],
    stores: &'a [Store],
}

/// Makes `stores`, which read the gates of `product` as `sums`. Returns false unless that is
/// quicker than storing the product first.
pub fn plan(
    planner: &mut Planner,
    product: &Contraction,
    sums: &[Expr],
    stores: &[Store],
) -> Result<bool> {
    let types = pack::operand_types(product, planner.precision);
    let (Some(types), &[gate, channel], &[k]) = (types, &product.n[..], &product.k[..]) else {
        return Ok(false);
    };
    let is_ready = |(factor, data_type)| operands::has_rows(planner, factor, data_type, k);
    if ![&product.a, &product.b].into_iter().zip(types).all(is_ready) {
        return Ok(false);
    }
    let gated = Gated { product, n: [gate, channel], k, sums, stores };
    let priced = WIDTHS.map(|width| (gated.cycles(width, planner.target.device), width));
    let Some(width) = cheapest(priced.into()) else { return Ok(false) };
    // The other way also writes its tensor maps, which its own price leaves out.
    let second =
        2.0 * START_CYCLES + cost::pass_cycles(8.0 * Axis::volume(product.dot.axes()) as f64);
    let cycles = gated.cycles(width, planner.target.device);
    let is_quicker = |first: Choice| first.cycles + second < cycles;
    if !product.m.is_empty() && Choice::best(planner, product).is_some_and(is_quicker) {
        return Ok(false);
    }
    gated.launch(planner, width).map(|()| true)
}

impl Gated<'_> {
    fn data_type(&self) -> DataType {
        operands::data_type(&self.product.a)
    }

    /// The terms of a step.
    fn step(&self) -> i64 {
        8 * chunk(self.data_type())
    }

    fn grid(&self, width: i64) -> Grid {
        let counts = [
            ceil_div(Axis::volume(&self.product.m), BLOCK),
            ceil_div(self.n[1].extent, width),
            ceil_div(self.k.extent, self.step()),
        ];
        Grid::new(self.product, counts, 1)
    }

    /// Every tile reads its rows afresh, and the cache as a whole is soon the limit.
    fn cycles(&self, width: i64, device: &Device) -> f64 {
        let (grid, columns) = (self.grid(width), (self.n[0].extent * width) as f64);
        let waves = ceil_div(grid.tiles(), device.compute_units as i64) as f64;
        let rows = Axis::volume(&self.product.m).min(BLOCK) as f64 + columns;
        let step = rows * (OWN_ROW_CYCLES * waves).max(ANY_ROW_CYCLES * grid.tiles() as f64);
        grid.steps as f64 * step + waves * (START_CYCLES + COLUMN_CYCLES * columns)
    }

    fn launch(&self, planner: &mut Planner, width: i64) -> Result<()> {
        let (grid, gates) = (self.grid(width), self.n[0].extent);
        let mut source = planner.source();
        sm90::declare(&mut source);
        grid.declare(&mut source);
        for (name, value) in [
            ("GATES", gates),
            ("CHANNELS", width),
            ("STAGES", STAGES),
            ("COPIERS", COPIERS),
            ("IS_TF32", (self.data_type() == DataType::F32).into()),
        ] {
            source.define(name, value);
        }
        emit::define_multiply(&mut source, self.product, gates * width, false);
        self.define_copies(&mut source, &grid, width);
        self.define_cell(&mut source, &grid, width, BLOCK * width / COPIERS);
        let (text, groups) = (include_str!("gated.cl"), grid.tiles());
        let launch = Launch { entry: "gated", text, groups, group_size: COPIERS + 128 };
        planner.launch(&format!("hopper:{BLOCK}x{}g", gates * width), source, launch)
    }

    fn define_copies(&self, source: &mut Source, grid: &Grid, width: i64) {
        let (Self { product, n: [gate, channel], .. }, line) =
            (self, |axes| Line { axes, granule: 1 });
        let [block, within] = [grid.tiles_n, width].map(Axis::new);
        let b = Rewrite::default().walk(&[*channel], block * width + within).expr(&product.b);
        let columns = [block, *gate, within];
        for (name, factor, side) in [
            ("COPY_A", &product.a, (line(&product.m), grid.tiles_m * BLOCK)),
            ("COPY_B", &b, (line(&columns), Axis::volume(&columns))),
        ] {
            let element = factor.as_load().expect("a factor with rows is a load");
            let lines = [side, (line(&product.k), grid.steps * self.step())];
            stages::define_copy(source, name, element, (&product.batch, grid.batch), lines);
        }
    }

    /// `FETCH` loads what the stores of a run of channels read, and `FINISH` makes them.
    fn define_cell(&self, source: &mut Source, grid: &Grid, width: i64, lanes: i64) {
        let (row, channel) = (Axis::new(grid.tiles_m * BLOCK), &self.n[1..]);
        let runs = Runs::new(channel, lanes, width / lanes);
        let rewrite = Rewrite::default().walk(&self.product.batch, grid.batch);
        let mut rewrite = runs.walk(rewrite.walk(&self.product.m, row), channel);
        let stores = rewrite.stores(self.stores);
        let loads = space::loads(&Expr::parts(stores.iter().map(|store| &store.value)));
        source.define("LANES", lanes);
        source.define("CELL_LOADS", loads.len());
        let axes = [("batch", grid.batch), ("row", row), ("run", runs.run)];
        source.formula("FETCH", &axes, &["fetched"], Some(runs.lane), |formula| {
            for (number, load) in loads.iter().enumerate() {
                formula.fetch(load, &format!("fetched[{number}]"));
            }
        });
        source.formula("FINISH", &axes, &["gates", "fetched"], Some(runs.lane), |formula| {
            for (number, sum) in self.sums.iter().enumerate() {
                formula.bind(&rewrite.expr(sum), format!("gates[{number}][lane]"));
            }
            for (number, load) in loads.iter().enumerate() {
                formula.bind_fetched(load, format!("fetched[{number}]"));
            }
            formula.store(&stores);
        });
    }
}
