//! The hot tier: a slot for each key in memory, which is also the key's lock.
//!
//! Slots are sharded by the top bits of their position, so shards in order are keys in order.
//! A shard's mutex is held only to look a slot up or to change it, never while a command runs.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use hashbrown::HashTable;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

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
    /// The positions at which clients wait for a [`Ticket`].
    lines: Vec<(u64, Weak<Semaphore>)>,
}

/// The right to be the next of a busy key's waiters to try it. Were all woken at once, nearly all
/// would go to a worker thread only to find it taken again.
pub type Ticket = OwnedSemaphorePermit;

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

    fn line(&mut self, position: u64) -> Arc<Semaphore> {
        self.lines.retain(|(_, line)| line.strong_count() > 0);
        let mut lines = self.lines.iter().filter(|(it, _)| *it == position);
        lines.find_map(|(_, line)| line.upgrade()).unwrap_or_else(|| {
            let line = Arc::new(Semaphore::new(1));
            self.lines.push((position, Arc::downgrade(&line)));
            line
        })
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

pub(super) struct Tier {
    shards: Box<[Padded]>,
    /// A bit for each shard, which is set while it has dirty positions.
    dirty: [AtomicU64; SHARDS / 64],
}

impl Tier {
    pub fn new(empty_from: DatabaseId, filter_bytes: usize) -> Self {
        let evicted = || Evicted::new(empty_from, filter_bytes / SHARDS);
        let shard = |_| Padded(Mutex::new(Shard { evicted: evicted(), ..Shard::default() }));
        Self { shards: (0..SHARDS).map(shard).collect(), dirty: Default::default() }
    }

    #[inline]
    pub fn shard(&self, index: usize) -> MutexGuard<'_, Shard> {
        self.shards[index].0.lock()
    }

    #[inline]
    pub fn shard_at(&self, position: u64) -> MutexGuard<'_, Shard> {
        self.shard(shard_of(position))
    }

    /// Notes that the key at `position`, which is in `shard`, has changed in `epoch`.
    #[inline]
    pub fn soil(&self, shard: &mut Shard, position: u64, epoch: Epoch) {
        let (index, positions) = (shard_of(position), &mut shard.dirty[epoch as usize % 2]);
        if positions.is_empty() {
            self.dirty[index / 64].fetch_or(1 << (index % 64), Relaxed);
        }
        positions.push(position);
    }

    /// Forgets which keys changed in an epoch that is applied.
    pub fn cleanse(&self, epoch: Epoch) {
        for index in 0..SHARDS {
            let mut shard = self.shard(index);
            shard.dirty[epoch as usize % 2] = Vec::new();
            if shard.dirty.iter().all(Vec::is_empty) {
                self.dirty[index / 64].fetch_and(!(1 << (index % 64)), Release);
            }
        }
    }

    /// False if RocksDB has every change to a shard that was committed before the caller's pass.
    #[inline]
    pub fn is_dirty(&self, index: usize) -> bool {
        self.dirty[index / 64].load(Acquire) & 1 << (index % 64) != 0
    }

    /// Waits for a moment at which no key at `position` is locked or, without `priority`, reserved.
    /// Without `priority`, it first waits in line.
    pub async fn unlocked(&self, position: u64, priority: bool) -> Option<Ticket> {
        let line = (!priority).then(|| self.shard_at(position).line(position));
        let ticket = if let Some(line) = line { line.acquire_owned().await.ok() } else { None };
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
        ticket
    }
}

#[cfg(test)]
mod tests {
    use std::task::Context;

    use super::*;

    #[test]
    fn waiters_try_a_key_one_at_a_time_unless_they_have_priority() {
        let (tier, context) = (Tier::new(0, 0), &mut Context::from_waker(Waker::noop()));
        let wait = |position, priority| Box::pin(tier.unlocked(position, priority));
        let ticket = wait(7, false).as_mut().poll(context);
        let (mut leaves, mut stays) = (wait(7, false), wait(7, false));
        assert!(leaves.as_mut().poll(context).is_pending());
        assert!(stays.as_mut().poll(context).is_pending());
        assert!(wait(7, true).as_mut().poll(context).is_ready());
        assert!(wait(8, false).as_mut().poll(context).is_ready());
        drop((ticket, leaves));
        assert!(stays.as_mut().poll(context).is_ready());
    }
}
