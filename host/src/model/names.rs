//! Gives each distinct name a dense id, so that it is hashed once and compared as a number.

use std::hash::BuildHasher;
use std::sync::{Mutex, PoisonError};

use bumpalo_herd::Member;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

index_vec::define_index_type! {
    /// A global symbol's name, or a prototype. The numbering depends on thread timing, so ids may
    /// index tables but must never decide an order.
    pub struct NameId = u32;
}

const SHARDS: usize = 64;

/// A set of names that threads add to at once.
pub struct Names<'a> {
    hasher: RandomState,
    shards: [Mutex<HashTable<(u64, NameId)>>; SHARDS],
    texts: boxcar::Vec<&'a [u8]>,
}

impl Default for Names<'_> {
    fn default() -> Self {
        Self {
            hasher: RandomState::default(),
            shards: [const { Mutex::new(HashTable::new()) }; SHARDS],
            texts: boxcar::Vec::new(),
        }
    }
}

impl<'a> Names<'a> {
    fn shard(&self, hash: u64) -> std::sync::MutexGuard<'_, HashTable<(u64, NameId)>> {
        // The table itself uses the lowest and the highest bits.
        self.shards[(hash >> 40) as usize % SHARDS].lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The id of `name`. A new name is copied, so that its file's pages can be released.
    pub fn intern(&self, name: &[u8], arena: &Member<'a>) -> NameId {
        let hash = self.hasher.hash_one(name);
        let mut shard = self.shard(hash);
        let entry =
            shard.entry(hash, |&(other, id)| other == hash && self.text(id) == name, |&(hash, _)| hash);
        entry.or_insert_with(|| (hash, NameId::new(self.texts.push(arena.alloc_slice_copy(name))))).get().1
    }

    pub fn text(&self, id: NameId) -> &'a [u8] {
        self.texts[id.index()]
    }

    /// One more than the largest id.
    pub fn count(&self) -> usize {
        self.texts.count()
    }
}
