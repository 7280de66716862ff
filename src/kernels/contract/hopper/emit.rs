//! The macros that `hopper.cl` calls.

use super::{BLOCK, Boxed, Tile};
use crate::codegen::{Axis, Kind, Launch, Rewrite, Source};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::contract::Grid;
use crate::kernels::contract::operands::{data_type, is_along_k};
use crate::kernels::sm90::boxes::TensorMap;
use crate::kernels::sm90::{self, Multiply};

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
    let maps = planner.scratch(DataType::U8, &[groups, 4, 128])?;
    let [chunks, buffers, late_chunks] = tile.chunks(boxed);
    let [producer_registers, consumer_registers] = tile.registers();

    let mut source = Source::new(planner.target);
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
        ("SLICES", boxed.slices()),
        ("STAGES", tile.stages(boxed)),
        ("TAPS", boxed.taps().extent),
        ("TAP_BYTES", boxed.slide.map_or(0, |slide| slide.lines_per_tap * 1024)),
        ("A_BLOCK_BYTES", boxed.box_rows() * 128),
        ("PRODUCER_REGISTERS", producer_registers),
        ("CONSUMER_REGISTERS", consumer_registers),
        ("CHUNK_N", epilogue.chunk_n),
        ("DST_BITS", epilogue.dst_bits),
        ("STORE_BUFFERS", buffers),
        ("EARLY_CHUNKS", chunks - late_chunks),
        ("COLUMN_VALUES", epilogue.columns.len() as i64),
        ("GATES", epilogue.gates.len() as i64),
        ("LOADS_AHEAD", epilogue.ahead.len() as i64),
        ("TESTS_FOR_NAN", epilogue.is_number.is_some().into()),
        ("HAS_RESIDUAL", epilogue.residual.is_some().into()),
        ("A_ALONG_K", is_along_k(&product.a, product).into()),
        ("B_ALONG_K", is_along_k(&product.b, product).into()),
    ] {
        source.define(name, value);
    }
    source.number("COUNT_M", boxed.m.count());
    source.number("COUNT_N", boxed.n.count());
    let [once_a, once_b] = boxed.read_once(grid).map(|it| it && !planner.is_repeating);
    source.number("IS_A_READ_ONCE", once_a.into());
    source.number("IS_B_READ_ONCE", once_b.into());
    source.number("TILES_THAT_LOAD_B", boxed.tiles_that_load_b(tile, grid, groups));
    let counters = Counters {
        part: ("part", grid.part),
        batch: ("batch", grid.batch),
        block_m: ("block_m", Axis::new(grid.tiles_m * tile.blocks_m())),
        block_n: ("block_n", Axis::new(grid.tiles_n * tile.blocks_n)),
    };
    define_multiply(&mut source, boxed, tile);
    define_copies(&mut source, boxed, &counters);
    define_epilogue(&mut source, boxed, &counters);

    let group_size = 128 * (1 + tile.consumers);
    let launch = Launch { entry: "hopper", text: include_str!("hopper.cl"), groups, group_size };
    planner.launch(label, source, launch)
}

/// `MULTIPLY(sums, a, b, adds)`: one `wgmma`, which must name every sum.
fn define_multiply(source: &mut Source, boxed: &Boxed, tile: Tile) {
    let product = &boxed.contraction;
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
    let (columns, has_a_in_registers) = (tile.columns(), boxed.has_a_in_registers());
    Multiply { columns, types, options, has_a_in_registers }.define(source, "MULTIPLY");
}

/// The tensor maps, and a macro for each that moves one box.
fn define_copies(source: &mut Source, boxed: &Boxed, counters: &Counters) {
    let &Counters { part, batch, block_m, block_n } = counters;
    let chunk_n = boxed.epilogue.chunk_n;
    let piece = ("piece", Axis::new(boxed.n.volume() / chunk_n));
    let step = ("step", Axis::new(boxed.k.count()));
    let origin = Rewrite::default().walk(&boxed.contraction.batch, batch.1);
    let half = ("half_m", Axis::new(if boxed.has_a_in_registers() { 2 } else { 1 }));
    let origin = boxed.k.walk(boxed.m.walk(origin, block_m.1, half.1 * (BLOCK / 2)), step.1, 0);
    let tap = ("tap", Axis::new(boxed.taps().extent));
    let origin = origin.walk(&[boxed.taps()], tap.1);
    let mut origin = boxed.n.walk(origin, block_n.1, piece.1 * chunk_n);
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
    define_load(&boxed.b, "B", &[batch, block_n, piece, step, tap]);
    if let Some((_, map)) = &boxed.epilogue.residual {
        define_load(map, "RESIDUAL", &[batch, block_m, half, block_n, piece]);
    }
    if let Some(map) = &boxed.epilogue.dst {
        map.define(source, "DST", false);
        let axes = [part, batch, block_m, half, block_n, piece];
        source.formula("STORE_DST", &axes, &["from"], None, |formula| {
            let box_at = map.coordinates(formula, &mut origin);
            formula.line(format!("STORE_BOX(MAP(MAP_DST), from, {box_at});"));
        });
    }
}

/// `COMPUTE_COLUMNS`, `FETCH_AHEAD` and `FINISH`, which all work on a pair of columns.
fn define_epilogue(source: &mut Source, boxed: &Boxed, counters: &Counters) {
    let (product, epilogue) = (&boxed.contraction, &boxed.epilogue);
    let &Counters { part, batch, block_m, block_n } = counters;
    let gate_pairs = boxed.n.volume() / 2 / epilogue.gates.len() as i64;
    let [row, pair, lane] = [BLOCK, gate_pairs, 2].map(Axis::new);
    let rewrite = Rewrite::default().walk(&product.batch, batch.1);
    let mut rewrite =
        boxed.n.walk(boxed.m.walk(rewrite, block_m.1, row), block_n.1, pair * 2 + lane);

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
    let axes = [part, batch, block_m, ("row", row), block_n, ("pair", pair)];
    source.formula("FETCH_AHEAD", &axes, &["ahead"], Some(lane), |formula| {
        for (number, load) in epilogue.ahead.iter().enumerate() {
            formula.fetch(&rewrite.element(load), &format!("ahead[{number}]"));
        }
    });
    source.formula(
        "FINISH",
        &axes,
        &["j", "sums", "residual", "ahead", "words", "has_no_nan"],
        Some(lane),
        |formula| {
            for (number, sum) in (0..).zip(&epilogue.gates) {
                formula.bind(&rewrite.expr(sum), format!("sums[{} + lane]", number * gate_pairs));
            }
            for (number, load) in epilogue.ahead.iter().enumerate() {
                formula.bind_fetched(&rewrite.element(load), format!("ahead[{number}]"));
            }
            for (number, value) in epilogue.columns.iter().enumerate() {
                let c_type = if value.kind() == Kind::Int { "int" } else { "float" };
                let both = format!("COLUMN_VALUE({number}, j, pair)");
                formula
                    .bind(&rewrite.expr(value), format!("as_{c_type}(lane ? {both}.y : {both}.x)"));
            }
            if let Some(is_number) = &epilogue.is_number {
                formula.bind(&rewrite.expr(is_number), "(has_no_nan | (sums[lane] == sums[lane]))");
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
