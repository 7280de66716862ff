//! Stores of 4-bit types. Two work-items must not write one byte, so the values go to scratch,
//! a byte each, and are packed from there.

use super::Planner;
use crate::codegen::{Axis, Element, Expr, Index, Store};
use crate::desc::DataType;
use crate::error::Result;

/// Has `run` make `stores`, with bytes standing in for any 4-bit tensors.
pub fn through_bytes<'a>(
    planner: &mut Planner<'a>,
    mut stores: Vec<Store>,
    run: fn(&mut Planner<'a>, Vec<Store>) -> Result<()>,
) -> Result<()> {
    let mut packs = Vec::new();
    for store in stores.iter_mut().filter(|store| store.element.data_type.bits() == 4) {
        let (first, last) = store.element.offset.range();
        let (first, last) = (first.max(0), last.min(store.element.end - 1));
        let byte = Axis::new(last / 2 - first / 2 + 1);
        let unpacked = planner.scratch(DataType::U8, &[2 * byte.extent])?;
        let at = |data_type, offset: Index| Element {
            data_type,
            offset,
            bounds: Vec::new(),
            ..store.element
        };
        // Neighbours that the store leaves alone must survive the packing.
        let nibble = Axis::new(2 * byte.extent);
        let old = at(DataType::U4, nibble + first / 2 * 2).load();
        run(planner, vec![unpacked.at([nibble]).store(old)])?;
        let [low, high] = [0, 1].map(|half| unpacked.at([byte * 2 + half]).load());
        packs.push(at(DataType::U8, byte + first / 2).store(low + high * Expr::from(16)));

        let value = store.value.encoded(store.element.data_type);
        let (offset, bounds) =
            (store.element.offset.clone() - first / 2 * 2, store.element.bounds.clone());
        *store = Element {
            slot: unpacked.slot,
            data_type: DataType::U8,
            offset,
            bounds,
            end: nibble.extent,
        }
        .store(value);
    }
    run(planner, stores)?;
    packs.into_iter().try_for_each(|pack| run(planner, vec![pack]))
}
