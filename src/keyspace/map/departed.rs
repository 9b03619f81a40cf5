//! Which members a map has let go, so that adding a new one to a large collection reads nothing.
//!
//! All maps share one Bloom filter of a fixed size. A map that began empty adds each record that
//! it evicts, so a key that is neither in the map nor in the filter does not exist. Once the
//! filter is crowded, its maps give it up and ask RocksDB; maps that begin later get a new one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::keyspace::budget::Budget;
use crate::keyspace::evicted::bits_of;
use crate::keyspace::warming::prefetch;

/// With this many members to a word, about one absent member in four passes.
const CROWDED: usize = 16;

/// The lock of a map's key orders its uses, and maps only set bits.
pub struct Filter {
    words: Box<[AtomicU64]>,
    added: AtomicUsize,
}

impl Filter {
    pub fn new(bytes: usize) -> Self {
        let words = Box::new_zeroed_slice((bytes / size_of::<u64>()).max(1));
        // SAFETY: zero is a valid `AtomicU64`. Filling the words instead would stall a command.
        Self { words: unsafe { words.assume_init() }, added: AtomicUsize::new(0) }
    }

    fn is_crowded(&self) -> bool {
        self.added.load(Relaxed) > CROWDED * self.words.len()
    }

    /// Words lie in the order of hashes, which is the order in which members are evicted.
    #[inline]
    fn probe(&self, hash: u64) -> (&AtomicU64, u64) {
        let index = (u128::from(hash) * self.words.len() as u128) >> u64::BITS;
        (&self.words[index as usize], bits_of(hash))
    }
}

pub enum Departed {
    Nothing,
    /// The salt keeps this map's members apart from the same ones in others.
    Listed {
        filter: Arc<Filter>,
        salt: u64,
    },
    Unknown,
}

impl Departed {
    /// False if no record whose key starts with `hash` has left.
    #[inline]
    pub fn may_hold(&self, hash: u64) -> bool {
        let Self::Listed { filter, salt } = self else { return matches!(self, Self::Unknown) };
        let (word, bits) = filter.probe(hash.wrapping_add(*salt));
        word.load(Relaxed) & bits == bits
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        if let Self::Listed { filter, salt } = self {
            prefetch(filter.probe(hash.wrapping_add(*salt)).0);
        }
    }

    pub fn add(&mut self, hash: u64, budget: &Budget) {
        if let Self::Nothing = self {
            *self = Self::Listed { filter: budget.member_filter(), salt: fastrand::u64(..) };
        }
        if let Self::Listed { filter, salt } = self
            && let (word, bits) = filter.probe(hash.wrapping_add(*salt))
            && word.load(Relaxed) & bits != bits
        {
            word.fetch_or(bits, Relaxed);
            filter.added.fetch_add(1, Relaxed);
        }
    }

    /// Lets go of a crowded filter.
    pub fn review(&mut self) {
        if matches!(self, Self::Listed { filter, .. } if filter.is_crowded()) {
            *self = Self::Unknown;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_denies_only_what_never_left_and_is_paid_for_until_it_is_crowded() {
        let (budget, mut departed) = (Budget::new(1 << 20), Departed::Nothing);
        let hashes = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            std::iter::repeat_with(move || random.u64(..))
        };
        hashes(1).take(10_000).for_each(|hash| departed.add(hash, &budget));
        departed.review();
        budget.steer(0);
        assert_eq!(budget.used(), 16 << 10);
        assert!(hashes(1).take(10_000).all(|hash| departed.may_hold(hash)));
        assert!(hashes(2).take(1000).filter(|&hash| departed.may_hold(hash)).count() < 30);

        hashes(3).take(50_000).for_each(|hash| departed.add(hash, &budget));
        departed.review();
        budget.steer(0);
        assert_eq!(budget.used(), 0);
        assert!(hashes(2).take(1000).all(|hash| departed.may_hold(hash)));
    }
}
