//! What a shard remembers of its cold strings, so that overwriting one reads nothing.
//!
//! An overwrite must know what it replaces: key counts, the deadline index and the graveyard all
//! follow from that. For a *plain* string, which has no deadline and no object, it is enough to
//! know that it is there. A roster says so in about nine bytes a key, with a keyed 64-bit hash of
//! the name. Another key is taken for a listed one once in 2^60 overwrites.
//!
//! It is a cache, and may lack any key. One scan fills it once cold overwrites have cost as much
//! as that scan would, and it is dropped when they become rare. A key leaves it on getting a slot
//! and returns on being evicted, so a listed key is as RocksDB has it.

use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;

use hashbrown::HashSet;

use super::record::Record;
use super::tier::{SHARDS, start_of};
use super::{Direction, Keyspace};
use crate::encoding::header::{Header, Kind};
use crate::encoding::keys::{self, Area, DatabaseId};
use crate::error::{Error, Result};

/// Costs are in bytes that could be scanned in the same time. This is that of a record.
const RECORD_COST: u64 = 300;
const READ_COST: u64 = 16_000;
/// A scan ends here, after about 50 ms.
const MOST_COST: u64 = 32 << 20;
/// The seconds over which use is counted.
const WINDOW: u32 = 30;
/// A roster stays if a window has one hit for this many of its keys.
const KEYS_PER_HIT: usize = 256;

/// Zero is a free place.
type Bucket = [u64; 8];

#[derive(Default)]
pub(super) struct Roster {
    database: DatabaseId,
    hasher: RandomState,
    /// A key is in one of two.
    buckets: Box<[Bucket]>,
    /// While it is being filled, the positions that have had a slot since that began.
    unsettled: Option<HashSet<u64>>,
    /// What the last scan cost.
    scanned: u64,
    window_start: u32,
    hits: usize,
    /// Overwrites in this window that had to read.
    misses: u64,
}

fn is_plain(value: &[u8]) -> bool {
    Header::decode(value).is_some_and(|(header, _)| {
        header.kind == Kind::String && header.deadline.is_none() && header.object.is_none()
    })
}

impl Roster {
    fn mark(&self, name: &[u8]) -> u64 {
        self.hasher.hash_one(name).max(1)
    }

    fn choices(&self, mark: u64) -> [usize; 2] {
        let scale = |half: u32| ((u64::from(half) * self.buckets.len() as u64) >> 32) as usize;
        [mark as u32, (mark >> 32) as u32].map(scale)
    }

    fn insert(&mut self, mark: u64) {
        let free = |index: usize| self.buckets[index].iter().filter(|&&it| it == 0).count();
        let [first, second] = self.choices(mark);
        let emptier = if free(first) >= free(second) { first } else { second };
        if let Some(place) = self.buckets[emptier].iter_mut().find(|it| **it == 0) {
            *place = mark;
        }
    }

    /// For a key that is being evicted.
    #[inline]
    pub fn add(&mut self, record: &Record) {
        if !self.buckets.is_empty()
            && record.database() == self.database
            && is_plain(record.value())
        {
            self.insert(self.mark(record.name()));
        }
    }

    /// For a key that is being given a slot. Returns whether it was listed.
    #[inline]
    pub fn withdraw(&mut self, database: DatabaseId, position: u64, name: &[u8]) -> bool {
        if let Some(unsettled) = &mut self.unsettled {
            unsettled.insert(position);
        }
        if self.buckets.is_empty() || database != self.database {
            return false;
        }
        let mark = self.mark(name);
        self.choices(mark).into_iter().any(|index| {
            self.buckets[index].iter_mut().find(|it| **it == mark).map(|it| *it = 0).is_some()
        })
    }

    pub fn count_hit(&mut self) {
        self.hits += 1;
    }

    /// Ends the window if it is over, and returns the memory that this frees.
    pub fn age(&mut self, now: u32) -> usize {
        if now.abs_diff(self.window_start) < WINDOW || self.unsettled.is_some() {
            return 0;
        }
        let is_used = self.hits * KEYS_PER_HIT > self.buckets.as_flattened().len();
        (self.window_start, self.hits, self.misses) = (now, 0, 0);
        if is_used {
            return 0;
        }
        self.scanned = 0;
        size_of_val(&*std::mem::take(&mut self.buckets))
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.buckets)
    }
}

impl Keyspace {
    /// Notes that a key was read only to be replaced, and fills its shard's roster if that has
    /// become worth while.
    pub(super) fn note_cold_overwrite(&self, index: usize, old: &Record, now: u32) -> Result<()> {
        if !is_plain(old.value()) {
            return Ok(());
        }
        let database = old.database();
        let mut shard = self.tier.shard(index);
        self.budget.resize_roster(shard.roster.age(now), 0);
        shard.roster.misses += 1;
        let (misses, scanned) = (shard.roster.misses, shard.roster.scanned);
        drop(shard);
        if !misses.is_multiple_of(8) || scanned >= MOST_COST || !self.budget.has_room_for_roster() {
            return Ok(());
        }
        let keys = self.ledger.lock().census(database).keys.max(0).cast_unsigned() / SHARDS as u64;
        let cost = scanned.max(keys * (RECORD_COST + old.value().len() as u64));
        if misses * READ_COST < cost { Ok(()) } else { self.fill_roster(index, database, now) }
    }

    fn fill_roster(&self, index: usize, database: DatabaseId, now: u32) -> Result<()> {
        let mut shard = self.tier.shard(index);
        if shard.roster.unsettled.is_some() || shard.slots.len() as u64 > MOST_COST / RECORD_COST {
            return Ok(());
        }
        shard.roster.unsettled = Some(shard.slots.iter().map(|slot| slot.position).collect());
        let mut new = Roster { database, window_start: now, ..Roster::default() };
        drop(shard);

        let mut found = Vec::new();
        let start = start_of(index).to_be_bytes();
        let end = (index + 1 < SHARDS).then(|| start_of(index + 1).to_be_bytes());
        let (prefix, span) =
            (keys::area(database, Area::Headers), (&start[..], end.as_ref().map(|it| &it[..])));
        let outcome = self.engine.scan(&prefix, span, Direction::Forward, |suffix, value| {
            let (position, name) =
                keys::split_number(suffix).ok_or_else(|| Error::damaged("key"))?;
            if is_plain(value) {
                found.push((position, new.mark(name)));
            }
            new.scanned += RECORD_COST + (name.len() + value.len()) as u64;
            Ok(if new.scanned < MOST_COST {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        });
        new.buckets = vec![Bucket::default(); found.len().div_ceil(7)].into();

        let mut shard = self.tier.shard(index);
        let unsettled = shard.roster.unsettled.take().unwrap_or_default();
        outcome?;
        found.retain(|(position, _)| !unsettled.contains(position));
        found.into_iter().for_each(|(_, mark)| new.insert(mark));
        self.budget.resize_roster(shard.roster.memory(), new.memory());
        shard.roster = new;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::encoding::header::Kind;
    use crate::error::{Error, Result};
    use crate::keyspace::Txn;
    use crate::keyspace::testing::Fixture;

    /// They share a hash tag, and so a shard.
    fn name(number: u32) -> Vec<u8> {
        format!("{{tag}}{number}").into()
    }

    /// Returns whether RocksDB was asked.
    fn overwrite(txn: &mut Txn, number: u32) -> Result<bool> {
        let key = txn.lock_to_replace(&name(number))?;
        txn.create(key, Kind::String);
        txn.payload_mut(key).extend_from_slice(b"value");
        Ok(txn.went_cold)
    }

    fn with_roster() -> Fixture {
        let fixture = Fixture::new();
        for numbers in [0..100, 0..8] {
            numbers.for_each(|number| _ = fixture.run(|txn| overwrite(txn, number)));
            fixture.chill();
        }
        fixture
    }

    #[test]
    fn overwrites_stop_reading_and_counts_stay_exact() {
        let fixture = with_roster();
        // The first eight had slots during the scan, and may have found no room since.
        let reads = (8..100).filter(|&it| fixture.run(|txn| overwrite(txn, it))).count();
        assert!(reads < 5, "{reads} overwrites read");
        fixture.run(|txn| overwrite(txn, 100));
        assert_eq!(fixture.crash().keyspace.key_count(), 101);
    }

    #[test]
    fn a_key_that_changed_is_no_longer_listed() {
        let fixture = with_roster();
        fixture.run(|txn| {
            let (deleted, expiring) = (txn.lock(&name(50))?, txn.lock(&name(51))?);
            txn.delete(deleted);
            txn.set_deadline(expiring, Some(Fixture::START + 1000));
            Ok(())
        });
        fixture.chill();
        assert!((50..52).all(|number| fixture.run(|txn| overwrite(txn, number))));
        let census = fixture.keyspace.census()[0];
        assert_eq!((census.keys, census.expiring), (100, 0));
    }

    #[test]
    fn an_undone_overwrite_leaves_the_old_value() {
        let fixture = with_roster();
        let undone = fixture.try_run(|txn| {
            assert!(!overwrite(txn, 50)?);
            Err::<(), _>(Error::abort("ERR undone"))
        });
        assert!(undone.is_err());
        let value = fixture.run(|txn| txn.lock(&name(50)).map(|key| txn.payload(key).to_vec()));
        assert_eq!(value, b"value");
    }

    #[test]
    fn an_unused_roster_is_dropped() {
        let fixture = with_roster();
        let now = (Fixture::START / 1000) as u32;
        let shard = fixture.keyspace.place(&name(0)).position;
        let age = |seconds| fixture.keyspace.tier.shard_at(shard).roster.age(now + seconds);
        assert_eq!(age(1), 0);
        assert!(age(super::WINDOW) > 0);
    }
}
