//! The constants and the functions that the `.cl` files of Hopper's GEMM declare.

use super::boxed::{Boxed, MAX_PARTS};
use super::cut::LINE;
use super::tile::Tile;
use crate::codegen::{Axis, Index, Kind, Launch, Rewrite, Source};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::gemm::loaders;
use crate::kernels::gemm::operands::{data_type, is_k_major, stored};
use crate::kernels::gemm::quantized::{convert, tables};
use crate::kernels::tile::nvidia::tma;
use crate::kernels::tile::nvidia::wgmma::{self, BLOCK, Operand, WARPGROUP};
use crate::kernels::tile::scheduler::{Schedule, Side};

const TEXT: &str = concat!(
    include_str!("layout.cl"),
    include_str!("tables.cl"),
    include_str!("producer.cl"),
    include_str!("epilogue.cl"),
    include_str!("dequantize.cl"),
    include_str!("consumer.cl"),
    include_str!("hopper.cl"),
);
/// The tensor maps of a work-group.
const MAPS: i64 = 10;
/// Those of each part's B and dst. A twin and a second output take the second's.
const PART_MAPS: [[&str; 2]; MAX_PARTS] =
    [["MAP_B", "MAP_DST"], ["MAP_SECOND_B", "MAP_SECOND_DST"], ["MAP_THIRD_B", "MAP_THIRD_DST"]];
/// What the cache keeps for every compute unit: half of its size.
const CACHED_BYTES: i64 = 25 << 20;

/// What the kernel counts with.
struct Counters {
    split: (&'static str, Axis),
    batch: (&'static str, Axis),
    block_m: (&'static str, Axis),
    block_n: (&'static str, Axis),
}

pub fn launch(planner: &mut Planner, boxed: &Boxed, tile: Tile, schedule: &Schedule) -> Result<()> {
    let boxed = &boxed.entered();
    let gemm = &boxed.gemm;
    let groups = schedule.tiles().min(planner.target.device.compute_units as i64);
    let k_major = [&gemm.a, &gemm.b].map(|operand| is_k_major(operand, gemm));
    let mut source = planner.source();
    source.moves_words = !gemm.is_open() || boxed.epilogue.dst.is_some();
    boxed.mma.declare(&mut source, tile.stages(boxed));
    tma::declare(planner, &mut source, groups, MAPS)?;
    schedule.list_segments(planner, &mut source, Some(groups))?;
    loaders::declare(&mut source, schedule, k_major);
    define_shape(&mut source, boxed, tile, schedule);
    define_dequantizer(&mut source, boxed, tile, schedule);

    let likely = schedule.likely();
    let [once_a, once_b] = read_once(boxed, &likely).map(|it| it && !planner.is_repeating);
    for (name, value) in [
        ("is_a_read_once", once_a.into()),
        ("is_b_read_once", once_b.into()),
        ("tiles_that_load_b", tile.tiles_that_load_b(boxed, schedule, groups)),
        ("prefetched_k_tiles", tile.prefetched_k_tiles(&likely, groups)),
    ] {
        source.number(name, value);
    }
    let [a, b] = k_major.map(|it| if it { Operand::KMajor } else { Operand::MnMajor });
    let a = if boxed.has_a_in_registers() { Operand::Registers } else { a };
    wgmma::define(&mut source, boxed.mma, tile.columns(), [a, b]);
    // A spare tile keeps the guards, so that other extents share the kernel.
    let is_quantized = boxed.dequantizer.recipe.is_some();
    let spare = i64::from(gemm.is_open() || gemm.segments.is_some() || is_quantized);
    let counters = Counters {
        split: ("split", schedule.split),
        batch: ("batch", schedule.batch),
        block_m: ("block_m", Axis::new((schedule.tiles_m + spare) * tile.blocks_m())),
        block_n: ("block_n", Axis::new((schedule.tiles_n + spare) * tile.strand_blocks(boxed))),
    };
    for (number, part) in boxed.parts().enumerate() {
        define_maps(&mut source, part, number, &counters);
        define_prefetch(&mut source, part, number, &counters);
        define_epilogue(&mut source, part, number, &counters);
    }
    let group_size = WARPGROUP * (1 + tile.consumers);
    planner.launch(source, Launch { entry: "gemm_hopper", text: TEXT, groups, group_size })
}

/// Which operands should leave the cache first: those read once, if that keeps dst in it.
fn read_once(boxed: &Boxed, schedule: &Schedule) -> [bool; 2] {
    let outputs = match boxed.gemm.segments {
        Some(_) => boxed.gemm.outputs() as i64,
        None => Axis::volume(&boxed.gemm.stores[0].element.axes()),
    };
    let dst_bytes = outputs / 8 * boxed.epilogue.dst_bits;
    [schedule.tiles_n <= 2 && boxed.gemm.k.len() == 1, schedule.tiles_m == 1]
        .map(|it| it && dst_bytes <= CACHED_BYTES)
}

fn define_shape(source: &mut Source, boxed: &Boxed, tile: Tile, schedule: &Schedule) {
    let (epilogue, [short_a, short_b]) = (&boxed.epilogue, boxed.short_rows());
    let [subtiles, buffers, late_subtiles] = tile.subtiles(boxed);
    let [step_slices, steps_in_flight] = tile.steps(boxed);
    let row_bytes = if boxed.a.slices.is_some() { 32 } else { 128 };
    let [producer_registers, consumer_registers] = tile.registers();
    source.constants([
        ("CONSUMERS", tile.consumers),
        ("PING_PONG", tile.is_pingpong.into()),
        ("OWN_BLOCKS", tile.own_blocks),
        ("BLOCKS_N", tile.blocks_n),
        ("BLOCK_N", tile.block_n),
        ("STRANDS", boxed.gemm.strands()),
        ("PARTS", boxed.parts().count() as i64),
        ("OUTPUTS", epilogue.outputs()),
        (
            "SPLITS_K",
            (schedule.split.extent > 1 || boxed.gemm.segmented_side() == Some(Side::K)).into(),
        ),
        ("PROMOTES", boxed.promotes().into()),
        ("TRANSPOSES_A", boxed.transposes_a().into()),
        ("PAIRS_ROWS", boxed.pairs_rows().into()),
        ("SLICES", boxed.slices()),
        ("STEP_SLICES", step_slices),
        ("STEPS_IN_FLIGHT", steps_in_flight),
        ("TAPS", boxed.taps.extent),
        ("TAP_BYTES", boxed.slide.map_or(0, |slide| slide.lines_per_tap * LINE * row_bytes)),
        ("A_SLICE_POSITIONS", boxed.a.slices.map_or(0, |it| it.positions)),
        ("A_HAS_QUADS", boxed.a.has_quads().into()),
        ("A_BLOCK_BYTES", boxed.box_rows() * 128),
        ("HAS_BORDERS", (boxed.a.has_border() || boxed.b.has_border()).into()),
        ("HAS_SHORT_A", short_a.is_some().into()),
        ("HAS_SHORT_B", short_b.is_some().into()),
        ("PRODUCER_REGISTERS", producer_registers),
        ("CONSUMER_REGISTERS", consumer_registers),
        ("SUBTILE_N", epilogue.subtile_n),
        ("DST_BITS", epilogue.dst_bits),
        ("TRANSPOSES_RESULTS", epilogue.is_transposed.into()),
        ("DST_SLICE_SWIZZLE", epilogue.slices.map_or(0, |it| if it.has_quads { 128 } else { 32 })),
        ("STORE_BUFFERS", buffers),
        ("EARLY_SUBTILES", subtiles - late_subtiles),
        ("COLUMN_VALUES", boxed.column_values()),
        ("TESTS_FOR_NAN", epilogue.is_number.is_some().into()),
        ("HAS_RESIDUAL", epilogue.residual.is_some().into()),
    ]);
    source.number("blocks_m", boxed.m.count());
    source.number("blocks_n", boxed.blocks_n());
    for (name, earlier) in [("second_part", 1), ("third_part", 2)] {
        source.number(name, boxed.parts().take(earlier).map(|part| part.n.count()).sum());
    }
    source.number("short_rows_a", short_a.unwrap_or(0));
    source.number("short_rows_b", short_b.unwrap_or(0));
}

fn define_dequantizer(source: &mut Source, boxed: &Boxed, tile: Tile, schedule: &Schedule) {
    let (gemm, dequantizer, tables) = (&boxed.gemm, &boxed.dequantizer, tile.tables(boxed));
    source.typedef("total_t", loaders::acc_type(gemm));
    convert::declare(source, [&gemm.a, &gemm.b].map(data_type));
    dequantizer.define(source, &tables);
    let k_tile_groups = dequantizer.k_tile_groups;
    let walk = tables::Walk {
        batch: schedule.batch,
        group_k: dequantizer.group_k,
        groups: (schedule.k_tiles + tables.period) * k_tile_groups,
        group_step: k_tile_groups * if schedule.split.extent > 1 { 1 } else { tables.period },
        // A spare tile keeps the guards, so that row counts share a kernel.
        tiles: [
            (tile.blocks_m() * BLOCK, schedule.tiles_m + 1),
            (tile.columns(), schedule.tiles_n + 1),
        ],
    };
    tables::declare(source, gemm, &tables.entries, &walk);
}

fn define_maps(source: &mut Source, boxed: &Boxed, part: usize, counters: &Counters) {
    let &Counters { split, batch, block_m, block_n } = counters;
    let half = ("half_m", Axis::new(if boxed.transposes_a() { 2 } else { 1 }));
    let column = ("column", Axis::new(boxed.n.volume() - boxed.epilogue.subtile_n + 1));
    let (k_tile, tap) =
        (("k_tile", Axis::new(boxed.k.count())), ("tap", Axis::new(boxed.taps.extent)));
    let origin = Rewrite::default().walk(&boxed.gemm.batch, batch.1);
    let along_k = if boxed.slide.is_some() { 0.into() } else { tap.1 * boxed.tap_k() };
    let origin = boxed.m.walk(origin, block_m.1, half.1 * (BLOCK / 2));
    let origin = boxed.k.walk(origin, k_tile.1, along_k);
    let mut origin = boxed.n.walk(origin.walk(&[boxed.taps], tap.1), block_n.1, column.1);
    let axes = [split, batch, block_m, half, block_n, column, k_tile, tap];
    for (name, map, is_operand) in [
        ("MAP_A", (part == 0).then_some(&boxed.a), true),
        (PART_MAPS[part][0], Some(&boxed.b), true),
        (PART_MAPS[part][1], boxed.epilogue.dst.as_ref(), false),
        ("MAP_RESIDUAL", boxed.epilogue.residual.as_ref().map(|pair| &pair.1), false),
        (PART_MAPS[1][0], boxed.twin.as_ref(), true),
        (PART_MAPS[1][1], boxed.epilogue.second_dst.as_ref(), false),
    ] {
        map.inspect(|map| map.define(source, name, is_operand, &axes, &mut origin));
    }
}

/// `line_of_b`.
fn define_prefetch(source: &mut Source, boxed: &Boxed, part: usize, counters: &Counters) {
    let (gemm, &Counters { batch, block_n, .. }) = (&boxed.gemm, counters);
    let (line, tile_k) = (Axis::new(boxed.n.volume()), boxed.tap_k());
    let k_tile = Axis::open_if(gemm.is_open(), boxed.k.count() + i64::from(gemm.is_open()));
    let (column, k) = match is_k_major(&gemm.b, gemm) {
        true => (line.into(), Index::from(0)),
        false => (Index::from(line) / tile_k * tile_k, Index::from(line) % tile_k),
    };
    let origin = Rewrite::default().walk(&gemm.batch, batch.1).walk(&[boxed.taps], 0);
    let mut origin = boxed.k.walk(boxed.n.walk(origin, block_n.1, column), k_tile, k);
    let axes = [batch, block_n, ("line", line), ("k_tile", k_tile)];
    for (strand, b) in gemm.each_b().enumerate() {
        let element = origin.element(stored(b).expect("an operand with boxes is a load"));
        let function = source.function("bool line_of_b").case("product", part + strand).axes(&axes);
        function.parameters("__global const uchar **start").body(|formula| {
            let (is_inside, address) =
                (formula.condition(&element.bounds), formula.address(&element));
            formula.line(format!("*start = {address}; return {is_inside};"));
        });
    }
}

/// `compute_columns` and `finish_pair`.
fn define_epilogue(source: &mut Source, boxed: &Boxed, part: usize, counters: &Counters) {
    let (gemm, epilogue) = (&boxed.gemm, &boxed.epilogue);
    let &Counters { split, batch, block_m, block_n } = counters;
    // A spare row keeps the test that a block of fewer rows needs.
    let [row, pair, within] =
        [BLOCK + i64::from(gemm.is_open()), boxed.n.volume() / 2, 2].map(Axis::new);
    let at = |row: Index, column: Index| {
        let rewrite = Rewrite::default().walk(&gemm.batch, batch.1);
        boxed.n.walk(boxed.m.walk(rewrite, block_m.1, row), block_n.1, column)
    };
    let mut rewrite = at(row.into(), pair * 2 + within);
    let function = source.function("void compute_columns").case("part", part).axes(&[
        batch,
        block_n,
        ("pair", pair),
    ]);
    function.parameters("float (*values)[2]").vector(within).body(|formula| {
        for (number, value) in epilogue.columns.iter().enumerate() {
            let value = formula.value(&rewrite.expr(value));
            formula.each_element(format!("values[{number}][e] = as_float({value});"));
        }
    });

    // Of a work-item's square of four results, `side` is the row and `e` the column, or the other
    // way round. `acc` points to row `side`.
    let [row_pair, side] = [BLOCK / 2, 2].map(Axis::new);
    let (row, mut rewrite, column, acc) = match boxed.pairs_rows() {
        true => (
            row_pair,
            at(row_pair * 2 + within, pair * 2 + side),
            "side",
            "acc[2 * (int)e - (int)side]",
        ),
        false => (row, rewrite, "e", "acc[e]"),
    };
    let axes = [split, batch, block_m, ("row", row), block_n, ("pair", pair), ("side", side)];
    let parameters = "const total_t *acc, __local const float2 *columns, const uint *residual, const bool has_no_nan, uint *words";
    let function = source.function("void finish_pair").case("part", part).axes(&axes);
    function.parameters(parameters).vector(within).body(|formula| {
        formula.bind(&rewrite.expr(&gemm.acc), acc);
        if let Some(twin) = &gemm.twin {
            formula.bind(&rewrite.expr(&twin.acc), "acc[BLOCK_ACC / 2 + e]");
        }
        for (number, value) in epilogue.columns.iter().enumerate() {
            let c_type = if value.kind() == Kind::Int { "int" } else { "float" };
            let both = format!("columns[{number} * BLOCK_ACC]");
            formula
                .bind(&rewrite.expr(value), format!("as_{c_type}({column} ? {both}.y : {both}.x)"));
        }
        if let Some(is_number) = &epilogue.is_number {
            // Past the edges there is junk, which is not worth summing again.
            let is_inside = formula.value(&rewrite.element(&gemm.stores[0].element).inside());
            let test = format!("(has_no_nan | ({acc} == {acc}) | !{is_inside})");
            formula.bind(&rewrite.expr(is_number), test);
        }
        if let Some((element, _)) = &epilogue.residual {
            formula.bind_fetched(&rewrite.element(element), "residual");
        }
        let stores = rewrite.stores(&gemm.stores);
        match epilogue.dst {
            Some(_) => stores
                .iter()
                .zip(["words", "(words + OUTPUT_WORDS)"])
                .for_each(|(store, words)| formula.pack(store, words)),
            None => formula.store(&stores),
        }
    });
}
