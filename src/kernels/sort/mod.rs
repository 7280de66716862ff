//! A stable sort of s32 keys, which the device skips where it is not needed.

use super::Planner;
use super::space::ceil_div;
use crate::codegen::{Axis, Element, Expr, Launch, View};
use crate::desc::DataType;
use crate::error::Result;

/// The runs that a pass merges. More would save launches, but take more bisections in all.
const WAYS: i64 = 8;
const KEYS_PER_ITEM: i64 = 8;

pub struct Sorted {
    pub keys: View,
    /// For each key, the position that it had.
    pub origins: View,
}

impl Planner<'_> {
    /// The values of `key` along `position`, in rising order. They keep their own order if
    /// `is_needed`, an s32 that has a slot to itself, is zero.
    pub fn sort(&mut self, key: Expr, position: Axis, is_needed: &Element) -> Result<Sorted> {
        let count = position.extent;
        let sorted = Sorted::new(self, count)?;
        let origin = sorted.origins.at([position]).store(position);
        self.run([sorted.keys.at([position]).store(key), origin])?;
        self.scoped(|planner| {
            let (spare, mut run) = (Sorted::new(planner, count)?, 1);
            // Passes come in pairs, so that the keys end where they would be if none ran.
            while run < count {
                for ends in [[&sorted, &spare], [&spare, &sorted]] {
                    merge(planner, ends, run, is_needed)?;
                    run = count.min(run * WAYS);
                }
            }
            Ok(())
        })?;
        Ok(sorted)
    }
}

impl Sorted {
    fn new(planner: &mut Planner, count: i64) -> Result<Self> {
        let keys = planner.scratch(DataType::S32, &[count])?;
        Ok(Self { keys, origins: planner.scratch(DataType::S32, &[count])? })
    }
}

fn merge(
    planner: &mut Planner,
    [from, to]: [&Sorted; 2],
    run: i64,
    is_needed: &Element,
) -> Result<()> {
    let (mut source, count) = (planner.source(), from.keys.dims[0]);
    for (name, slot) in [
        ("is_needed", is_needed.slot),
        ("from_keys", from.keys.slot),
        ("from_origins", from.origins.slot),
        ("to_keys", to.keys.slot),
        ("to_origins", to.origins.slot),
    ] {
        source.pointer(name, slot);
    }
    source.define("WAYS", WAYS);
    source.define("ITEMS", KEYS_PER_ITEM);
    source.number("count", count);
    source.number("run", run);
    let group_size = planner.group_size(128);
    let (text, groups) = (include_str!("merge.cl"), ceil_div(count, KEYS_PER_ITEM * group_size));
    planner.label = "sort".into();
    planner.launch(source, Launch { entry: "merge", text, groups, group_size })
}
