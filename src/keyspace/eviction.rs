//! Keeping the hot tier within its budget.
//!
//! One clock hand goes round the shards, their slots, and the runs of each body. Whoever takes
//! the tier over its limit moves the hand, so eviction keeps pace with loading. Whatever is
//! locked or not yet in RocksDB is passed over.

use std::time::Instant;

use super::budget::Budget;
use super::tier::{SHARDS, Shard};
use super::{Epoch, Keyspace};
use crate::encoding::keys::DatabaseId;

/// How much one turn of the hand may free, and how long it may look.
pub(super) struct Quota {
    wanted: usize,
    steps: usize,
    pub freed: usize,
}

impl Quota {
    pub fn new(wanted: usize) -> Self {
        Self { wanted, steps: (wanted / 8).max(4096), freed: 0 }
    }

    pub fn step(&mut self, steps: usize) {
        self.steps = self.steps.saturating_sub(steps);
    }

    pub fn free(&mut self, bytes: usize) {
        self.freed += bytes;
    }

    pub fn is_spent(&self) -> bool {
        self.freed >= self.wanted || self.steps == 0
    }
}

/// The most that one turn frees, which keeps it under a millisecond or so.
const LARGEST_TURN: usize = 512 << 10;
/// A body from this size up is thinned run by run rather than dropped whole.
const LARGEST_BODY: usize = 32 << 10;

/// After a turn that frees little, the hand rests this many times as long as that took.
const REST: u32 = 16;

#[derive(Default)]
pub(super) struct Hand {
    shard: usize,
    /// It rests until this time, or until a later epoch than this is applied.
    rest: Option<(Instant, Epoch)>,
}

impl Keyspace {
    /// Like [`Self::make_room`], but not while nearly all that is in memory waits for a write-back.
    #[inline]
    pub(super) fn make_room_cheaply(&self) {
        let is_resting = |(until, epoch)| epoch == self.applied() && Instant::now() < until;
        if self.budget.excess() > 0
            && self.hand.try_lock().is_some_and(|hand| !hand.rest.is_some_and(is_resting))
        {
            self.make_room();
        }
    }

    /// Takes one turn at eviction if the tier is over its limit. Returns the bytes freed.
    #[inline]
    pub(super) fn make_room(&self) -> usize {
        match self.budget.excess() {
            0 => 0,
            excess => self.turn(excess),
        }
    }

    fn turn(&self, excess: usize) -> usize {
        let Some(mut hand) = self.hand.try_lock() else { return 0 };
        let mut quota = Quota::new((excess + (16 << 10)).min(LARGEST_TURN));
        let (started, applied) = (Instant::now(), self.applied());
        let now = (self.options.clock.now() / 1000) as u32;
        for _ in 0..SHARDS {
            let mut shard = self.tier.shard(hand.shard);
            self.budget.resize_roster(shard.roster.age(now), 0);
            if !evict_from(&mut shard, applied, &mut quota, &self.budget) {
                break;
            }
            hand.shard = (hand.shard + 1) % SHARDS;
        }
        let was_futile = quota.freed < quota.wanted / 2;
        hand.rest = was_futile.then(|| (Instant::now() + started.elapsed() * REST, applied));
        self.budget.release(quota.freed);
        quota.freed
    }

    /// Drops from memory all that RocksDB holds.
    pub fn evict(&self) {
        self.drop_databases(true, |_| true);
    }

    /// Drops the applied, unlocked slots of some databases, which may still be `alive`.
    pub(super) fn drop_databases(&self, alive: bool, chosen: impl Fn(DatabaseId) -> bool) {
        let applied = self.applied();
        for index in 0..SHARDS {
            let shard = &mut *self.tier.shard(index);
            let mut freed = 0;
            for slot in shard.slots.extract_if(|slot| {
                !slot.locked && slot.epoch <= applied && chosen(slot.record.database())
            }) {
                if alive {
                    shard.evicted.add(slot.record.database(), slot.position);
                    shard.roster.add(&slot.record);
                }
                freed += slot.memory();
            }
            self.budget.release(freed + shard.shrink());
        }
    }
}

/// Returns true if it reached the end of the shard, and false if the quota ran out.
fn evict_from(shard: &mut Shard, applied: Epoch, quota: &mut Quota, budget: &Budget) -> bool {
    while shard.hand < shard.slots.num_buckets() {
        if quota.is_spent() {
            return false;
        }
        quota.step(1);
        if let Ok(mut entry) = shard.slots.get_bucket_entry(shard.hand) {
            let slot = entry.get_mut();
            let idle = !slot.locked && !slot.referenced && slot.epoch <= applied;
            if idle && slot.body.as_ref().is_none_or(|body| body.memory() < LARGEST_BODY) {
                let (slot, _) = entry.remove();
                if !slot.record.is_absent() {
                    shard.evicted.add(slot.record.database(), slot.position);
                    shard.roster.add(&slot.record);
                }
                quota.free(slot.memory());
            } else if slot.body.as_mut().is_none_or(|body| body.evict(applied, quota, budget)) {
                slot.referenced = false;
            } else {
                return false;
            }
        }
        shard.hand += 1;
    }
    shard.hand = 0;
    quota.free(shard.shrink());
    true
}
