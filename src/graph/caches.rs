//! The Graph API's two caches: of compiled partitions, and of what is prepared from constants.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use lru::LruCache;

use super::partition::{Body, Recipe};
use crate::desc::{ArgId, environment_variable};
use crate::error::Result;
use crate::opencl::Event;
use crate::runtime::host::settings::understood;
use crate::runtime::{EngineKind, Memory};
use crate::sync::lock;

const MEBIBYTE: usize = 1 << 20;

/// Holds nothing of an engine's: plans and kernels are in the primitive cache.
struct Recipes {
    capacity: usize,
    entries: LruCache<(Body, bool), Arc<Recipe>>,
}

static RECIPES: LazyLock<Mutex<Recipes>> = LazyLock::new(|| {
    let name = "DNNL_GRAPH_COMPILED_PARTITION_CACHE_CAPACITY";
    let given = std::env::var(name).ok().and_then(|value| {
        understood(
            name,
            &value,
            value.trim().parse::<i32>().ok().and_then(|count| count.try_into().ok()),
            "a count",
        )
    });
    Mutex::new(Recipes { capacity: given.unwrap_or(1024), entries: LruCache::unbounded() })
});

impl Recipes {
    fn trim(&mut self) {
        while self.entries.len() > self.capacity {
            self.entries.pop_lru();
        }
    }
}

pub fn partition_capacity() -> usize {
    lock(&RECIPES).capacity
}

pub fn set_partition_capacity(capacity: usize) {
    let mut recipes = lock(&RECIPES);
    recipes.capacity = capacity;
    recipes.trim();
}

pub(super) fn recipe(body: &Body, may_prepare: bool) -> Result<Arc<Recipe>> {
    let key = (body.clone(), may_prepare);
    if let Some(recipe) = lock(&RECIPES).entries.get(&key) {
        return Ok(recipe.clone());
    }
    let recipe = Arc::new(body.recipe(may_prepare)?);
    let mut recipes = lock(&RECIPES);
    recipes.entries.put(key, recipe.clone());
    recipes.trim();
    Ok(recipe)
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
}

/// A compiled partition's serial number, and the handles of its constant inputs.
pub(super) type Key = (usize, Vec<usize>);

#[derive(Default)]
struct Constants {
    mebibytes: usize,
    entries: HashMap<Key, Arc<Prepared>>,
}

fn constants(kind: EngineKind) -> &'static Mutex<Constants> {
    static BOTH: LazyLock<[Mutex<Constants>; 2]> = LazyLock::new(|| {
        let list = environment_variable("GRAPH_CONSTANT_TENSOR_CACHE_CAPACITY").unwrap_or_default();
        ["cpu:", "gpu:"].map(|prefix| {
            let given = list.split(';').find_map(|entry| entry.trim().strip_prefix(prefix));
            let name = "ONEDNN_GRAPH_CONSTANT_TENSOR_CACHE_CAPACITY";
            let size = given.and_then(|it| understood(name, &list, it.parse().ok(), "kind:size"));
            Mutex::new(Constants { mebibytes: size.unwrap_or(0), ..Constants::default() })
        })
    });
    &BOTH[usize::from(kind == EngineKind::Gpu)]
}

/// In MiB.
pub fn constant_capacity(kind: EngineKind) -> usize {
    lock(constants(kind)).mebibytes
}

/// Empties the cache.
pub fn set_constant_capacity(kind: EngineKind, mebibytes: usize) {
    let mebibytes = mebibytes.min(usize::MAX / MEBIBYTE);
    *lock(constants(kind)) = Constants { mebibytes, ..Constants::default() };
}

pub(super) fn prepared(kind: EngineKind, key: &Key) -> Option<Arc<Prepared>> {
    lock(constants(kind)).entries.get(key).cloned()
}

/// Keeps `prepared` if there is room. Only what the device failed to make is ever pushed out.
pub(super) fn offer(kind: EngineKind, key: Key, prepared: &Arc<Prepared>) {
    let mut cache = lock(constants(kind));
    if cache.entries.get(&key).is_some_and(|old| old.outcome() == Some(false)) {
        cache.entries.remove(&key);
    }
    let memories = cache.entries.values().chain([prepared]).flat_map(|entry| &entry.memories);
    let bytes: usize = memories.map(|(_, memory)| memory.desc().size()).sum();
    if bytes.div_ceil(MEBIBYTE) <= cache.mebibytes {
        cache.entries.entry(key).or_insert_with(|| prepared.clone());
    }
}

pub(super) fn forget(kind: EngineKind, serial: usize) {
    lock(constants(kind)).entries.retain(|key, _| key.0 != serial);
}
