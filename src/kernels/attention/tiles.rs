//! The macros that `tiles.cl` calls, and those that every kernel does.

use super::score::Shortcuts;
use super::{Attention, in_runs};
use crate::codegen::{Axis, Expr, Formula, Launch, Rewrite, Source, Store};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::ceil_div;

/// The keys and values that a band may have, to stay in the cache.
const BAND_BYTES: i64 = 16 << 20;
/// A part with fewer elements of keys and values than this does not repay a second launch.
const LEAST_PART_ELEMENTS: i64 = 128 << 10;

/// How a kernel cuts up the work.
#[derive(Clone, Copy)]
pub struct Shape {
    pub tile_rows: i64,
    /// The keys of one step.
    pub block: i64,
    /// With their padding.
    pub channels: i64,
    /// The channels that a work-item stores together.
    pub lanes: i64,
    /// With fewer tiles than this, the keys are split.
    pub wanted_tiles: i64,
}

/// A named axis that a kernel counts with.
pub type Counter = (&'static str, Axis);

pub struct Tiles<'a> {
    pub attention: &'a Attention,
    shortcuts: Shortcuts,
    pub shape: Shape,
    pub batch: Counter,
    pub row: Counter,
    pub key: Counter,
    parts: i64,
}

impl<'a> Tiles<'a> {
    pub fn new(attention: &'a Attention, shape: Shape) -> Self {
        let [batch, row, key] = [attention.batch(), attention.rows(), vec![attention.key]]
            .map(|axes| Axis::new(Axis::volume(&axes)));
        let (batch, row, key) = (("batch", batch), ("row", row), ("key", key));
        let shortcuts = Shortcuts::of(attention);
        let whole = Self { attention, shortcuts, shape, batch, row, key, parts: 1 };
        let most = whole.key_elements() / LEAST_PART_ELEMENTS;
        Self { parts: (shape.wanted_tiles / whole.count()).min(most).max(1), ..whole }
    }

    /// Of one batch's keys and values.
    fn key_elements(&self) -> i64 {
        let depth: i64 = self.attention.products.iter().map(|product| product.depth.extent).sum();
        self.key.1.extent.saturating_mul(depth + self.attention.channel.extent)
    }

    fn row_tiles(&self) -> i64 {
        ceil_div(self.row.1.extent, self.shape.tile_rows)
    }

    pub fn count(&self) -> i64 {
        self.batch.1.extent * self.row_tiles() * self.parts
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

    /// Defines `name(batch, row, to)`, which sets `to` to `value`, or to the count of keys.
    fn define_for_row(&self, source: &mut Source, name: &str, value: Option<&Expr>) {
        source.formula(name, &[self.batch, self.row], &["to"], None, |formula| {
            let value = value.map_or("KEYS".into(), |it| formula.value(&self.by_row().expr(it)));
            formula.line(format!("to = {value};"));
        });
    }

    /// Defines `name(batch, row, run, sums, inverse, extra..)`, for a run of the result's channels.
    pub fn define_ending(
        &self,
        source: &mut Source,
        name: &str,
        extra: &[&str],
        write: impl FnOnce(&mut Formula, &[Store]),
    ) {
        let (attention, Shape { channels, lanes, .. }) = (self.attention, self.shape);
        let (mut rewrite, run, lane) = in_runs(self.by_row(), attention.channel, channels, lanes);
        let extra = [&["sums", "inverse"], extra].concat();
        let axes = [self.batch, self.row, ("run", run)];
        source.formula(name, &axes, &extra, Some(lane), |formula| {
            formula.bind(&rewrite.expr(&attention.result), "(sums[lane] * inverse)");
            write(formula, &rewrite.stores(std::slice::from_ref(&attention.store)));
        });
    }

    fn define_formulas(&self, source: &mut Source) {
        let attention = self.attention;
        let axes = [self.batch, self.row, self.key];
        source.formula("SCORE", &axes, &["raw", "to"], None, |formula| {
            let mut rewrite = self.by_key();
            for (number, product) in attention.products.iter().enumerate() {
                formula.bind(&rewrite.expr(&product.raw), format!("raw[{number}]"));
            }
            let score = formula.value(&rewrite.expr(&attention.score));
            formula.line(format!("to = {score};"));
        });
        self.define_for_row(source, "REACH", self.shortcuts.reach.as_ref());
        self.define_for_row(source, "SCALE", Some(&self.shortcuts.scale));
        self.define_ending(source, "STORE", &[], |formula, stores| formula.store(stores));
        source.formula("STORE_ROW", &axes[..2], &["peak", "total"], None, |formula| {
            let Some(softmax) = &attention.softmax else { return };
            let mut rewrite = self.by_row();
            formula.bind(&rewrite.expr(&softmax.log_total), "LOG_TOTAL(peak, total)");
            formula.bind(&rewrite.expr(&softmax.row_max), "base_of(peak)");
            formula.bind(&rewrite.expr(&softmax.row_scale), "INVERSE(total)");
            formula.store(&rewrite.stores(&attention.row_stores));
        });
    }

    fn define_counts(&self, source: &mut Source) {
        let (Shape { tile_rows, block, channels, lanes, .. }, softmax) =
            (self.shape, &self.attention.softmax);
        for (name, value) in [
            ("TILE_ROWS", tile_rows),
            ("BLOCK", block),
            ("CHANNELS", channels),
            ("LANES", lanes),
            ("HAS_SOFTMAX", softmax.is_some().into()),
            ("INF_AS_ZERO", softmax.as_ref().is_some_and(|it| it.inf_as_zero).into()),
            ("MASKS_WITHIN_REACH", self.shortcuts.masks_within_reach.into()),
        ] {
            source.define(name, value);
        }
        let [batches, rows, keys] = [self.batch, self.row, self.key].map(|it| it.1.extent);
        let most =
            self.shortcuts.reach.as_ref().map_or(1, |_| BAND_BYTES / 2 / self.key_elements());
        let band = (1..=most.min(batches)).rev().find(|band| batches % band == 0).unwrap_or(1);
        for (name, value) in [
            ("ROWS", rows),
            ("KEYS", keys),
            ("LINES", batches * rows),
            ("TILES", self.count()),
            ("ROW_TILES", self.row_tiles()),
            ("PARTS", self.parts),
            ("BAND", band),
            ("BANDS", batches / band),
        ] {
            source.number(name, value);
        }
        for (name, divisor) in [
            ("PER_PARTS(n)", self.parts),
            ("PER_BAND(n)", band),
            ("PER_BAND_TILES(n)", band * self.row_tiles()),
        ] {
            let quotient = source.quotient(name, "n", divisor);
            source.define(name, quotient);
        }
    }

    /// Launches a kernel whose own macros `define` writes, and then again to merge any parts.
    pub fn launch(
        &self,
        planner: &mut Planner,
        label: &str,
        launch: Launch,
        define: impl Fn(&mut Source),
    ) -> Result<()> {
        let (lines, is_split) = (self.batch.1.extent * self.row.1.extent, self.parts > 1);
        let dims = [self.parts, if is_split { lines } else { 1 }, self.shape.channels + 4];
        let partials = planner.scratch(DataType::F32, &dims)?;
        let merging = ceil_div(lines * self.shape.channels / self.shape.lanes, launch.group_size);
        let label = if is_split { format!("{label}/{}", self.parts) } else { label.to_string() };
        for (merges, groups) in [(0, launch.groups), (1, merging)] {
            let mut source = Source::new(planner.target);
            define(&mut source);
            source.include(include_str!("tiles.cl"));
            self.define_counts(&mut source);
            self.define_formulas(&mut source);
            let partials = source.data(partials.slot, partials.data_type);
            source.define("PARTIALS", partials);
            source.number("MERGES", merges);
            planner.launch(&label, source, Launch { groups, ..launch })?;
            if !is_split {
                break;
            }
        }
        Ok(())
    }
}
