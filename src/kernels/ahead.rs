//! What a launch reads first, so that the one before it can have the cache fetch that. See `ahead.cl`.

use super::Planner;
use super::planner::Region;
use super::space::ceil_div;
use crate::codegen::Source;
use crate::desc::DataType;

const LINE_BYTES: i64 = 128;
const MAX_REGIONS: usize = 3;

/// Gives a kernel `ahead.cl`. The last `shares` of its `tiles` fetch what memory gives in `cycles`.
pub fn declare(planner: &Planner, source: &mut Source, [shares, tiles]: [i64; 2], cycles: f64) {
    let regions = &planner.next_reads[..planner.next_reads.len().min(MAX_REGIONS)];
    source.define("AHEAD_REGIONS", regions.len());
    source.include(include_str!("ahead.cl"));
    if !regions.is_empty() {
        source.number("last_wave", tiles - shares);
    }
    let rows: i64 = regions.iter().map(|region| region.rows).sum();
    let bytes = (cycles / planner.target.device.memory_cycles(1.0)) as i64;
    for (number, &Region { slot, start, pitch, rows: own }) in regions.iter().enumerate() {
        let lines = (bytes / rows).min(pitch) / LINE_BYTES;
        source.reach(start + own * pitch);
        let numbers = [start, pitch, own, lines, ceil_div(own, shares)].into_iter().enumerate();
        let numbers = Vec::from_iter(numbers.map(|(field, it)| source.integer(("ahead", number, field), it)));
        let body = format!(
            "const Region found = {{{}, {}}}; return found;",
            source.data(slot, DataType::U8),
            numbers.join(", ")
        );
        let head = "Region region_ahead(const Args *args, const uint region)";
        source.add_function(head.into(), Some(format!("region == {number}")), body);
    }
}
