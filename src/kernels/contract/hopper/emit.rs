//! The macros that `hopper.cl` calls.

use super::{BLOCK, Boxed, Tile};
use crate::codegen::{Axis, Index, Kind, Launch, Rewrite, Source};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::contract::operands::{data_type, is_along_k};
use crate::kernels::contract::{Contraction, Grid};
use crate::kernels::sm90::boxes::TensorMap;
use crate::kernels::sm90::{self, Multiply};

/// The tensor maps of a work-group.
const MAPS: i64 = 6;

/// What the kernel counts with.
struct Counters {
    part: (&'static str, Axis),
    batch: (&'static str, Axis),
    block_m: (&'static str, Axis),
    block_n: (&'static str, Axis),
}

pub fn launch(
    planner: &mut Planner,
    boxed: &Boxed,
    tile: Tile,
    grid: &Grid,
    label: &str,
) -> Result<()> {
    let (product, epilogue) = (&boxed.contraction, &boxed.epilogue);
    let groups = grid.tiles().min(planner.target.device.compute_units as i64);
    let maps = planner.scratch(DataType::U8, &[groups, MAPS, 128])?;
    let [chunks, buffers, late_chunks] = tile.chunks(boxed);
    let [producer_registers, consumer_registers] = tile.registers();

    let mut source = planner.source();
    source.moves_words = !product.is_open() || epilogue.dst.is_some();
    sm90::declare(&mut source);
    grid.declare(&mut source);
    let maps = source.data(maps.slot, maps.data_type);
    source.define("MAPS", maps);
    for (name, value) in [
        ("CONSUMERS", tile.consumers),
        ("TAKE_TURNS", tile.takes_turns.into()),
        ("OWN_BLOCKS", tile.own_blocks),
        ("BLOCKS_N", tile.blocks_n),
        ("BLOCK_N", tile.block_n),
        ("HAS_PARTS", (grid.part.extent > 1).into()),
        ("SUMS_BY_STEP", boxed.sums_by_step().into()),
        ("A_IN_REGISTERS", boxed.has_a_in_registers().into()),
        ("PAIRS_ROWS", boxed.pairs_rows().into()),
        ("SLICES", boxed.slices()),
        ("STAGES", tile.stages(boxed)),
        ("TAPS", boxed.taps().extent),
        ("TAP_BYTES", boxed.slide.map_or(0, |slide| slide.lines_per_tap * 1024)),
        ("A_BLOCK_BYTES", boxed.box_rows() * 128),
        ("PRODUCER_REGISTERS", producer_registers),
        ("CONSUMER_REGISTERS", consumer_registers),
        ("CHUNK_N", epilogue.chunk_n),
        ("DST_BITS", epilogue.dst_bits),
        ("TURNS_RESULTS", epilogue.is_turned.into()),
        ("STORE_BUFFERS", buffers),
        ("EARLY_CHUNKS", chunks - late_chunks),
        ("COLUMN_VALUES", epilogue.columns.len() as i64),
        ("TESTS_FOR_NAN", epilogue.is_number.is_some().into()),
        ("HAS_RESIDUAL", epilogue.residual.is_some().into()),
        ("A_ALONG_K", is_along_k(&product.a, product).into()),
        ("B_ALONG_K", is_along_k(&product.b, product).into()),
    ] {
        source.define(name, value);
    }
    source.number("COUNT_M", boxed.m.count());
    source.number("COUNT_N", boxed.n.count());
    for (name, rows) in ["SHORT_ROWS_A", "SHORT_ROWS_B"].into_iter().zip(boxed.short_rows()) {
        match rows {
            Some(rows) => source.number(name, rows),
            None => source.define(name, 0),
        }
    }
    let [once_a, once_b] = boxed.read_once(grid).map(|it| it && !planner.is_repeating);
    source.number("IS_A_READ_ONCE", once_a.into());
    source.number("IS_B_READ_ONCE", once_b.into());
    source.number("TILES_THAT_LOAD_B", boxed.tiles_that_load_b(tile, grid, groups));
    source.number("PREFETCHED_STEPS", Boxed::prefetched_steps(tile, grid, groups));
    let spare = product.open_spare();
    let counters = Counters {
        part: ("part", grid.part),
        batch: ("batch", grid.batch),
        block_m: ("block_m", Axis::new((grid.tiles_m + spare) * tile.blocks_m())),
        block_n: ("block_n", Axis::new((grid.tiles_n + spare) * tile.blocks_n)),
    };
    define_multiply(&mut source, product, tile.columns(), boxed.has_a_in_registers());
    define_copies(&mut source, boxed, &counters);
    define_prefetch(&mut source, boxed, &counters);
    define_epilogue(&mut source, boxed, &counters);

    let group_size = 128 * (1 + tile.consumers);
    let launch = Launch { entry: "hopper", text: include_str!("hopper.cl"), groups, group_size };
    planner.launch(label, source, launch)
}

/// `MULTIPLY(sums, a, b, adds)`: one `wgmma`, which must name every sum.
pub(super) fn define_multiply(
    source: &mut Source,
    product: &Contraction,
    columns: i64,
    has_a_in_registers: bool,
) {
    let [a, b] = [&product.a, &product.b].map(data_type);
    let [a_across, b_across] = [&product.a, &product.b].map(|f| u8::from(!is_along_k(f, product)));
    let (c_type, constraint) = if a.is_integer() { ("int", "+r") } else { ("float", "+f") };
    let (types, options) = match a.bits() {
        8 if !a.is_integer() => {
            let [a, b] = [a, b].map(|data_type| data_type.name().trim_start_matches("f8_"));
            (format!("k32.f32.{a}.{b}"), ", 1, 1".to_string())
        }
        8 => (format!("k32.s32.{}.{}", a.name(), b.name()), String::new()),
        16 => (format!("k16.f32.{0}.{0}", a.name()), format!(", 1, 1, {a_across}, {b_across}")),
        _ => ("k8.f32.tf32.tf32".to_string(), ", 1, 1".to_string()),
    };
    source.define("sum_t", c_type);
    source.define("SUM_OPERAND(sum)", format!("\"{constraint}\"(sum)"));
    Multiply { columns, types, options, has_a_in_registers }.define(source, "MULTIPLY");
}

/// The tensor maps, and a macro for each that moves one box.
fn define_copies(source: &mut Source, boxed: &Boxed, counters: &Counters) {
    let &Counters { part, batch, block_m, block_n } = counters;
    let column = ("column", Axis::new(boxed.n.volume() - boxed.epilogue.chunk_n + 1));
    let step = ("step", Axis::new(boxed.k.count()));
    let origin = Rewrite::default().walk(&boxed.contraction.batch, batch.1);
    let half = ("half_m", Axis::new(if boxed.has_a_in_registers() { 2 } else { 1 }));
    let origin = boxed.k.walk(boxed.m.walk(origin, block_m.1, half.1 * (BLOCK / 2)), step.1, 0);
    let tap = ("tap", Axis::new(boxed.taps().extent));
    let origin = origin.walk(&[boxed.taps()], tap.1);
    let mut origin = boxed.n.walk(origin, block_n.1, column.1);
    let mut define_load = |map: &TensorMap, name: &str, axes: &[(&str, Axis)]| {
        map.define(source, name, axes.contains(&step));
        source.define(&format!("{name}_RANK"), map.rank());
        let mut has_border = false;
        source.formula(&format!("PLACE_{name}"), axes, &["at"], None, |formula| {
            let (holds_data, box_at) =
                (map.holds_data(formula, &mut origin), map.coordinates(formula, &mut origin));
            has_border = holds_data != "1";
            formula.line(format!("SET_PLACE(at, {box_at}); holds_data = {holds_data};"));
        });
        source.define(&format!("{name}_HAS_BORDER"), u8::from(has_border));
    };
    define_load(&boxed.a, "A", &[batch, block_m, half, step, tap]);
    define_load(&boxed.b, "B", &[batch, block_n, column, step, tap]);
    if let Some((_, map)) = &boxed.epilogue.residual {
        define_load(map, "RESIDUAL", &[batch, block_m, half, block_n, column]);
    }
    if let Some(map) = &boxed.epilogue.dst {
        map.define(source, "DST", false);
        let axes = [part, batch, block_m, half, block_n, column];
        source.formula("STORE_DST", &axes, &["from"], None, |formula| {
            let box_at = map.coordinates(formula, &mut origin);
            formula.line(format!("STORE_BOX(MAP(MAP_DST), from, {box_at});"));
        });
    }
}

/// `PREFETCH_B` asks the cache for one line of a block's box.
fn define_prefetch(source: &mut Source, boxed: &Boxed, counters: &Counters) {
    let (product, &Counters { batch, block_n, .. }) = (&boxed.contraction, counters);
    let line = Axis::new(boxed.n.volume());
    let step = Axis::open_if(product.is_open(), boxed.k.count() + product.open_spare());
    let terms = boxed.k.volume();
    let (column, term) = match is_along_k(&product.b, product) {
        true => (line.into(), Index::from(0)),
        false => (Index::from(line) / terms * terms, Index::from(line) % terms),
    };
    let origin = Rewrite::default().walk(&product.batch, batch.1).walk(&[boxed.taps()], 0);
    let mut origin = boxed.k.walk(boxed.n.walk(origin, block_n.1, column), step, term);
    let element = origin.element(product.b.as_load().expect("a factor with boxes is a load"));
    let axes = [batch, block_n, ("line", line), ("step", step)];
    source.formula("PREFETCH_B", &axes, &[], None, |formula| {
        let (is_inside, address) = (formula.condition(&element.bounds), formula.address(&element));
        formula.line(format!("if ({is_inside}) prefetch_line({address});"));
    });
}

/// `COMPUTE_COLUMNS` and `FINISH`, which both work on a pair of results.
fn define_epilogue(source: &mut Source, boxed: &Boxed, counters: &Counters) {
    let (product, epilogue) = (&boxed.contraction, &boxed.epilogue);
    let &Counters { part, batch, block_m, block_n } = counters;
    // A spare row keeps the test that a block of fewer rows needs.
    let [row, pair, lane] = [BLOCK + product.open_spare(), boxed.n.volume() / 2, 2].map(Axis::new);
    let at = |row: Index, column: Index| {
        let rewrite = Rewrite::default().walk(&product.batch, batch.1);
        boxed.n.walk(boxed.m.walk(rewrite, block_m.1, row), block_n.1, column)
    };
    let mut rewrite = at(row.into(), pair * 2 + lane);

    source.formula(
        "COMPUTE_COLUMNS",
        &[batch, block_n, ("pair", pair)],
        &["values"],
        Some(lane),
        |formula| {
            for (number, value) in epilogue.columns.iter().enumerate() {
                let value = formula.value(&rewrite.expr(value));
                formula.each_lane(format!("values[{number}][lane] = as_float({value});"));
            }
        },
    );
    // Of a work-item's square of four results, `side` is the row and the lane the column, or the
    // other way round. `sums` points to row `side`.
    let [row_pair, side] = [BLOCK / 2, 2].map(Axis::new);
    let (row, mut rewrite, column, own_sum) = match boxed.pairs_rows() {
        true => (
            row_pair,
            at(row_pair * 2 + lane, pair * 2 + side),
            "(side)",
            "2 * (int)lane - (int)(side)",
        ),
        false => (row, rewrite, "lane", "lane"),
    };
    source.formula(
        "FINISH",
        &[part, batch, block_m, ("row", row), block_n, ("pair", pair), ("side", side)],
        &["j", "sums", "residual", "words", "has_no_nan"],
        Some(lane),
        |formula| {
            formula.bind(&rewrite.expr(&product.dot), format!("sums[{own_sum}]"));
            for (number, value) in epilogue.columns.iter().enumerate() {
                let c_type = if value.kind() == Kind::Int { "int" } else { "float" };
                let both = format!("COLUMN_VALUE({number}, j, pair)");
                formula.bind(
                    &rewrite.expr(value),
                    format!("as_{c_type}({column} ? {both}.y : {both}.x)"),
                );
            }
            if let Some(is_number) = &epilogue.is_number {
                formula.bind(
                    &rewrite.expr(is_number),
                    format!("(has_no_nan | (sums[{own_sum}] == sums[{own_sum}]))"),
                );
            }
            if let Some((element, _)) = &epilogue.residual {
                formula.bind_fetched(&rewrite.element(element), "residual");
            }
            let stores = rewrite.stores(&product.stores);
            match epilogue.dst {
                Some(_) => formula.pack(&stores[0], "words"),
                None => formula.store(&stores),
            }
        },
    );
}
