//! The one mechanism of every cache in memory: it keeps what was used most recently.
//!
//! What leaves is dropped once the lock is free, since releasing it may call the driver, which
//! other threads need not wait for.

use std::hash::Hash;
use std::sync::Mutex;

use lru::LruCache;

use crate::sync::lock;

/// Its values are cheap to clone, as an `Arc` is.
pub struct Lru<K: Hash + Eq, V>(Mutex<State<K, V>>);

struct State<K: Hash + Eq, V> {
    entries: LruCache<K, V>,
    weigh: fn(&V) -> usize,
    /// Of all the entries.
    weight: usize,
    capacity: usize,
}

impl<K: Hash + Eq, V: Clone> Lru<K, V> {
    /// `capacity` counts entries.
    pub fn new(capacity: usize) -> Self {
        Self::weighted(capacity, |_| 1)
    }

    /// `capacity` bounds the sum of `weigh`, which gives the same for a value every time.
    pub fn weighted(capacity: usize, weigh: fn(&V) -> usize) -> Self {
        Self(Mutex::new(State { entries: LruCache::unbounded(), weigh, weight: 0, capacity }))
    }

    pub fn capacity(&self) -> usize {
        lock(&self.0).capacity
    }

    pub fn set_capacity(&self, capacity: usize) {
        self.change(|state| state.capacity = capacity);
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).entries.is_empty()
    }

    /// The most recently used first. This does not count as a use.
    pub fn values(&self) -> Vec<V> {
        lock(&self.0).entries.iter().map(|(_, value)| value.clone()).collect()
    }

    pub fn get(&self, key: &K) -> Option<V> {
        lock(&self.0).entries.get(key).cloned()
    }

    /// As `get`, for a caller who would have to allocate to make the key.
    pub fn find(&self, mut is_wanted: impl FnMut(&K, &V) -> bool) -> Option<V> {
        let entries = &mut lock(&self.0).entries;
        entries.find_and_promote(|(key, value)| is_wanted(key, value)).map(|found| found.1.clone())
    }

    /// `make` runs under the lock. Of two threads that bring a value, both get the first one's.
    pub fn get_or_insert(&self, key: K, make: impl FnOnce() -> V) -> V {
        self.change(|State { entries, weigh, weight, .. }| {
            let weighed = || {
                let value = make();
                *weight += weigh(&value);
                value
            };
            entries.get_or_insert(key, weighed).clone()
        })
    }

    /// Takes only what evicts nothing, and only under a new key.
    pub fn insert_if_room(&self, key: K, value: &V) {
        let State { entries, weigh, weight, capacity } = &mut *lock(&self.0);
        if weigh(value) <= *capacity - *weight && !entries.contains(&key) {
            *weight += weigh(value);
            entries.put(key, value.clone());
        }
    }

    /// `stays` sees the most recently used first.
    pub fn retain(&self, mut stays: impl FnMut(&K, &V) -> bool) {
        let mut removed = Vec::new();
        let State { entries, weigh, weight, .. } = &mut *lock(&self.0);
        entries.retain(|key, value| {
            let stays = stays(key, value);
            if !stays {
                *weight -= weigh(value);
                removed.push(value.clone());
            }
            stays
        });
    }

    /// Runs `body`, and then evicts down to the capacity.
    fn change<T>(&self, body: impl FnOnce(&mut State<K, V>) -> T) -> T {
        let mut evicted = Vec::new();
        let state = &mut *lock(&self.0);
        let result = body(state);
        while state.weight > state.capacity
            && let Some(entry) = state.entries.pop_lru()
        {
            state.weight -= (state.weigh)(&entry.1);
            evicted.push(entry);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, LazyLock};

    use super::*;

    /// Each value is its own key and weight.
    fn filled(capacity: usize, values: &[usize]) -> Lru<usize, usize> {
        let cache = Lru::weighted(capacity, |&value| value);
        values.iter().for_each(|&value| assert_eq!(cache.get_or_insert(value, || value), value));
        cache
    }

    #[test]
    fn the_least_recently_used_go_until_the_rest_fit() {
        for (why, capacity, values, left) in [
            ("all fit exactly", 6, &[1, 2, 3][..], &[3, 2, 1][..]),
            ("one pushes out two", 7, &[1, 2, 3, 4], &[4, 3]),
            ("a hit is a use, and weighs nothing more", 7, &[1, 2, 1, 2, 1, 5], &[5, 1]),
            ("no capacity", 0, &[1], &[]),
        ] {
            assert_eq!(filled(capacity, values).values(), left, "{why}");
        }
    }

    #[test]
    fn a_look_up_is_a_use() {
        let cache = filled(10, &[1, 2, 3, 4]);
        assert_eq!((cache.get(&1), cache.find(|&key, _| key == 2)), (Some(1), Some(2)));
        cache.set_capacity(3);
        assert_eq!(cache.values(), [2, 1]);
    }

    #[test]
    fn what_is_removed_makes_room() {
        let (cache, mut seen) = (filled(6, &[1, 2, 3]), Vec::new());
        cache.insert_if_room(9, &2);
        cache.retain(|&key, _| {
            seen.push(key);
            key != 2
        });
        assert_eq!(seen, [3, 2, 1]);
        cache.insert_if_room(1, &2);
        cache.insert_if_room(9, &2);
        assert_eq!(cache.values(), [2, 3, 1]);
    }

    #[test]
    fn values_are_dropped_outside_the_lock() {
        struct Probe;
        impl Drop for Probe {
            fn drop(&mut self) {
                assert!(CACHE.0.try_lock().is_ok());
            }
        }
        static CACHE: LazyLock<Lru<u8, Arc<Probe>>> = LazyLock::new(|| Lru::new(1));
        (0..2).for_each(|key| _ = CACHE.get_or_insert(key, || Arc::new(Probe)));
        CACHE.retain(|_, _| false);
        assert!(CACHE.is_empty());
    }
}
