//! Doing a piece of work once, however many threads ask for it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use sealcask_manifests::Result;

pub(crate) struct Memo<K, V> {
    slots: Mutex<HashMap<K, Arc<OnceLock<Result<V>>>>>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self { slots: Mutex::default() }
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// A failure goes to those who were waiting, and is then forgotten.
    pub(crate) fn get(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        let slot = {
            let mut slots = self.slots.lock();
            let slot = slots.entry(key).or_default();
            if matches!(slot.get(), Some(Err(_))) {
                *slot = Arc::default();
            }
            Arc::clone(slot)
        };
        slot.get_or_init(make).clone()
    }
}
