//! What a shard remembers of the keys that it has let go, so that most absent keys are known to
//! be absent without asking RocksDB.
//!
//! It covers only databases that were empty when the server started. Its size is fixed: with
//! more keys than that is good for, it says "maybe" more often, and RocksDB's filters answer.

use super::tier::hash;
use crate::encoding::keys::DatabaseId;

/// With more keys than this to a word, the filter starts over when a new database needs it.
const CROWDED: usize = 8;

/// The five bits that a Bloom filter sets in one word for a hash.
#[inline]
pub(super) fn bits_of(hash: u64) -> u64 {
    (0..5).fold(0, |bits, index| bits | 1 << (hash >> (6 * index) & 63))
}

#[derive(Default)]
pub(super) struct Evicted {
    /// No key of a database with this id or a higher one has been evicted.
    none_from: DatabaseId,
    /// The filter has all evicted keys of the databases from this one on.
    known_from: DatabaseId,
    /// A Bloom filter. Empty until it is needed.
    filter: Vec<u64>,
    words: usize,
    added: usize,
}

impl Evicted {
    /// `empty_from` is above the id of every database that has keys.
    pub fn new(empty_from: DatabaseId, bytes: usize) -> Self {
        let words = (bytes / size_of::<u64>()).max(1);
        Self { none_from: empty_from, known_from: empty_from, words, ..Self::default() }
    }

    /// False if the key is certainly nowhere but in its slot.
    #[inline]
    pub fn may_hold(&self, database: DatabaseId, position: u64) -> bool {
        let (word, bits) = self.probe(position);
        database < self.known_from
            || (database < self.none_from && self.filter[word] & bits == bits)
    }

    pub fn add(&mut self, database: DatabaseId, position: u64) {
        if database < self.known_from {
            return;
        }
        if database >= self.none_from {
            // After a flush, the filter may be full of keys that no longer exist.
            if self.filter.is_empty() || self.added > CROWDED * self.words {
                (self.filter, self.added) = (vec![0; self.words], 0);
                self.known_from = self.none_from;
            }
            self.none_from = database + 1;
        }
        let (word, bits) = self.probe(position);
        self.added += usize::from(self.filter[word] & bits != bits);
        self.filter[word] |= bits;
    }

    #[inline]
    fn probe(&self, position: u64) -> (usize, u64) {
        let word = ((hash(position) >> 32) * self.words as u64) >> 32;
        (word as usize, bits_of(position))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_evicted_key_is_ever_denied() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut evicted, mut all) = (Evicted::new(3, 64), Vec::new());
        for step in 0..3000 {
            all.push((random.u64(1..4 + step / 500) as DatabaseId, random.u64(..)));
            let (database, position) = all[step as usize];
            evicted.add(database, position);
            assert!(all.iter().all(|&(database, position)| evicted.may_hold(database, position)));
        }
        assert!(evicted.known_from > 3, "it never started over");
    }

    #[test]
    fn most_other_keys_are_denied() {
        let (mut random, mut evicted) = (fastrand::Rng::with_seed(2), Evicted::new(1, 1500));
        (0..1000).for_each(|_| evicted.add(1, random.u64(..)));
        assert!((0..1000).filter(|_| evicted.may_hold(1, random.u64(..))).count() < 30);
        assert!(!evicted.may_hold(2, 0));
    }
}
