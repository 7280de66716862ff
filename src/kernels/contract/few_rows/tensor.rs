//! Few rows on NVIDIA's tensor cores, with weights that are widened in registers.

use super::weights::Weights;
use crate::codegen::{Axis, Element, Expr, Formula, Launch, Rewrite, Source, gcd};
use crate::desc::DataType;
use crate::device::Target;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::contract::mma::cost::{LOAD_LATENCY, Unit, adding};
use crate::kernels::contract::mma::stages::{self, Line, chunk};
use crate::kernels::contract::pack::{self, has_rows_along};
use crate::kernels::contract::{Contraction, Grid, cheapest, loaders, part_counts};
use crate::kernels::space::{self, ceil_div};

/// Past this, it is faster to widen the weights once, in a step of their own.
const MOST_ROWS: i64 = 64;
const TILE_ROWS: i64 = 16;
/// With fewer, a warp has too little of k, and the tiled kernels are as fast.
const FEWEST_PLAIN_TERMS: i64 = 1024;

/// A product that the kernel can make.
struct Streamed {
    product: Contraction,
    weights: Weights,
    /// What both factors are multiplied as.
    wide: DataType,
    k: Axis,
    /// See [`Weights::group`].
    group: i64,
}

/// See `tensor.cl`.
#[derive(Clone, Copy)]
struct Tile {
    rows: i64,
    bands: i64,
    warps: i64,
    own_chunks: i64,
    stages: i64,
}

/// Makes the product's stores and returns true, if its types and layouts allow.
pub fn plan(planner: &mut Planner, product: &Contraction) -> Result<bool> {
    let Some(mut streamed) = Streamed::new(planner, product) else { return Ok(false) };
    let Streamed { product, wide, k, .. } = &mut streamed;
    let is_ready = |a: &Element| a.data_type == *wide && has_rows_along(a, *k, planner);
    if !product.a.as_load().is_some_and(is_ready) {
        product.a = pack::packed(planner, &product.a, &[*k], *wide)?;
    }
    let (streamed, target) = (&streamed, planner.target);
    let priced = streamed.tiles(target).flat_map(|tile| {
        let counts = part_counts(streamed.grid(tile, 1).steps);
        let counts = counts.filter(|&parts| streamed.product.allows_parts(parts, true));
        counts.map(move |parts| (streamed.cycles(tile, parts, target), (tile, parts)))
    });
    let Some((tile, parts)) = cheapest(priced.collect()) else { return Ok(false) };
    let grid = streamed.grid(tile, parts);
    streamed.product.in_parts(planner, grid.part, |planner, product| {
        streamed.launch(planner, product, tile, &grid)
    })?;
    Ok(true)
}

impl Streamed {
    fn new(planner: &Planner, product: &Contraction) -> Option<Self> {
        let (weights, [k]) = (Weights::of(&product.b)?, product.k[..].try_into().ok()?);
        let stored = Contraction { b: weights.element.load(), ..product.clone() };
        let [wide, _] = pack::operand_types(&stored, planner.precision)?;
        let own = weights.element.data_type;
        let (rows, group) = (Axis::volume(&product.m), weights.group(k));
        let pays = match own.bits() {
            ..=8 => rows <= MOST_ROWS,
            _ => own == wide && (rows == 1 || rows <= TILE_ROWS && k.extent >= FEWEST_PLAIN_TERMS),
        };
        let fits = pays
            && wide.bits() == 16
            && group % chunk(own).max(16) == 0
            && has_rows_along(&weights.element, k, planner)
            && pack::can_pack(&product.a, k);
        // Taking off a zero point takes one infinity from another.
        let stores = match weights.zero_point {
            Some(_) => product.stores_proof_against_false_nan(),
            None => product.stores.clone(),
        };
        let product = Contraction { stores, ..product.clone() };
        fits.then_some(Self { product, weights, wide, k, group })
    }

    /// The terms that one warp takes of a step.
    fn own_terms(&self, tile: Tile) -> i64 {
        tile.own_chunks * chunk(self.weights.element.data_type)
    }

    fn group_terms(&self, tile: Tile) -> i64 {
        gcd(self.group, self.own_terms(tile))
    }

    fn grid(&self, tile: Tile, parts: i64) -> Grid {
        let Contraction { m, n, k, .. } = &self.product;
        let sizes = [(m, tile.rows), (n, 16 * tile.bands), (k, tile.warps * self.own_terms(tile))];
        super::grid(
            &self.product,
            sizes.map(|(axes, size)| ceil_div(Axis::volume(axes), size)),
            parts,
        )
    }

    fn stage_bytes(&self, tile: Tile) -> i64 {
        tile.warps * (256 * tile.bands * tile.own_chunks + 2 * tile.rows * self.own_terms(tile))
    }

    fn local_bytes(&self, tile: Tile) -> i64 {
        let groups = (tile.stages - 1) * tile.warps * self.own_terms(tile) / self.group_terms(tile);
        let tables = 8 * self.weights.shared().count() as i64 * groups * 16 * tile.bands;
        let shares = 4 * tile.warps * tile.rows * (16 * tile.bands + 4);
        shares.max(tile.stages * self.stage_bytes(tile) + tables)
    }

    fn tiles(&self, target: Target) -> impl Iterator<Item = Tile> {
        // The pool's alignment may take 128 bytes.
        let most_bytes = (target.most_local_bytes() as i64).min(226 << 10) - 128;
        let rows = if self.product.m.is_empty() { 1 } else { TILE_ROWS };
        // Bands share the reads of a, which matter less beside wide weights, and small tiles end
        // more evenly.
        let most_bands =
            if self.weights.element.data_type.bits() < 16 { 4 } else { ceil_div(rows, 8) };
        let teams = [(4, 2), (4, 4), (4, 8), (8, 4), (8, 8)].into_iter();
        let tiles = teams.flat_map(move |(warps, own_chunks)| {
            (1..=most_bands).flat_map(move |bands| {
                [3, 4].map(|stages| Tile { rows, bands, warps, own_chunks, stages })
            })
        });
        let is_shared = move |tile: &Tile| {
            (tile.warps, tile.own_chunks, tile.bands, tile.stages) == (4, 4, most_bands.min(2), 3)
        };
        let tiles = tiles.filter(move |tile| !self.product.is_open() || is_shared(tile));
        tiles.filter(move |&tile| self.local_bytes(tile) <= most_bytes)
    }

    /// Memory sets the pace, unless a compute unit is slower over its own tiles.
    fn cycles(&self, tile: Tile, parts: i64, target: Target) -> f64 {
        let (grid, unit) = (self.grid(tile, parts), Unit::of(target.device));
        let units = target.device.compute_units as i64;
        let (bits, octets) = (self.weights.element.data_type.bits(), ceil_div(tile.rows, 8));
        // A warp widens and multiplies its words of weights, and copies its share of the stage.
        let word = (if bits < 16 { 80 + 6 * octets } else { 6 * octets }) as f64 / bits as f64;
        let own = (2 * tile.bands * tile.own_chunks) as f64 * word
            + self.stage_bytes(tile) as f64 / (18 * tile.warps) as f64
            + 25.0;
        // Four warps work at once.
        let (step, ends) = (own * tile.warps as f64 / 4.0, 75.0 * tile.warps as f64);
        let step_alone = (step + 0.2 * own + 50.0).max(LOAD_LATENCY / (tile.stages - 1) as f64);

        let (tiles, steps) = (ceil_div(grid.tiles(), units), grid.part_steps as f64);
        let registers = 48 + 16 * tile.bands * octets;
        let rounds = ceil_div(tiles, unit.residents(self.local_bytes(tile), tile.warps, registers));
        let waiting = rounds as f64 * (LOAD_LATENCY + ends + steps * step_alone);
        let computing = waiting.max(tiles as f64 * (ends + steps * step));
        let bytes = grid.batch.extent * Axis::volume(&self.product.n) * self.k.extent * bits / 8;
        let moving = bytes as f64 / (unit.memory_bytes * units as f64);
        let adding = adding(&self.product, parts, target.device);
        computing.max(moving) + 0.2 * computing.min(moving) + adding
    }

    fn launch(
        &self,
        planner: &mut Planner,
        product: &Contraction,
        tile: Tile,
        grid: &Grid,
    ) -> Result<()> {
        let (mut source, own) = (planner.source(), self.weights.element.data_type);
        grid.declare(&mut source);
        stages::declare_multiply(&mut source, [self.wide; 2]);
        source.define("DECODE_B", format!("decode_{}", own.name()));
        source.define("ENCODE_PAIR", format!("encode_two_{}", self.wide.name()));
        for (name, value) in [
            ("ROWS", tile.rows),
            ("BANDS", tile.bands),
            ("OWN_CHUNKS", tile.own_chunks),
            ("STAGES", tile.stages),
            ("GROUP_TERMS", self.group_terms(tile)),
            ("IS_BF16", (self.wide == DataType::Bf16).into()),
            ("B_BITS", own.bits()),
            ("B_IS_INTEGER", own.is_integer().into()),
            ("B_IS_SIGNED", matches!(own, DataType::S4 | DataType::S8).into()),
            ("HAS_SCALES", self.weights.scale.is_some().into()),
            ("HAS_ZERO_POINTS", self.weights.zero_point.is_some().into()),
        ] {
            source.define(name, value);
        }
        let (rows, spare) =
            ((grid.tiles_m + product.spare_tiles()) * tile.rows, product.open_spare());
        let columns = (grid.tiles_n + spare) * 16 * tile.bands;
        let step = tile.warps * self.own_terms(tile);
        let line = |axes| Line { axes, granule: 1 };
        let a = product.a.as_load().expect("a packed factor is a load");
        for (name, element, side) in [
            ("COPY_A", a, (line(&product.m), rows)),
            ("COPY_B", &self.weights.element, (line(&product.n), columns)),
        ] {
            let lines = [side, (line(&product.k), (grid.steps + spare) * step)];
            stages::define_copy(&mut source, name, element, (&product.batch, grid.batch), lines);
        }
        let groups = Axis::new((grid.steps + 2 * tile.stages) * step / self.group_terms(tile));
        self.define_entries(&mut source, [grid.batch, groups, Axis::new(columns)], tile);
        loaders::define_store(&mut source, product, grid, [tile.rows, 16 * tile.bands], 1);

        let Tile { rows, bands, warps, own_chunks, stages } = tile;
        let label = format!(
            "few_rows:mma:{rows}x{}w{warps}:{own_chunks}x{stages}{}",
            16 * bands,
            grid.suffix()
        );
        let text = concat!(include_str!("widen.cl"), include_str!("tensor.cl"));
        let launch =
            Launch { entry: "few_rows", text, groups: grid.tiles(), group_size: 32 * warps };
        planner.launch(&label, source, launch)
    }

    /// `FETCH_ENTRY` loads the bits of a group's scale and zero point. `WRITE_ENTRY` puts their
    /// values in the tables: apart, so that nothing waits for the loads.
    fn define_entries(&self, source: &mut Source, [batch, group, column]: [Axis; 3], tile: Tile) {
        let mut rewrite = Rewrite::default()
            .walk(&self.product.batch, batch)
            .walk(&self.product.n, column)
            .walk(&[self.k], group * self.group_terms(tile));
        let values: Vec<Expr> = self.weights.shared().map(|value| rewrite.expr(value)).collect();
        let mut define = |name: &str, write: fn(&mut Formula, usize, &Expr, &Element)| {
            let axes = [("batch", batch), ("group", group), ("column", column)];
            source.formula(name, &axes, &["held", "to"], None, |formula| {
                for (number, value) in values.iter().enumerate() {
                    write(formula, number, value, &space::loads(&Expr::parts([value]))[0]);
                }
            });
        };
        define("FETCH_ENTRY", |formula, number, _, load| {
            formula.fetch(load, &format!("(held + {number})"));
        });
        define("WRITE_ENTRY", |formula, number, value, load| {
            formula.bind_fetched(load, format!("(held + {number})"));
            let value = formula.value(value);
            formula.line(format!("to[{number} * ENTRIES] = {value};"));
        });
    }
}
