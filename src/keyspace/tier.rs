//! The hot tier: a slot for each key in memory, which is also the key's lock.
//!
//! Slots are sharded by the top bits of their position, so shards in order are keys in order.
//! A shard's mutex is held only to look a slot up or to change it, never while a command runs.

use std::task::{Poll, Waker};

use hashbrown::HashTable;
use parking_lot::{Mutex, MutexGuard};

use super::Epoch;
use super::body::{Body, Section};
use super::evicted::Evicted;
use super::record::Record;
use super::roster::Roster;
use crate::encoding::keys::DatabaseId;

const SHARD_BITS: u32 = 10;
pub(super) const SHARDS: usize = 1 << SHARD_BITS;

pub(super) fn shard_of(position: u64) -> usize {
    (position >> (64 - SHARD_BITS)) as usize
}

/// The first position of a shard.
pub(super) fn start_of(shard: usize) -> u64 {
    (shard as u64) << (64 - SHARD_BITS)
}

/// The top bits of a position are the same throughout a shard, and the table needs them mixed.
#[inline]
pub(super) fn hash(position: u64) -> u64 {
    position.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

pub(super) struct Slot {
    pub position: u64,
    /// The key as last committed.
    pub record: Record,
    /// The holder of the lock takes this away for the time.
    pub body: Option<Box<Body>>,
    /// When the key last changed. The slot stays until this epoch is applied.
    pub epoch: Epoch,
    /// When the key was last used, in seconds of Unix time.
    pub touched: u32,
    /// While it is locked, the key's number in the transaction that holds it.
    pub holder: u32,
    pub locked: bool,
    /// The changes of `epoch` are yet to be captured.
    pub pending: bool,
    /// The key was absent when `epoch` began.
    pub fresh: bool,
    pub referenced: bool,
}

impl Slot {
    pub fn new(position: u64, record: Record, touched: u32) -> Self {
        Self {
            position,
            record,
            body: None,
            epoch: 0,
            touched,
            holder: 0,
            locked: false,
            pending: false,
            fresh: false,
            referenced: false,
        }
    }

    pub fn memory(&self) -> usize {
        self.record.memory() + self.body.as_ref().map_or(0, |body| body.memory())
    }

    /// Takes the header's side of the pending changes.
    pub fn capture(&mut self) -> FrozenHeader {
        self.pending = false;
        let (record, fresh) = (self.record.clone(), self.fresh);
        let (database, size) = (record.database(), record.memory() as u32);
        FrozenHeader { database, position: self.position, record, size, fresh }
    }
}

pub(super) struct FrozenHeader {
    pub database: DatabaseId,
    pub position: u64,
    pub record: Record,
    pub size: u32,
    pub fresh: bool,
}

/// The keys that changed in an epoch, as they were at its end.
#[derive(Default)]
pub(super) struct Frozen {
    pub headers: Vec<FrozenHeader>,
    pub sections: Vec<Section>,
}

#[derive(Default)]
pub(super) struct Shard {
    pub slots: HashTable<Slot>,
    /// The positions that changed in the two epochs that may be unapplied, by parity.
    pub dirty: [Vec<u64>; 2],
    /// What transactions captured so as to change keys before the write-back reached them.
    pub frozen: Frozen,
    pub evicted: Evicted,
    pub roster: Roster,
    /// The bucket that eviction has reached.
    pub hand: usize,
    /// Positions that only a transaction with priority may lock.
    pub reserved: Vec<u64>,
    waiters: Vec<(u64, Waker)>,
}

impl Shard {
    /// The slot whose key is that of `record`, which must be locked.
    #[inline]
    pub fn held(&mut self, position: u64, record: &Record) -> &mut Slot {
        let is_it = |slot: &Slot| slot.position == position && slot.record.is_same_key(record);
        self.slots.find_mut(hash(position), is_it).expect("a locked key keeps its slot")
    }

    /// Returns the memory that the table grew by.
    #[inline]
    pub fn insert(&mut self, slot: Slot) -> usize {
        let before = self.slots.allocation_size();
        self.slots.insert_unique(hash(slot.position), slot, |slot| hash(slot.position));
        self.slots.allocation_size().saturating_sub(before)
    }

    /// Removes the slot at `position` that satisfies `condition`.
    pub fn remove(&mut self, position: u64, condition: impl Fn(&Slot) -> bool) -> Option<Slot> {
        let is_it = |slot: &Slot| slot.position == position && condition(slot);
        Some(self.slots.find_entry(hash(position), is_it).ok()?.remove().0)
    }

    /// Returns the memory that this frees.
    pub fn shrink(&mut self) -> usize {
        let before = self.slots.allocation_size();
        if self.slots.len() * 4 < self.slots.num_buckets() {
            self.slots.shrink_to(self.slots.len() * 3 / 2, |slot| hash(slot.position));
        }
        before - self.slots.allocation_size()
    }

    pub fn at(&self, position: u64) -> impl Iterator<Item = &Slot> {
        self.slots.iter_hash(hash(position)).filter(move |slot| slot.position == position)
    }

    /// Call after unlocking a slot.
    #[inline]
    pub fn wake(&mut self, position: u64) {
        if !self.waiters.is_empty() {
            let woken = self.waiters.extract_if(.., |(it, _)| *it == position);
            woken.for_each(|(_, waker)| waker.wake());
        }
    }
}

/// Aligned so that neighbouring shards share no cache line.
#[repr(align(64))]
struct Padded(Mutex<Shard>);

pub(super) struct Tier(Box<[Padded]>);

impl Tier {
    pub fn new(empty_from: DatabaseId, filter_bytes: usize) -> Self {
        let evicted = || Evicted::new(empty_from, filter_bytes / SHARDS);
        let shard = |_| Padded(Mutex::new(Shard { evicted: evicted(), ..Shard::default() }));
        Self((0..SHARDS).map(shard).collect())
    }

    #[inline]
    pub fn shard(&self, index: usize) -> MutexGuard<'_, Shard> {
        self.0[index].0.lock()
    }

    #[inline]
    pub fn shard_at(&self, position: u64) -> MutexGuard<'_, Shard> {
        self.shard(shard_of(position))
    }

    /// Waits for a moment at which no key at `position` is locked or, without `priority`, reserved.
    pub async fn unlocked(&self, position: u64, priority: bool) {
        std::future::poll_fn(|context| {
            let mut shard = self.shard_at(position);
            let reserved = !priority && shard.reserved.contains(&position);
            if !reserved && !shard.at(position).any(|slot| slot.locked) {
                return Poll::Ready(());
            }
            shard.waiters.push((position, context.waker().clone()));
            Poll::Pending
        })
        .await;
    }
}
