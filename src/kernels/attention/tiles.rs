//! What `tiles.cl` declares, for every kernel of attention.

use super::{Attention, Output};
use crate::codegen::{Axis, Element, Formula, Index, Launch, Rewrite, Source, Store};
use crate::desc::DataType;
use crate::device::Device;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::cost::Cycles;
use crate::kernels::space::ceil_div;
use crate::kernels::tile::copy::{self, Line};
use crate::kernels::tile::{self, scheduler::Schedule};

/// The keys and values that a raster group may have, to stay in the cache.
const RASTER_BYTES: i64 = 16 << 20;
/// A split with fewer elements of keys and values than this does not repay a second launch.
const MIN_SPLIT_ELEMENTS: i64 = 128 << 10;
/// Fewer keys cost as much as this many, so that a cache keeps its kernel as it grows.
const MIN_COSTED_KEYS: i64 = 4096;

/// How a kernel cuts up the work.
#[derive(Clone, Copy)]
pub struct Shape {
    pub tile_rows: i64,
    /// The keys that it takes at a time.
    pub block: i64,
    /// With their padding.
    pub channels: i64,
    /// The channels that a work-item stores together.
    pub width: i64,
    /// With fewer tiles than this, the keys are split.
    pub wanted_tiles: i64,
}

/// A named axis that a kernel counts with.
pub type Counter = (&'static str, Axis);

/// How tiles are numbered. See `tile_at`.
#[derive(Clone, Copy)]
pub struct Order {
    /// The batches in a raster group. It divides their count.
    pub raster: i64,
    /// Whether every other group starts with its shortest tiles.
    pub turns: bool,
}

pub struct Tiles<'a> {
    pub attention: &'a Attention,
    pub shape: Shape,
    pub batch: Counter,
    pub row: Counter,
    pub key: Counter,
    pub schedule: Schedule,
    turns: bool,
}

/// Has `axis` be `vector * width + within`, with as many vectors as cover `length`.
pub fn in_vectors(rewrite: Rewrite, axis: Axis, length: i64, width: i64) -> (Rewrite, Axis, Axis) {
    let [vector, within] = [ceil_div(length, width), width].map(Axis::new);
    (rewrite.walk(&[axis], Index::from(vector) * width + within), vector, within)
}

impl<'a> Tiles<'a> {
    /// For a kernel that merges its splits in a second launch.
    pub fn new(attention: &'a Attention, shape: Shape) -> Self {
        let key_elements = attention.key.extent.saturating_mul(attention.row_elements());
        Self::with_max_splits(attention, shape, key_elements / MIN_SPLIT_ELEMENTS)
    }

    pub fn with_max_splits(attention: &'a Attention, shape: Shape, max_splits: i64) -> Self {
        let [batches, rows, keys] = [attention.batch(), attention.rows(), vec![attention.key]]
            .map(|axes| Axis::volume(&axes));
        let (row_tiles, key_elements) =
            (ceil_div(rows, shape.tile_rows), keys.saturating_mul(attention.row_elements()));
        let splits = (shape.wanted_tiles / (batches * row_tiles)).min(max_splits).max(1);
        let max_raster =
            attention.key_range.as_ref().map_or(1, |_| RASTER_BYTES / 2 / key_elements);
        let raster_m =
            (1..=max_raster.min(batches)).rev().find(|it| batches % it == 0).unwrap_or(1);
        let [split, batch] = [splits, 1].map(Axis::new);
        let schedule = Schedule {
            split,
            batch,
            tiles_m: batches,
            tiles_n: row_tiles,
            k_tiles: 1,
            raster_m,
            segmented: None,
        };
        let [batch, row, key] = [("batch", batches), ("row", rows), ("key", keys)]
            .map(|(name, count)| (name, Axis::new(count)));
        Self { attention, shape, batch, row, key, schedule, turns: false }
    }

    pub fn order(&self) -> Order {
        Order { raster: self.schedule.raster_m, turns: self.turns }
    }

    pub fn in_order(&self, Order { raster, turns }: Order) -> Self {
        Self { schedule: Schedule { raster_m: raster, ..self.schedule }, turns, ..*self }
    }

    /// For a kernel in which a tile takes `each_key`, and a compute unit one tile at a time.
    pub fn cycles(&self, each_key: Cycles, device: &Device) -> Cycles {
        let tiles = self.schedule.tiles_m * self.schedule.tiles_n;
        let splits = (self.shape.wanted_tiles / tiles).max(1);
        let share =
            if self.attention.key_range.is_some() && self.schedule.tiles_n > 1 { 0.5 } else { 1.0 };
        let keys = share * self.key.1.extent.max(MIN_COSTED_KEYS) as f64;
        device.waves(tiles * splits) as f64 * keys / splits as f64 * each_key
    }

    /// Puts the problem's axes in terms of `batch` and `row`.
    pub fn by_row(&self) -> Rewrite {
        let rewrite = Rewrite::default().walk(&self.attention.batch(), self.batch.1);
        rewrite.walk(&self.attention.rows(), self.row.1)
    }

    /// And of `key`.
    pub fn by_key(&self) -> Rewrite {
        self.by_row().walk(&[self.attention.key], self.key.1)
    }

    /// Has the function `name` take a vector of a row's accumulators, and then any `more`, to each
    /// output's store.
    pub fn define_outputs(
        &self,
        source: &mut Source,
        (name, more): (&'static str, &str),
        write: impl Fn(&mut Formula, &[Store]),
    ) {
        let Shape { channels, width, .. } = self.shape;
        for (number, output) in self.attention.outputs.iter().enumerate() {
            let Output { channel, result, store, .. } = output;
            let (mut rewrite, vector, within) =
                in_vectors(self.by_row(), *channel, channels, width);
            let function = source.function(name).case("output", number);
            let function =
                function.axes(&[self.batch, self.row, ("vector", vector)]).vector(within);
            function.parameters(&format!("const float *acc, float inverse{more}")).body(
                |formula| {
                    formula.bind(&rewrite.expr(result), "(acc[e] * inverse)");
                    write(formula, &rewrite.stores(std::slice::from_ref(store)));
                },
            );
        }
    }

    /// Defines `operand_chunk` for `element`, up to `length` along its rows. Those are the keys if it
    /// `is_shared`. They go past their end whatever that is, so that all lengths have one source.
    pub fn define_operand(
        &self,
        source: &mut Source,
        name: &str,
        element: &Element,
        is_shared: bool,
        (along, length): (Axis, i64),
    ) {
        let (axes, count) = match is_shared {
            true => (vec![self.attention.key], self.key.1.extent + 2 * self.shape.block),
            false => (self.attention.rows(), self.row.1.extent + self.shape.tile_rows),
        };
        let (batches, along) = (self.attention.batch(), [along]);
        let lines = [(&axes[..], count), (&along[..], length)];
        let lines = lines.map(|(axes, length)| (Line { axes, granule: 1 }, length));
        copy::define_operand(source, name, element, (&batches, self.batch.1), lines);
    }

    /// Has `formula` read `raw` and `second_raw`. `rewrite` is [`Tiles::by_key`].
    pub fn bind_raw_scores(&self, formula: &mut Formula, rewrite: &mut Rewrite) {
        for (gemm, name) in self.attention.gemms.iter().zip(["raw", "second_raw"]) {
            formula.bind(&rewrite.expr(&gemm.raw), name);
        }
    }

    /// For a kernel whose scores load their own inputs.
    pub fn define_score(&self, source: &mut Source) {
        let function = source.function("float score_of").axes(&[self.batch, self.row, self.key]);
        function.parameters("float raw, float second_raw").body(|formula| {
            let mut rewrite = self.by_key();
            self.bind_raw_scores(formula, &mut rewrite);
            formula.returns(&rewrite.expr(&self.attention.output().score));
        });
    }

    fn define_formulas(&self, source: &mut Source) {
        let (attention, axes) = (self.attention, [self.batch, self.row, self.key]);
        let (range, mut by_row) = (attention.key_range.as_ref(), self.by_row());
        let begin = range.map_or(0.into(), |range| by_row.expr(&range.begin));
        source.function("index_t key_begin").axes(&axes[..2]).body(|it| it.returns(&begin));
        source.function("index_t key_end").axes(&axes[..2]).body(|formula| match range {
            Some(range) => formula.returns(&by_row.expr(&range.end)),
            None => formula.line("return args->keys;".into()),
        });
        let scale = attention.scale().unwrap_or(1.0.into());
        let scale = by_row.expr(&range.iter().fold(scale, |it, own| own.all_hide.choose(it, 0.0)));
        source.function("float score_scale").axes(&axes[..1]).body(|it| it.returns(&scale));
        self.define_outputs(source, ("void store_output", ""), |it, stores| it.store(stores));
        let function = source.function("void store_statistics").axes(&axes[..2]);
        function.parameters("float base, float inverse, float logsumexp").body(|formula| {
            let Some(softmax) = &attention.softmax else { return };
            let mut rewrite = self.by_row();
            formula.bind(&rewrite.expr(&softmax.logsumexp), "logsumexp");
            formula.bind(&rewrite.expr(&softmax.row_max), "base");
            formula.bind(&rewrite.expr(&softmax.row_scale), "inverse");
            formula.store(&rewrite.stores(&attention.row_stores));
        });
    }

    /// Gives a kernel `tiles.cl`, and scratch for its splits.
    pub fn declare(&self, planner: &mut Planner, source: &mut Source) -> Result<()> {
        let (attention, Shape { tile_rows, block, channels, width, .. }) =
            (self.attention, self.shape);
        let (range, masks) = (attention.key_range.as_ref(), attention.masks_in_range());
        let rises = range.is_none_or(|it| !it.begin.varies_along(&[attention.query]));
        let (lines, splits) = (self.lines(), self.schedule.split.extent);
        self.schedule.declare(source);
        source.include(tile::SOFTMAX);
        source.include(include_str!("tiles.cl"));
        source.constants([
            ("TILE_ROWS", tile_rows),
            ("BLOCK", block),
            ("CHANNELS", channels),
            ("WIDTH", width),
            ("HAS_SOFTMAX", attention.softmax.is_some().into()),
            ("INF_AS_ZERO", attention.softmax.as_ref().is_some_and(|it| it.inf_as_zero).into()),
            ("IS_SCALED", attention.scale().is_some().into()),
            ("MASKS_IN_RANGE", masks.into()),
            ("HAS_GAPS", (masks || range.is_some_and(|it| !it.is_plain)).into()),
            ("LATER_ROWS_SEE_MORE", rises.into()),
        ]);
        source.number("rows", self.row.1.extent);
        source.number("keys", self.key.1.extent);
        source.number("turns", self.turns.into());
        source.number("lines", lines);
        source.divisor("splits", splits);
        self.define_formulas(source);
        let dims = [splits, if splits > 1 { lines } else { 1 }, channels + 4];
        source.pointer("split_results", planner.scratch(DataType::F32, &dims)?.slot);
        Ok(())
    }

    /// The rows of all batches.
    fn lines(&self) -> i64 {
        self.batch.1.extent * self.row.1.extent
    }

    /// Launches a kernel, and again to merge any split-KV results. `define` writes what is its own.
    pub fn launch(
        &self,
        planner: &mut Planner,
        launch: Launch,
        define: impl FnOnce(&mut Planner, &mut Source) -> Result<()>,
    ) -> Result<()> {
        let (lines, splits) = (self.lines(), self.schedule.split.extent);
        let mut source = planner.source();
        self.declare(planner, &mut source)?;
        define(planner, &mut source)?;
        let merging = ceil_div(lines * self.shape.channels / self.shape.width, launch.group_size);
        for (merges, groups) in
            [(0, launch.groups), (1, merging)].into_iter().take(splits.min(2) as usize)
        {
            let mut source = source.clone();
            source.number("merges", merges);
            planner.launch(source, Launch { groups, ..launch })?;
        }
        Ok(())
    }
}
