//! Stores of 4-bit types. Two work-items must not write one byte, so the values go to scratch,
//! a byte each, and are packed from there.

use super::Planner;
use crate::codegen::{Axis, Element, Store, View};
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
        let Element { slot, tensor, .. } = &store.element;
        let last = tensor.at(tensor.dims.iter().map(|dim| dim - 1)).offset.constant();
        let first_byte = tensor.offset / 2;
        let byte = Axis::new(last / 2 + 1 - first_byte);
        let nibble = Axis::new(2 * byte.extent);
        let packed =
            View { offset: first_byte, ..View::dense(*slot, DataType::U8, &[byte.extent]) };
        let nibbles =
            View { offset: 2 * first_byte, ..View::dense(*slot, DataType::U4, &[nibble.extent]) };
        let unpacked = planner.scratch(DataType::U8, &[nibble.extent])?;
        // Neighbours that the store leaves alone must survive the packing.
        run(planner, vec![unpacked.at([nibble]).store(nibbles.at([nibble]).load())])?;
        let [low, high] = [0, 1].map(|half| unpacked.at([byte * 2 + half]).load());
        packs.push(packed.at([byte]).store(low + high * 16));

        let mut place = unpacked.at([store.element.offset.clone() - 2 * first_byte]);
        place.bounds.extend(store.element.bounds.iter().cloned());
        *store = place.store(store.value.encoded(store.element.data_type));
    }
    run(planner, stores)?;
    packs.into_iter().try_for_each(|pack| run(planner, vec![pack]))
}
