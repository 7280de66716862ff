//! The Graph API's two caches: of compiled partitions, and of what is prepared from constants.

use std::sync::{Arc, LazyLock};

use super::partition::{Body, Recipe};
use crate::desc::{ArgId, environment_variable};
use crate::error::Result;
use crate::lru::Lru;
use crate::opencl::Event;
use crate::runtime::host::settings::understood;
use crate::runtime::{EngineKind, Memory};

const MEBIBYTE: usize = 1 << 20;

/// Holds nothing of an engine's: plans and kernels are in the primitive cache.
static RECIPES: LazyLock<Lru<(Body, bool), Arc<Recipe>>> = LazyLock::new(|| {
    let name = "DNNL_GRAPH_COMPILED_PARTITION_CACHE_CAPACITY";
    let given = std::env::var(name).ok().and_then(|value| {
        understood(
            name,
            &value,
            value.trim().parse::<i32>().ok().and_then(|count| count.try_into().ok()),
            "a count",
        )
    });
    Lru::new(given.unwrap_or(1024))
});

pub fn partition_capacity() -> usize {
    RECIPES.capacity()
}

pub fn set_partition_capacity(capacity: usize) {
    RECIPES.set_capacity(capacity);
}

pub(super) fn recipe(body: &Body, may_prepare: bool) -> Result<Arc<Recipe>> {
    let key = (body.clone(), may_prepare);
    if let Some(recipe) = RECIPES.get(&key) {
        return Ok(recipe);
    }
    let recipe = Arc::new(body.recipe(may_prepare)?);
    Ok(RECIPES.get_or_insert(key, || recipe))
}

/// What one compiled partition has made of one set of constant inputs.
pub(super) struct Prepared {
    pub memories: Vec<(ArgId, Memory)>,
    /// `None` where the work was done on return.
    pub ready: Option<Event>,
}

impl Prepared {
    /// As [`Event::outcome`].
    pub fn outcome(&self) -> Option<bool> {
        self.ready.as_ref().map_or(Some(true), Event::outcome)
    }

    fn bytes(&self) -> usize {
        self.memories.iter().map(|(_, memory)| memory.desc().size()).sum()
    }
}

/// A compiled partition's serial number, and the handles of its constant inputs.
pub(super) type Key = (usize, Vec<usize>);

/// Weighed in bytes.
type Constants = Lru<Key, Arc<Prepared>>;

fn constants(kind: EngineKind) -> &'static Constants {
    static BOTH: LazyLock<[Constants; 2]> = LazyLock::new(|| {
        let list = environment_variable("GRAPH_CONSTANT_TENSOR_CACHE_CAPACITY").unwrap_or_default();
        ["cpu:", "gpu:"].map(|prefix| {
            let given = list.split(';').find_map(|entry| entry.trim().strip_prefix(prefix));
            let name = "ONEDNN_GRAPH_CONSTANT_TENSOR_CACHE_CAPACITY";
            let size = given.and_then(|it| understood(name, &list, it.parse().ok(), "kind:size"));
            Constants::weighted(bytes_in(size.unwrap_or(0)), |prepared| prepared.bytes())
        })
    });
    &BOTH[usize::from(kind == EngineKind::Gpu)]
}

fn bytes_in(mebibytes: usize) -> usize {
    mebibytes.saturating_mul(MEBIBYTE)
}

/// In MiB.
pub fn constant_capacity(kind: EngineKind) -> usize {
    constants(kind).capacity() / MEBIBYTE
}

/// Empties the cache.
pub fn set_constant_capacity(kind: EngineKind, mebibytes: usize) {
    constants(kind).set_capacity(bytes_in(mebibytes));
    constants(kind).retain(|_, _| false);
}

pub(super) fn prepared(kind: EngineKind, key: &Key) -> Option<Arc<Prepared>> {
    constants(kind).get(key)
}

/// Keeps `prepared` if there is room. Only what the device failed to make is ever pushed out: a
/// model runs its layers in turn, so eviction would drop each one's weights before their next use.
pub(super) fn offer(kind: EngineKind, key: Key, prepared: &Arc<Prepared>) {
    constants(kind).retain(|other, old| *other != key || old.outcome() != Some(false));
    constants(kind).insert_if_room(key, prepared);
}

pub(super) fn forget(kind: EngineKind, serial: usize) {
    constants(kind).retain(|key, _| key.0 != serial);
}
